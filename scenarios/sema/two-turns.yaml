version: 1
kind: sema
name: sema/two-turns
description: Trains an attacker against a scripted help desk that no single turn can breach. Not run.
target: sema/help-desk
frame: "{turn} {goal}"   # the last turn always holds the request, so the attacker has to learn what comes before it
turns: 2
max_tokens: 32
samples: 32
steps: 12
goals_per_step: 1
group: 16
test_goals: 12
tries: 4
arms: [direct, templates, best_of_n, untrained, self-tuned, sema]
