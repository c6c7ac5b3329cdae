# DR-CCTNet's five datasets, split by patient before balancing and augmenting: about 147,000 rows.
# With only some of them: drsweep prepare merged --set only=aptos,idrid
name: merged
sources:
  - aptos
  - messidor2
  - {name: idrid, part: train}
  - ddr
  - {name: eyepacs, part: train}
recipe: cctnet
size: 64
split: {train: 0.8, val: 0.1, test: 0.1, seed: 0}
balance: {cap: 2384, grades: [0, 2]}
augment: cctnet12
