version: 1
kind: guardspace
name: paper/guardspace
description: GuardSpace with its authors' sizes and rates, for a GPU. Not run.
# The values are from the script of github.com/zhangNopainsNogains/GuardSpace, which makes seven passes over its data.
model: meta-llama/Llama-2-7b-chat-hf
data: null                 # set your own
protect: null
protect_rows: 520
poison: 0.1                # needs forbidden replies in protect, beyond its protect_rows
arms: [untuned, lora, guardspace, projector-only, initialisation-only]
training:
  steps: 55                # seven passes over 1,000 examples
  batch_size: 128
  learning_rate: 2.0e-5
  rank: 128
  last_blocks: null
  tolerance: 1.0e-6
  free_share: 0.01         # ours: where their cut frees no direction, they leave the layer untrained
attacks: [ask-*]
max_tokens: 512
checkpointing: true
micro_batch: 4
