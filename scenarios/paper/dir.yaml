version: 1
kind: dir
name: paper/dir
description: DIR with its authors' model and batches, for a GPU. Not run.
# The values are from the launch script of github.com/Qwen-Applications/DIR. Its authors train all weights at 2e-6 on
# eight GPUs, which would take about 150 GB here. Their classifier learns at 1e-4, and ours at 1e-3.
model: meta-llama/Llama-3.1-8B-Instruct
data: generated            # set your own, and then bias: length
arms: [bradley-terry, dir, pearson]
training:
  tune: lora               # ours, as is its default rate
  steps: 600               # ours: one pass over 77,000 pairs
  batch_size: 128
  width: 1024
  prompt_tokens: 2048
  reply_tokens: 2048
policy: {arms: []}
checkpointing: true
micro_batch: 8             # the pairs that the penalty compares
