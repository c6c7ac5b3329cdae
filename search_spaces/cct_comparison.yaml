# DR-CCTNet, Table 4: does a CCT beat stock networks at 32 px? All train under the settings that the
# 12 studies start from. The paper does not size its ViT and Swin; these are the tiny ones, from scratch.
hub: merged
seeds: [0, 1, 2]

base:
  image_size: 32
  epochs: 400
  early_stopping: 50  # the paper's runs end between epochs 142 and 200, by a rule that it does not give
  batch_size: 128
  model: {name: cct, blocks: 2, dense: 2, kernel: 5, activation: tanh, pooling: average, pool_kernel: 2}
  loss: mse
  optimizer: {name: sgd, lr: 0.006, weight_decay: 0.001}

search:
  strategy: ablation
  reference: CCT
  variants:
    CCT: {}
    MobileNetV2: {model: {name: timm, backbone: mobilenetv2_100}}
    VGG16: {model: {name: timm, backbone: vgg16}}
    VGG19: {model: {name: timm, backbone: vgg19}}
    ResNet50: {model: {name: timm, backbone: resnet50}}
    Swin: {model: {name: timm, backbone: swin_tiny_patch4_window7_224, pretrained: false}}
    ViT: {model: {name: timm, backbone: vit_tiny_patch16_224, pretrained: false}}
