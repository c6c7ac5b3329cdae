# Hybrid attention: which of its parts help? The paper defines channel, spatial and mixed attention, but
# never compares them.
hub: eyepacs
seeds: [0, 1, 2]
resources: {workers: 2}

# The paper gives the loss, the activation, SGD and its rate. The sizes and the length are choices.
base:
  image_size: 448  # five views of 224
  epochs: 60
  batch_size: 64
  model: {name: hybrid_attention, attention: both, activation: leaky_relu}
  loss: dr_focal
  optimizer: {name: sgd, lr: 0.002}
  schedule: plateau
  oversample: true
  augment: {flips: true, rotation: 180}

search:
  strategy: ablation
  axes:
    model.attention: [none, channel, spatial, both]
  variants:
    No inception: {model.inception: false}
    No residual: {model.residual: false}
    Whole photo only: {model.five_views: false, image_size: 224}  # the first of the five views
