# DR-CCTNet, Figure 12: how does the final model fare with fewer training photos? Each seed draws its own
# photos, each with all its variants. Validation and test stay whole.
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
    train_fraction: [1, 0.75, 0.5, 0.25]
