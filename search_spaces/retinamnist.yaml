# How far does a pretrained backbone get on RetinaMNIST, against the published AutoML results?
# Validation has 120 photos, so there are only two configs, each over three seeds.
hub: retinamnist
objective: auc
seeds: [0, 1, 2]

base:
  image_size: 64  # upscaled from 28, since the backbone divides the side by 32
  epochs: 8
  batch_size: 32
  model: {name: timm, backbone: convnext_tiny.fb_in22k}
  optimizer: {name: adamw, lr: 1e-4}
  schedule: {name: cosine, warmup: 1}
  augment: {flips: true, quarter_turns: true, rotation: 15, jitter: 0.1}  # the orientations of --tta

search:
  strategy: ablation
  reference: Linear head
  variants:
    Fine-tuned: {}
    Linear head:
      model.frozen: true
      epochs: 30
      batch_size: 64
      optimizer.lr: 1e-3
      augment: {rotation: 0, jitter: 0}  # so that the features are computed once for each orientation
