name: released
hub: hub.yaml
seeds: [0, 1]
base:
  image_size: 8
  epochs: 2
  model: {name: mlp, depth: 1, width: 4}
search:
  strategy: ablation
  variants:
    Regression: {loss: regression}
    Too small: {model: lenet}
