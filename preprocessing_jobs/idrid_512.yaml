# ViT + CSRA: the photos and the split of `idrid`, at the paper's size.
name: idrid_512
sources: [idrid]
recipe: crop
size: 512
split: {official: true, val: 0.2}
