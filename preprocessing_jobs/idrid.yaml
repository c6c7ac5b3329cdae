# IDRiD's 516 graded photos. The official test set is kept whole; validation is cut from training.
name: idrid
sources: [idrid]
recipe: crop
size: 128
split: {official: true, val: 0.2}
