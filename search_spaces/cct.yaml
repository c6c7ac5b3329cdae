# Which compact convolutional transformer grades best? An Optuna search over the axes of DR-CCTNet's
# 12 studies, and the number of heads. The base, trial 0, is the paper's final config.
name: cct
hub: merged
objective: qwk
seeds: [0]

base:
  image_size: 16
  epochs: 100
  batch_size: 256
  model: {name: cct, blocks: 1, heads: 2, dense: 1, kernel: 3, stride: 1, pooling: max, pool_kernel: 3, activation: relu}
  loss: cross_entropy
  optimizer: {name: adam, lr: 1e-3}

search:
  strategy: optuna
  trials: 200
  axes:
    image_size: [16, 24, 28, 32]
    batch_size: [32, 64, 128, 256]
    model.heads: [1, 2, 4]
    model.blocks: [1, 2, 3]
    model.dense: [1, 2, 3]
    model.kernel: [1, 2, 3, 4, 5]
    model.stride: [1, 2, 3, 4]
    model.pooling: [max, average]
    model.pool_kernel: [1, 2, 3, 4, 5]
    model.activation: [tanh, relu, elu, softsign, softplus]
    loss: [bce, cross_entropy, mse, mae, msle]
    optimizer: [adam, nadam, sgd, adamax, rmsprop]
    optimizer.lr: {low: 1e-4, high: 1e-2, log: true}
