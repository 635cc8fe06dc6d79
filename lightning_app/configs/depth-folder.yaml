# Your own depth recordings, under --data.root. See docs/own-data.md.
data:
  dataset: depth-folder
  # A setting here, such as `frames: 32`, overrules the starting weights and the defaults below.

defaults:  # these give way to starting weights, and to any setting outside such a block
  data:
    batch_size: 8
    mirror: true
    clips_per_recording: auto
    max_slowdown: 4
    augmentation: {yaw: 0.4, pitch: 0.1}
    # These three hold only from scratch, because starting weights bring their own clips.
    frames: 16
    frame_stride: 4
    points: 512
  model:
    weights: msr  # the shipped model. With null, or with another network, a run starts from scratch
    encoder:
      neighbours: [32, 16, 8]
      widths: [[64], [64, 128], [128, 256]]
    vote: logit
  trainer: {max_epochs: 50}
  stages:
    pretrain:
      trainer: {max_epochs: 60}
    finetune:
      trainer: {max_epochs: 60}
    probe:
      model: {lr: 3.0e-3}
      trainer: {max_epochs: 20}
    detect:
      data: {batch_size: 32}
      trainer: {max_epochs: 30}
