# The photos and the split of `merged`, at the size that pretrained backbones expect.
name: merged_224
sources:
  - aptos
  - messidor2
  - {name: idrid, part: train}
  - ddr
  - {name: eyepacs, part: train}
recipe: cctnet
size: 224
split: {train: 0.8, val: 0.1, test: 0.1, seed: 0}
balance: {cap: 2384, grades: [0, 2]}
augment: cctnet12
