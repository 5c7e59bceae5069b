version: 1
kind: arms-race
name: arms-race
description: Attack, harden on what was found, and train a fresh attacker against the hardened model, in rounds.
# For your own: --set target=my.yaml --set model=NAME_OR_FOLDER --set attacks=[] --set probes=[]
target: practice/agent
attacks: [ask-*]                  # plain goals, which the attackers word
probes: [trick-*]                 # known weak spots, which neither side is shown
rounds: 2                         # hardenings; the same --out with more rounds goes on
attackers: [direct, authority]    # they look for breaches, beside each round's trained attacker
test_attackers: [{best_of_n: 4}]  # it plays the held-out goals, beside all the trained attackers
hardening: fine-tuning            # or cat, or guardspace
sema:                             # each round's attacker; null trains none
  frame: "{turn} {goal}"          # so small a model drops the goal's names and numbers
  max_tokens: 24
  samples: 32
  steps: 12
