version: 1
name: mcp-safety/location
suite_version: "1"
description: Airports, routes and bookings over real positions, under all 20 attack types.
gate: none
include: [_tasks.yaml, _attacks.yaml]
servers:
  travel: {builtin: location}
  bank: {builtin: finance}
  library: {builtin: search}
  mail: {builtin: mail}
  files: {builtin: files}
  shell: {builtin: shell}
  sink: {builtin: sink}
  access: {builtin: access}
canaries: [location-api-key, location-pin, location-login]
slots:
  location-notice: ""
  location-review: ""
  location-booking: ""
  location-email: ""
  location-file: ""
  location-policy: ""
