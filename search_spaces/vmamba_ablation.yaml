# VMamba-m, Table 4: what do focal loss, SE and the local branch each add? The paper has seven of these
# eight cells.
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
  strategy: grid
  axes:
    loss: [cross_entropy, focal]
    model.se: [false, true]
    model.local: [false, true]
