# The recipe of msr-best.yaml, on UTD-MHAD's depth.
data:
  dataset: utd
  frames: 16
  frame_stride: 3  # a clip then spans about as much of a recording as on MSR Action3D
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
