# DR-CCTNet's Tables 5 to 7 along the paper's own path: each study goes on with the paper's pick,
# whatever scores best here. The kernel stays 5 until its own study; the paper's drops to 4 unannounced.
name: cct_ablation_pinned
hub: merged
objective: qwk
seeds: [0, 1, 2]

base:
  image_size: 32
  epochs: 200
  batch_size: 128
  model: {name: cct, blocks: 2, dense: 2, kernel: 5, stride: 1, pooling: average, pool_kernel: 2, activation: tanh}
  loss: mse
  optimizer: {name: sgd, lr: 0.006, weight_decay: 0.001}

search:
  strategy: ladder
  studies:
    - {axis: image_size, values: [32, 28, 24, 16], pick: 16}
    - {axis: model.blocks, values: [3, 2, 1], pick: 1}
    - {axis: model.dense, values: [3, 2, 1], pick: 1}
    - {axis: model.activation, values: [tanh, relu, elu, softsign, softplus], pick: relu}
    - {axis: model.pooling, values: [max, average], pick: max}
    - {axis: model.stride, values: [1, 2, 3, 4], pick: 1}
    - {axis: model.kernel, values: [4, 3, 2, 1], pick: 3}
    - {axis: model.pool_kernel, values: [5, 4, 3, 2, 1], pick: 3}
    - {axis: loss, values: [bce, cross_entropy, mse, mae, msle], pick: cross_entropy}
    - {axis: batch_size, values: [256, 128, 64, 32], pick: 256}
    - {axis: optimizer, values: [adam, nadam, sgd, adamax, rmsprop], pick: adam}
    - {axis: optimizer.lr, values: [0.01, 0.006, 0.001, 0.0008], pick: 0.001}
