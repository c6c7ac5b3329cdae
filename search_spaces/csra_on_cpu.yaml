# ViT + CSRA at a size for a laptop: the heads of Tables 7 and 8, on the paper's second dataset. The backbone
# is its ResNet-50, frozen and without augmentation, so that the features are computed once.
hub: idrid_512
seeds: [0, 1, 2]

base:
  image_size: 512
  epochs: 20
  batch_size: 32
  model: {name: csra, backbone: resnet50.a1_in1k, frozen: true, head: csra, heads: 2, lam: 0.3}
  loss: bce
  optimizer: {name: adam, lr: 3e-3}
  schedule: cosine

search:
  strategy: ablation
  reference: CSRA, 2 heads
  variants:
    CSRA, 2 heads: {}
    CSRA, 1 head: {model.heads: 1}
    CSRA, 4 heads: {model.heads: 4}
    CSRA, 6 heads: {model.heads: 6}
    No attention term: {model.lam: 0}
    MLP: {model.head: mlp}
