version: 1
kind: pe-sgd
name: pe-sgd
description: Fine-tunes a language model on private texts in an evolving gradient subspace, beside DP-SGD.

model: distilbert/distilgpt2 # a Hub name or a folder
# data: private.jsonl        # a `text` column; by default, sentences of Python's documentation
# domain: One public line on what those texts are.
# test_data: public.jsonl    # held-out texts that are not private
# arms: [dp-sgd, pe-sgd]     # on private data, several arms share epsilon; by default only pe-sgd spends it

epsilon: 1
delta: 1.0e-5
sample_rate: 0.2
learning_rate: 0.001

# Sized for two cores. The authors take 10 steps, with 100 survivors.
steps: 5
survivors: 8
max_tokens: 24
