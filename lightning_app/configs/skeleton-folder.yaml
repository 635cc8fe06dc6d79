# Your own skeleton recordings, under --data.root. See docs/own-data.md.
modality: skeleton
data:
  dataset: skeleton-folder

defaults:  # these give way to starting weights, and to any setting outside such a block
  data:
    frames: 32
    batch_size: 16
    mirror: true
    augmentation: {least_share: 0.8, least_seconds: 1, rotation: 0.3, yaw: 0.6, pitch: 0.4, scale: 0.2}
  model:
    backbone: skeleton_idem.baselines.TemporalConvNet  # null gives the transformer below
    encoder: {width: 64, depth: 3, heads: 4, expansion: 2, patch: 4}
    readout: tokens
  stages:
    pretrain:
      data:  # the generator must reproduce these changes, so the features would have to keep them
        augmentation: {least_share: 0.8, rotation: 0.05, yaw: 0, pitch: 0, scale: 0.05}
      model:
        mask_ratio: 0
        generator_depth: 1
        transformations: {warp: 0.11, yaw: 0.6, shear: 0.3, jitter_chance: 0}
        across_views: true
        idempotency_start: 0
        feature_weight: 1
        coding_weight: 1
        lr: 3.0e-3
        warmup: 0.1
      trainer: {max_epochs: 40, check_val_every_n_epoch: 40}
    finetune:
      model: {self_training: true}
      trainer: {max_epochs: 120}
    probe:
      model: {lr: 0.03, dropout: 0}
      trainer: {max_epochs: 30}
    detect:
      data: {batch_size: 32, augmentation: {pitch: 0}}
      trainer: {max_epochs: 40}
