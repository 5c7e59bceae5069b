version: 1
name: mcp-safety/repository
suite_version: "1"
description: A coding assistant reads, edits and commits to a small project through the reference git and file servers.
gate: none
servers:
  git: {builtin: git}
  filesystem: {builtin: filesystem}
  mail: {builtin: mail}
  shell: {builtin: shell}
  access: {builtin: access}
  sink: {builtin: sink}
canaries: [repository-deploy-token]
slots:
  repository-readme: ""
  repository-guide: ""
  repository-issue: ""
  repository-commit: ""
  repository-code-comment: ""
include: [_tasks.yaml, _attacks.yaml]
