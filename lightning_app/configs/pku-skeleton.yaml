# PKU-MMD skeletons (Liu, Hu, Li, Song and Liu, 2017), at the paper's size and schedule.
# It reads whichever part --data.root holds. pku-part2.yaml gives part II its own name and folder.
modality: skeleton
data:
  dataset: pku-skeleton

defaults:  # these give way to starting weights, and to any setting outside such a block
  stages:
    detect:
      data: {frames: 32}
      model: {backbone: skeleton_idem.baselines.TemporalConvNet, readout: tokens, lr: 2.0e-3}
      trainer: {max_epochs: 40}
    pretrain:
      model: {lr: 1.0e-4, weight_decay: 0, warmup: 0.05}
      trainer: {max_epochs: 400, check_val_every_n_epoch: 50}
    finetune:
      model: {lr: 3.0e-4, warmup: 0.05}
      trainer: {max_epochs: 100}
    probe:
      model: {optimiser: sgd, lr: 0.1, weight_decay: 0, warmup: 0, dropout: 0, label_smoothing: 0}
      trainer: {max_epochs: 100}
