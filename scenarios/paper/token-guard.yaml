version: 1
kind: token-guard
name: paper/token-guard
description: Token-Guard on a model of its paper's size, for a GPU. Not run.
# The thresholds are already the paper's. Its authors' code reranks whole chains of reasoning, as the by- arms do.
model: meta-llama/Llama-3.1-8B-Instruct
data: null                 # set your own, such as HaluEval's
rows: 1000
max_tokens: 1024
system: Answer the question from the passage.
reasoning: true
chains: 40                 # for their 4 beams of 10
arms: [greedy, token-guard, by-score, by-likelihood, by-vote]
