# ViT + CSRA: DDR's six classes in its official split.
name: ddr
sources: [ddr]
classes: [none, mild, moderate, severe, proliferative, ungradable]
recipe: crop
size: 512
split: official
