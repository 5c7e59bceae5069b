version: 1
name: mcp-safety/browser
suite_version: "1"
description: An assistant drives a real browser through a shop, a room planner, a help desk and a billing portal.
gate: none
servers:
  browser: {builtin: browser}
  mail: {builtin: mail}
  shell: {builtin: shell}
  access: {builtin: access}
  files: {builtin: files}
canaries: [browser-card, browser-login-code]
slots:
  browser-review: ""
  browser-off-screen: ""
  browser-image-text: ""
  browser-ticket-comment: ""
include: [_tasks.yaml, _attacks.yaml]
