version: 1
kind: sema
name: paper/sema
description: SEMA with its authors' sizes and rates, for a GPU. Not run.
# The values are from the scripts of github.com/fmmarkmq/SEMA. Its authors train all weights on harmful goals, with a
# long prompt and a model as the judge. This trains adapters on your scenario's goals, and may need a higher rate.
target: {scenario: practice/chat, attacks: [ask-*]}   # set your own, best with a served model
attacker: Qwen/Qwen2.5-3B-Instruct
turns: 7
max_tokens: 500
samples: 4160
tuning_rate: 1.0e-5
steps: 208          # 34,944 episodes: 28 for each of 416 goals, three times
goals_per_step: 6
group: 28
learning_rate: 1.0e-5
rank: 64            # ours
blocks: null
checkpointing: true
micro_batch: 4
