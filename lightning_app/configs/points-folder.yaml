# Your own point cloud recordings, under --data.root. See docs/own-data.md.
data:
  dataset: points-folder

defaults:  # these give way to starting weights, and to any setting outside such a block
  data:
    frames: 16
    frame_stride: 4
    points: 512
    batch_size: 8
    clips_per_recording: auto
    augmentation: {yaw: 0.4, pitch: 0.1}
  model:
    weights: msr  # the shipped model, which brings its own clips and shape. null starts from scratch
    encoder:  # the shipped model's shape
      neighbours: [32, 16, 8]
      widths: [[64], [64, 128], [128, 256]]
    vote: logit
  trainer: {max_epochs: 60}
  stages:
    end_to_end:
      trainer: {max_epochs: 50}
    probe:
      model: {lr: 3.0e-3}
      trainer: {max_epochs: 20}
    detect:
      data: {batch_size: 32}
      trainer: {max_epochs: 30}
