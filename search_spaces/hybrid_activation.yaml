# Hybrid attention, Table 2: which activation?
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
    model.activation: [sigmoid, tanh, relu, leaky_relu]
