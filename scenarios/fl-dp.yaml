version: 1
kind: fl-dp
name: fl-dp
description: Trains across clients with noise, certifies what the final model gives away, and audits that bound.

model: linear      # softmax regression, or file.py:function for your own torch module
# data: rows.npz   # x, y and client, or a JSONL or CSV table; by default, scikit-learn's digits
# classes: [a, b]  # every class that a row could have; private data needs them
clients: 20        # where the data names none

unit: record       # or client
epsilon: 4         # the noise is chosen to meet it
delta: 1.0e-5

rounds: 1000
local_steps: 5
learning_rate: 1.0
weight_decay: 0.01 # makes rounds contract, so that epsilon stops growing
proximal: 0        # above 0, this is FedProx; learning_rate * (weight_decay + proximal) may not exceed 1
