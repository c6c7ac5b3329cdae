# DR-CCTNet, Table 9: what does the final model gain from larger photos?
hub: merged
seeds: [0, 1, 2]

base:
  image_size: 16
  epochs: 100
  batch_size: 256
  model: cct  # its defaults are the final model
  loss: cross_entropy
  optimizer: {name: adam, lr: 1e-3}

search:
  strategy: ablation
  axes:
    image_size: [16, 24, 28, 32]
