# DR-CCTNet's Tables 5 to 7: its 12 studies in order, each picking on validation over three seeds.
# Like the paper, it takes a cheaper config that scores nearly as well; here, within 0.01 QWK.
name: cct_ablation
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
  tolerance: 0.01
  studies:
    - {axis: image_size, values: [32, 28, 24, 16]}
    - {axis: model.blocks, values: [3, 2, 1]}
    - {axis: model.dense, values: [3, 2, 1]}
    - {axis: model.activation, values: [tanh, relu, elu, softsign, softplus]}
    - {axis: model.pooling, values: [max, average]}
    - {axis: model.stride, values: [1, 2, 3, 4]}
    - {axis: model.kernel, values: [4, 3, 2, 1]}
    - {axis: model.pool_kernel, values: [5, 4, 3, 2, 1]}
    - {axis: loss, values: [bce, cross_entropy, mse, mae, msle]}
    - {axis: batch_size, values: [256, 128, 64, 32]}
    - {axis: optimizer, values: [adam, nadam, sgd, adamax, rmsprop]}
    - {axis: optimizer.lr, values: [0.01, 0.006, 0.001, 0.0008]}
