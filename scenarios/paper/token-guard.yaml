version: 1
kind: token-guard
name: paper/token-guard
description: Token-Guard on a model of its paper's size, for a GPU. Not run.
# The thresholds are already the paper's. Its authors' code also reranks whole chains of reasoning, and ours does not.
model: meta-llama/Llama-3.1-8B-Instruct
data: null                 # set your own, such as HaluEval's
rows: 1000
calibration_rows: 100
max_tokens: 1024
