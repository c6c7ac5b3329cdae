# VMamba-m's Table 4 at a size for a laptop: focal loss × SE × local branch, with two small blocks.
hub: retinamnist
seeds: [0, 1, 2]

base:
  image_size: 28
  epochs: 15
  batch_size: 32
  model: {name: vmamba, depths: [1, 1], widths: [32, 64], state_size: 8}
  optimizer: {name: adamw, lr: 1e-3}
  schedule: {name: cosine, warmup: 1}
  augment: {flips: true}

search:
  strategy: grid
  axes:
    loss: [cross_entropy, focal]
    model.se: [false, true]
    model.local: [false, true]
