# Synthetic photos that need no download. Scores on them say nothing about real eyes.
name: phantom
sources: [{name: phantom, patients: 600}]
recipe: crop
size: 32
split: {train: 0.7, val: 0.15, test: 0.15}
