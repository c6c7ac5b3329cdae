# DR-CCTNet: what does splitting after augmenting add to its score? The paper's final config on two hubs
# that differ in that order alone. Neither holds IDRiD's official test photos, so `evaluate --on idrid`
# scores both on photos that they have never met.
hub: idrid_augmented
objective: accuracy  # as in the paper
seeds: [0, 1, 2]

base:
  image_size: 16
  epochs: 100
  batch_size: 256
  model: cct
  loss: cross_entropy
  optimizer: {name: adam, lr: 1e-3}

search:
  strategy: grid
  axes:
    hub: [idrid_augmented, idrid_paper]
