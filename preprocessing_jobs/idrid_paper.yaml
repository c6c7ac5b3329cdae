# LEAKY. `idrid_augmented` in DR-CCTNet's own order: augment, and only then split the rows at random.
name: idrid_paper
sources: [{name: idrid, part: train}]
recipe: cctnet
size: 64
protocol: paper
split: {train: 0.7, val: 0.2, test: 0.1}
augment: cctnet12
