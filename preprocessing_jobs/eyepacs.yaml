# Hybrid attention: EyePACS's 35,126 training photos. The paper names no split, so this one is by patient.
# The model's five views cut quadrants from a photo of twice their size.
name: eyepacs
sources: [{name: eyepacs, part: train}]
recipe: green_clahe
size: 448
split: {train: 0.8, val: 0.1, test: 0.1}
