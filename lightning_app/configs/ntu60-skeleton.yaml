# NTU RGB+D 60 skeletons (Shahroudy, Liu, Ng and Wang, CVPR 2016), at the paper's size and schedule.
modality: skeleton
data:
  dataset: ntu60-skeleton

defaults:  # these give way to starting weights, and to any setting outside such a block
  stages:
    pretrain:
      model: {lr: 1.0e-4, weight_decay: 0, warmup: 0.05}
      trainer: {max_epochs: 400, check_val_every_n_epoch: 50}
    finetune:
      model: {lr: 3.0e-4, warmup: 0.05}
      trainer: {max_epochs: 100}
    probe:
      model: {optimiser: sgd, lr: 0.1, weight_decay: 0, warmup: 0, dropout: 0, label_smoothing: 0}
      trainer: {max_epochs: 100}
