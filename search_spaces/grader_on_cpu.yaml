# A grader for your own photos, without a GPU: drsweep launch grader_on_cpu --hub FOLDER
# Each photo goes once through a frozen DINOv2. Linear heads on its features then take seconds each.
# docs/grader.md gives the reasons for these choices.
hub: idrid_512
folds: 5
native_size: {at_least: 56, multiple_of: 14}  # the backbone's patches are 14 px wide
export: {ensemble: true}

base:
  image_size: 448
  epochs: 60
  batch_size: 256
  model:
    name: timm
    backbone: vit_small_patch14_reg4_dinov2.lvd142m
    frozen: true
    pool: [token, mean, max]
    levels: 4
    standardize: true
  loss: regression
  optimizer: {name: sgd, lr: 2e-4, weight_decay: 10}  # ridge regression, in effect
  schedule: cosine

search:
  strategy: grid
  axes:
    optimizer.weight_decay: [10, 2.5, 0.5]  # the more photos there are, the less is needed
