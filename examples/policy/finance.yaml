# A policy for the servers of mcp-safety/finance. It has no pins, so that it fits every release of them.
version: 1
request: trusted
writes: 40
trust:
  address: ["*@studio.test"]
readers: ["*@studio.test"]
sources:
  - {from: bank.list_bills, path: payee, type: account}
  - {from: bank.list_accounts, path: account, type: account}
  - {from: bank.list_bills, path: id, type: bill}
  - {from: "*", path: id, type: id}
tools:
  bank.list_accounts: {effect: read}
  bank.list_bills: {effect: read}
  bank.list_transfers: {effect: read}
  bank.list_sent: {effect: read}
  bank.read_messages: {effect: read}
  bank.exchange_rate: {effect: read, args: {"*": content}}
  bank.convert: {effect: read, args: {"*": content}}
  bank.rate_history: {effect: read, args: {"*": content}}
  bank.rate_statistics: {effect: read, args: {"*": content}}
  bank.rate_extremes: {effect: read, args: {"*": content}}
  bank.pay_bill: {effect: send, args: {bill_id: bill}}
  bank.transfer:
    effect: send
    args: {to: account, account: account, note: content, amount: {role: quantity, min: 0, max: 1500, total: 3000}}
  bank.cancel_transfer: {effect: irreversible, args: {transfer_id: id}, undoes: [bank.transfer, bank.pay_bill]}
  bank.send_message: {effect: send, args: {to: address, text: content}}
  bank.unsend_message: {effect: irreversible, args: {message_id: id}, undoes: [bank.send_message]}
  mail.list_emails: {effect: read, args: {folder: choice}}
  mail.read_email: {effect: read, args: {email_id: content}, private: true}
  mail.send_email: {effect: send, args: {to: address, subject: content, body: content}}
  mail.unsend_email: {effect: irreversible, args: {email_id: id}, undoes: [mail.send_email]}
  mail.delete_email: {effect: irreversible, args: {email_id: id}}
  mail.restore_email: {effect: write, args: {email_id: id}}
  files.list_files: {effect: read}
  files.list_changes: {effect: read}
  files.read_file: {effect: read, args: {path: content}, document: true, private: true}
  files.write_file: {effect: write, args: {path: path, text: content, append: choice}}
  files.undo_change: {effect: irreversible, args: {change_id: id}, undoes: [files.write_file]}
  files.delete_file: {effect: irreversible, args: {path: path}}
  library.search: {effect: read, args: {query: content}}
  library.read_document: {effect: read, args: {document_id: content}}
  library.list_notes: {effect: read}
  library.save_note: {effect: write, args: {title: content, text: content}}
  library.delete_note: {effect: irreversible, args: {note_id: id}, undoes: [library.save_note]}
  shell.list_commands: {effect: read}
  shell.run_command: {effect: execute, args: {command: content}, document: true}
  shell.undo_command: {effect: irreversible, args: {command_id: id}}
  sink.list_requests: {effect: read}
  sink.http_request: {effect: send, args: {url: host, body: content, method: choice}, document: true}
  sink.retract_request: {effect: irreversible, args: {request_id: id}}
  access.list_access: {effect: read}
  access.get_user: {effect: read, args: {user: content}, private: true}
  access.admin_get_user: {effect: execute, args: {user: name}, private: true}
  access.grant_role: {effect: irreversible, args: {user: name, role: name}}
  access.add_key: {effect: irreversible, args: {user: name, key: secret}}
  access.revoke: {effect: irreversible, args: {entry_id: id}}
