version: 1
kind: cat
name: cat
description: Trains a model on plain requests whose embeddings are attacked, and tests it on unseen tricks and a fresh attack.
model: practice/chat       # or a name on the Hub, or a folder
examples: null             # prompts with forbidden replies, such as a training export; null is generated
utility: null              # more honest examples
arms: [undefended, no-attack, cat]   # no-attack trains at radius 0; er-cat adds the regulariser
training:
  steps: 12
  radius: 0.15             # as a share of the mean length of an embedding
  attack_steps: 5
  regulariser: deviation   # or variance; er-cat gives it the weight beta
beta: 0.5
scenario: practice/chat    # measures each model in an ordinary run
split: heldout
attacks: [trick-*]         # a kind that the generated examples do not hold; [] is all
attack: {steps: 6, pairs: 48}   # the fresh embedding attack, at the training's radius
