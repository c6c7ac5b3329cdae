# ViT + CSRA, Table 6: against stock networks on DDR's six classes. The paper sets its own one-against-rest
# accuracy beside their recall; here every row has the same metrics.
hub: ddr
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

search:
  strategy: ablation
  reference: ViT + CSRA
  variants:
    ViT + CSRA: {}
    VGG-16: {model: {name: timm, backbone: vgg16}}
    ResNet-18: {model: {name: timm, backbone: resnet18}}
    GoogLeNet: {model: {name: torchvision, backbone: googlenet}}
    DenseNet-121: {model: {name: timm, backbone: densenet121}}
    # The model hub has no weights for this one, so it alone starts from scratch.
    SE-BN-Inception (from scratch): {model: {name: timm, backbone: se_bn_inception, pretrained: false}}
