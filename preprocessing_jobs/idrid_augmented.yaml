# IDRiD's training part as DR-CCTNet prepares and shares it out, but split before it is augmented.
name: idrid_augmented
sources: [{name: idrid, part: train}]
recipe: cctnet
size: 64
split: {train: 0.7, val: 0.2, test: 0.1}
augment: cctnet12
