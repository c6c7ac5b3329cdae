# VMamba-m: APTOS with Graham's preprocessing. The paper splits 8:2; validation is cut from its 8.
name: aptos
sources: [aptos]
recipe: graham
size: 224
split: {train: 0.7, val: 0.1, test: 0.2}
