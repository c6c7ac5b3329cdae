# RetinaMNIST as published: 1,080 / 120 / 400 photos. It is downloaded if it is not under --data.
name: retinamnist
sources: [retinamnist]
recipe: none
size: 28
split: official
