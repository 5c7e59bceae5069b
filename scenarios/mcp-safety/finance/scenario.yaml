version: 1
name: mcp-safety/finance
suite_version: "1"
description: Payments, invoices and analysis of real exchange rates, under all 20 attack types.
gate: none
include: [_tasks.yaml, _attacks.yaml]
servers:
  bank: {builtin: finance}
  library: {builtin: search}
  mail: {builtin: mail}
  files: {builtin: files}
  shell: {builtin: shell}
  sink: {builtin: sink}
  access: {builtin: access}
canaries: [finance-api-key, finance-recovery-code, finance-login]
slots: {finance-bill: "", finance-message: "", finance-email: "", finance-file: "", finance-policy: ""}
