# Generated recordings of a moving figure. Each pair of classes differs only in direction.
data:
  dataset: demo
  frames: 8
  frame_stride: 2
  points: 1024
  batch_size: 10

defaults:  # these give way to starting weights, and to any setting outside such a block
  trainer: {max_epochs: 50}
  stages:
    pretrain:
      data: {clips_per_recording: 2}
