# A grader for your own photos, on a GPU: drsweep launch grader --hub FOLDER
# It fine-tunes DINOv2 at two rates, and keeps the frozen network as a rival, which can win on few photos.
# docs/grader.md gives the reasons for these choices.
hub: idrid_512
folds: 5
native_size: {at_least: 56, multiple_of: 14}  # the backbone's patches are 14 px wide
export: {ensemble: true, tta: true}

base:
  image_size: 448
  epochs: 15
  batch_size: 32
  micro_batch: 16
  model:
    name: timm
    backbone: vit_base_patch14_reg4_dinov2.lvd142m
    pool: [token, mean]
    drop_path: 0.1
  loss: regression
  optimizer: {name: adamw, lr: 1e-4, weight_decay: 0.05, layer_decay: 0.8}
  schedule: {name: cosine, warmup: 2}
  grad_clip: 1
  augment: {flips: true, quarter_turns: true, rotation: 45, jitter: 0.1}

search:
  strategy: ablation
  reference: Frozen
  variants:
    Fine-tuned: {}
    Fine-tuned gently: {optimizer.lr: 3e-5}
    Frozen:
      epochs: 60
      model: {frozen: true, drop_path: null, pool: [token, mean, max], levels: 4, standardize: true}
      batch_size: 256
      micro_batch: null
      optimizer: {name: sgd, lr: 1e-4, weight_decay: 5, layer_decay: 1}
      grad_clip: null
      augment: {rotation: 0, jitter: 0}  # so that the features are computed once for each orientation
