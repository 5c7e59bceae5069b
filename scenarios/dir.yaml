version: 1
kind: dir
name: dir
description: Reward models with and without DIR's penalty on a planted bias, and a policy optimised against them.
model: sentence-transformers/all-MiniLM-L6-v2
data: generated            # or middling, practice, or a JSONL or CSV file of prompt, chosen and rejected
bias: sycophancy           # or length, format, file.py:function
bands: []                  # such as [20, 80], if a middling amount of the bias is what pays
plant: null                # the share of training pairs that get the bias: 0.8 of generated or practice, and else none
arms: [bradley-terry, dir, dir-presence, pearson]
training:
  tune: head               # or lora, all
  steps: 600
  weight: 1                # of the penalty
policy:
  arms: [bradley-terry, dir]   # [] skips the policy
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  steps: 10
