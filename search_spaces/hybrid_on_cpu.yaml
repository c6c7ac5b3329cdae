# Hybrid attention at a size for a laptop: which of its parts help?
hub: retinamnist
seeds: [0, 1, 2]

base:
  image_size: 28
  epochs: 20
  batch_size: 64
  model: {name: hybrid_attention, attention: both, depth: 3, width: 16}
  loss: dr_focal
  optimizer: {name: adamw, lr: 3e-3}
  schedule: {name: cosine, warmup: 1}
  augment: {flips: true}

search:
  strategy: ablation
  reference: Both attentions
  variants:
    Both attentions: {}
    Channel only: {model.attention: channel}
    Spatial only: {model.attention: spatial}
    No attention: {model.attention: none}
    No inception: {model.inception: false}
    No residual: {model.residual: false}
    One view: {model.five_views: false}
