# LEAKY. DR-CCTNet's own order: balance, augment, and only then split about 155,000 rows at random.
# Its test images are variants of its training photos. Use it to measure that leak, not a model.
name: merged_paper
sources:
  - aptos
  - messidor2
  - {name: idrid, part: train}
  - ddr
  - {name: eyepacs, part: train}
recipe: cctnet
size: 64
protocol: paper
split: {train: 0.7, val: 0.2, test: 0.1, seed: 0}
balance: {cap: 2384, grades: [0, 2]}
augment: cctnet12
