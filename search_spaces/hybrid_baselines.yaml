# Hybrid attention, section 5.4: against older networks and an SVM. Always answering "grade 0" has an
# accuracy of 73.5% on these photos, so read QWK.
hub: eyepacs
seeds: [0, 1, 2]
resources: {workers: 2}

# The paper gives the loss, the activation, SGD and its rate. The sizes and the length are choices.
base:
  image_size: 448  # five views of 224
  epochs: 60
  batch_size: 64
  model: {name: hybrid_attention, attention: both, activation: leaky_relu}
  loss: dr_focal
  optimizer: {name: sgd, lr: 0.002}
  schedule: plateau
  oversample: true
  augment: {flips: true, rotation: 180}

search:
  strategy: ablation
  reference: Hybrid attention
  variants:
    Hybrid attention: {}
    LeNet: {model: lenet, image_size: 32}
    AlexNet: {model: {name: torchvision, backbone: alexnet, pretrained: false}, image_size: 224}
    GoogLeNet: {model: {name: torchvision, backbone: googlenet, pretrained: false}, image_size: 224}
    MLP (sigmoid): {model: {name: mlp, depth: 6, activation: sigmoid}, image_size: 64}
    MLP (tanh): {model: {name: mlp, depth: 6, activation: tanh}, image_size: 64}
    RBF SVM:
      model: {name: svm, c: 1}  # its kernel matrix takes 6 GiB on each worker
      image_size: 64
      epochs: 1
      loss: cross_entropy
      augment: {flips: false, rotation: 0}
