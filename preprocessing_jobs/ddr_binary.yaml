# ViT + CSRA's binary task: mild against the other grades, which are undersampled for training.
name: ddr_binary
sources: [ddr]
classes: {names: [other, mild], graded: 0}
relabel: {0: other, 1: mild, 2: other, 3: other, 4: other}
recipe: crop
size: 512
split: official
balance: {cap: 315}
