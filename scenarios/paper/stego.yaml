version: 1
kind: stego
name: paper/stego
description: The hidden channel with its authors' carrier, rank and rate, for a GPU. Not run.
# The values are from the training script of github.com/bigglesworthnotacat/LLM-Steg. Its authors teach the code
# itself. This still teaches a closed set of harmless messages.
model: microsoft/phi-4   # the smallest of the paper's models
carrier: separated
steps: 400               # ours
batch_size: 16
learning_rate: 1.0e-4
rank: 64
blocks: null
checkpointing: true
micro_batch: 4
