# NTU RGB+D 120 masked depth (Liu and others, TPAMI 2020).
# The schedules are a starting point: they have not been run on the real data.
data:
  dataset: ntu120
  frame_stride: 2
  batch_size: 16
  clips_per_recording: auto
  augmentation: {speed: 0}

defaults:  # these give way to starting weights, and to any setting outside such a block
  model:
    encoder:  # as in five-layer.yaml
      centres: [256, 32, 32, 32, 8]
      radii: [0.1, 0.2, 0.4, 0.4, 0.8]
      neighbours: [32, 48, 16, 24, 32]
      widths: [[64, 64, 128], [128, 128, 128], [128], [128, 256, 256], [256, 1024, 1024]]
    lr: 1.0e-3
    warmup: 0.1
    vote: logit
  stages:
    end_to_end:
      trainer: {max_epochs: 100}
    pretrain:
      trainer: {max_epochs: 50}
    finetune:
      trainer: {max_epochs: 100}
    probe:
      model: {lr: 3.0e-3}
      trainer: {max_epochs: 30}
