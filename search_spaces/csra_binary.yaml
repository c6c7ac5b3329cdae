# ViT + CSRA's binary task: can mild disease be told from the rest once the classes are resampled?
objective: auc
hub: ddr_binary
seeds: [0, 1, 2]
resources: {workers: 4}

base:
  image_size: 512
  epochs: 20
  batch_size: 32
  micro_batch: 8  # so that fewer workers fit too
  model: {name: csra, backbone: vit_base_patch16_224, head: csra, heads: 2, lam: 0.3, head_lr: 0.01}
  loss: bce
  optimizer: {name: sgd, lr: 1e-3, momentum: 0.9, weight_decay: 5e-4}
  augment: {flips: true, rotation: 180}
