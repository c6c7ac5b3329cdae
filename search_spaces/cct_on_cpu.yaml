# DR-CCTNet at a size for a laptop: its final config, with one pick of the 12 studies undone at a time.
hub: retinamnist
seeds: [0, 1, 2]

base:
  image_size: 16
  epochs: 30
  batch_size: 256
  model: cct
  loss: cross_entropy
  optimizer: {name: adam, lr: 1e-3}

search:
  strategy: ablation
  reference: Final config
  variants:
    Final config: {}
    28 px: {image_size: 28}
    2 blocks: {model.blocks: 2}
    tanh: {model.activation: tanh}
    Average pooling: {model.pooling: average}
    MSE: {loss: mse}
    SGD: {optimizer: sgd, optimizer.lr: 0.006}
