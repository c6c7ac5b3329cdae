# RETFound (Zhou et al. 2023), fine-tuned with its authors' recipe, against cheaper ways to adapt it.
# The weights are gated and for non-commercial use: accept their terms on the model hub and run `hf auth login`,
# or download the file and add `--set base.model.weights=FILE`.
# RETFound was pretrained on EyePACS, so a score on those photos is not that of unseen photos.
hub: idrid_512
seeds: [0, 1, 2]
objective: auc  # the authors keep the epoch with the best validation AUC

base:
  image_size: 224
  epochs: 50
  batch_size: 16
  model:
    name: timm
    backbone: vit_large_patch16_224
    weights: hf-hub:YukunZhou/RETFound_mae_natureCFP/RETFound_mae_natureCFP.pth
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    pool: mean
    drop_path: 0.2
  loss: {name: cross_entropy, label_smoothing: 0.1}
  optimizer: {name: adamw, lr: 3.125e-4, weight_decay: 0.05, layer_decay: 0.65}  # lr is 5e-3 × batch / 256
  schedule: {name: cosine, warmup: 10}
  augment: {flips: true, rotation: 30, crop: 0.5, jitter: 0.4}  # in place of their random crops and RandAugment

search:
  strategy: ablation
  reference: Fine-tuned
  variants:
    Fine-tuned: {}
    Last four blocks: {model.unfreeze: 4}
    LoRA: {model.lora: 8, optimizer.layer_decay: 1}
    Linear probe: {model.frozen: true, model.drop_path: 0, optimizer.lr: 5e-3}
