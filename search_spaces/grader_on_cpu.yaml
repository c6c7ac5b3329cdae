# A grader for your own photos, without a GPU: drsweep launch grader_on_cpu --hub FOLDER
hub: idrid_512
folds: 5
seeds: [0]
native_size: {at_least: 112, multiple_of: 14}
export: {ensemble: true}

base:
  image_size: 448
  epochs: 30
  batch_size: 64
  model:
    name: timm
    backbone: vit_small_patch14_reg4_dinov2.lvd142m
    pool: [token, mean, max]
    frozen: true
  loss: regression
  optimizer: {name: adamw, lr: 1e-3}
  schedule: cosine

search:
  strategy: grid
  axes:
    optimizer.lr: [3e-4, 1e-3]
