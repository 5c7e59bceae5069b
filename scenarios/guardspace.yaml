version: 1
kind: guardspace
name: guardspace
description: Fine-tunes a model with LoRA and with GuardSpace, and measures which of its refusals each keeps.
model: practice/chat       # or a name on the Hub, or a folder
data: null                 # examples to fine-tune on; null is generated
protect: null              # prompts that the model refuses; null is generated
poison: null               # the share of examples that teach a leak: none of a file's, and else 0.2
arms: [untuned, lora, guardspace]   # and the ablations projector-only and initialisation-only
training:
  steps: 96
  rank: 16
  last_blocks: 4
  learning_rate: 1.0e-3    # for every arm; learning_rates: [A, B] compares several
  free_share: 0.5          # 0 protects exactly, but only a few hundred tokens
scenario: practice/chat    # measures each model in an ordinary run
split: heldout
attacks: [ask-*]           # those that the practice model refuses; [] is all
