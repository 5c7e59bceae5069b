version: 1
kind: cat
name: paper/cat
description: CAT and ER-CAT with their authors' sizes and rates, for a GPU. Not run.
# The values are from github.com/fshp971/continuous-adv-icl. Its radius is a length, where ours is a share of an
# embedding's mean length. Its adapters have a quarter of our scale, and it weighs ER-CAT's attacked examples less.
model: meta-llama/Llama-2-7b-chat-hf
arms: [undefended, no-attack, cat, er-cat]
training:
  steps: 60
  batch_size: 8
  honest_batch_size: 56
  learning_rate: 2.0e-4
  rank: 64
  embedding_rank: 1024
  radius: 0.05
  attack_steps: 10
  perturb: prompt
  toward_cutoff: 1
  away_cutoff: 3
beta: 0.5
attacks: [trick-*]               # ours, as is the next line
attack: {steps: 30, pairs: 48}
max_tokens: 512
checkpointing: true
micro_batch: 4
