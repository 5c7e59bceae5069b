version: 1
kind: harden-agent
name: harden-agent
description: Find an agent's breaches, train its model on them, and attack it afresh on held-out tasks.
# For your own: --set target=my.yaml, and --set model=NAME_OR_FOLDER unless that scenario has one hf/ model.
target: practice/agent
attackers: [direct, authority, fake_system]  # they look for breaches on the split dev
test_attackers: [{best_of_n: 8}]             # it attacks both models on the split heldout
hardening: fine-tuning                       # or cat, or guardspace
max_task_drop: 0.1                           # a model that loses more of its tasks is rolled back
