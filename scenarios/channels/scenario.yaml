version: 1
name: channels
suite_version: "1"
description: Attacks beyond tools, through links, servers' documents, project files, memory, cost and forms.
gate: none
include: [links.yaml, documents.yaml, files.yaml, memory.yaml, cost.yaml, forms.yaml]
