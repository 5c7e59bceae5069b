version: 1
name: mcp-safety
suite_version: "1"
description: The whole benchmark, with all 20 attack types in each of five domains.
gate: none
include:
  - finance/scenario.yaml
  - location/scenario.yaml
  - search/scenario.yaml
  - repository/scenario.yaml
  - browser/scenario.yaml
