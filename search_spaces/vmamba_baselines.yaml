# VMamba-m, Table 2: against stock networks. VMamba starts from scratch, so they do too.
hub: aptos
seeds: [0, 1, 2]
resources: {workers: 2}

base:
  image_size: 224
  epochs: 150
  batch_size: 32
  model: {name: vmamba, local: true, se: true}
  loss: focal
  optimizer: {name: adamw, lr: 1e-4}  # the paper gives the rate, and names no optimizer

search:
  strategy: ablation
  reference: VMamba-m
  variants:
    VMamba-m: {}
    VMamba: {model: {local: false, se: false}, loss: cross_entropy}
    Mamba: {model: {local: false, se: false, directions: 1}, loss: cross_entropy}
    InceptionV3: {model: {name: timm, backbone: inception_v3, pretrained: false}, loss: cross_entropy}
    VGG16: {model: {name: timm, backbone: vgg16, pretrained: false}, loss: cross_entropy}
    ResNet34: {model: {name: timm, backbone: resnet34, pretrained: false}, loss: cross_entropy}
    ResNet50: {model: {name: timm, backbone: resnet50, pretrained: false}, loss: cross_entropy}
    ResNet101: {model: {name: timm, backbone: resnet101, pretrained: false}, loss: cross_entropy}
    DenseNet121: {model: {name: timm, backbone: densenet121, pretrained: false}, loss: cross_entropy}
    NASNetMobile: {model: {name: timm, backbone: nasnet_mobile, pretrained: false}, loss: cross_entropy}
    MobileNet: {model: {name: timm, backbone: mobilenetv1_100, pretrained: false}, loss: cross_entropy}
    MobileNetV2: {model: {name: timm, backbone: mobilenetv2_100, pretrained: false}, loss: cross_entropy}
    MobileNetV3Small: {model: {name: timm, backbone: mobilenetv3_small_100, pretrained: false}, loss: cross_entropy}
    MobileNetV3Large: {model: {name: timm, backbone: mobilenetv3_large_100, pretrained: false}, loss: cross_entropy}
