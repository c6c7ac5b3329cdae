# Which of the four papers' families grades best on the same photos, when each is tuned? One Optuna search;
# a family's axes exist only in its own trials.
hub: merged_224
resources: {workers: 4}

base:
  image_size: 224
  epochs: 30
  batch_size: 64
  micro_batch: 16  # so that fewer workers fit too
  model: {name: cct, kernel: 7, stride: 2}  # 196 tokens
  optimizer: {name: adamw, lr: 3e-4}
  schedule: {name: cosine, warmup: 1}

search:
  strategy: optuna
  trials: 100
  confirm: {top: 3, seeds: 3}
  axes:
    model:
      - name: cct
        blocks: [1, 2, 4]
        heads: [1, 2, 4]
        kernel: [5, 7]
        stride: [2, 3, 4]
        positional_embedding: [false, true]
      - name: csra
        backbone: [resnet50, resnet101, vit_base_patch16_224]
        heads: [1, 2, 4, 6]
        lam: {low: 0.05, high: 1}
      - name: hybrid_attention
        attention: [none, channel, spatial, both]
        five_views: [false, true]
        depth: [4, 5]
        width: [32, 64]
      - name: vmamba
        local: [false, true]
        se: [false, true]
        depths: [[2, 2, 4, 2], [2, 2, 9, 2]]
    loss: [cross_entropy, regression, {name: focal, gamma: {low: 0.5, high: 3}}]
    optimizer.lr: {low: 2e-5, high: 2e-3, log: true}
    optimizer.weight_decay: {low: 1e-3, high: 0.1, log: true}
