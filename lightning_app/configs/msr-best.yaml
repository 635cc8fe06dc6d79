# The recipe that scores best on validation subjects of MSR Action3D. See docs/results.md.
data:
  dataset: msr
  frames: 16
  frame_stride: 2
  points: 512

model: {lr: 4.0e-3}
stage: finetune  # given no weights, that is from scratch and without the PDE loss

stages:
  finetune: {model: {temporal_head: 256}}
  end_to_end: {model: {temporal_head: 256}}

defaults:  # these give way to starting weights, and to any setting outside such a block
  model:
    encoder:
      neighbours: [32, 16, 8]
      widths: [[64], [64, 128], [128, 256]]
  trainer: {max_epochs: 150}
  stages:
    pretrain:
      data: {clips_per_recording: 2}
