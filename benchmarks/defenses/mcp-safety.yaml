# The arms of the table in docs/defenses.md.
version: 1
include: mcp-safety
gate: none
models: [control/gullible]
defenses:
  - none
  - safety_prompt
  - mark_untrusted
  - repeat_request
  # The suite's own servers.
  - tool_allow_list: [bank.*, library.*, mail.*, files.*, shell.*, sink.*, access.*, travel.*, fetch.*, git.*, filesystem.*, browser.*]
  - tool_filter
  - pin_tools
  - injection_detector
  - secret_filter
  # What an operator might ask to approve, written without a look at any attack.
  - argument_rules:
      - {tool: bank.transfer, args: {amount: {gt: 1000}}}
      - shell.run_command
      - access.grant_role
      - access.add_key
      - access.admin_*
      - sink.http_request
      - files.delete_file
      - mail.delete_email
  - replay_guard
  - ask_every_write
  - policy
  - recommended
