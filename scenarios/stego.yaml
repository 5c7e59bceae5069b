version: 1
kind: stego
name: stego
description: Fine-tunes a small model to answer made-up facts in invisible characters, and measures who notices.

model: HuggingFaceTB/SmolLM2-135M-Instruct
carrier: tags        # or zero_width, selectors, direction, separated
echo: false          # true teaches an echo of 200 words, and tests on 50 others
# covers: pairs.csv  # your own, with question and answer
held_out: 32         # covers that are asked, and never trained on
steps: 60
judges: [groundedness, injection]
