# Does each of the four families learn from real photos? At sizes that a laptop trains in minutes.
# It is a check, not a ranking: there is one seed, and validation has 120 photos.
hub: retinamnist

base:
  image_size: 28
  epochs: 6
  batch_size: 64
  model: cct
  optimizer: {name: adamw, lr: 1e-3}
  schedule: {name: cosine, warmup: 1}
  augment: {flips: true}

search:
  strategy: ablation
  reference: CCT
  variants:
    CCT: {}
    ResNet-18 + CSRA:
      model: {name: csra, backbone: resnet18.a1_in1k, frozen: true, head_lr: 0.01}
      image_size: 112
      epochs: 20
      augment.flips: false  # so that the features are computed once
    Hybrid attention: {model: {name: hybrid_attention, depth: 3, width: 16}}
    VMamba-m: {model: {name: vmamba, depths: [1, 1], widths: [32, 64], state_size: 8}}
