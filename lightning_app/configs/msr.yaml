# MSR Action3D (Li, Zhang and Liu, CVPR Workshops 2010), cross-subject.
data:
  dataset: msr
  batch_size: 8
  clips_per_recording: auto
  augmentation: {speed: 0}  # it would repeat or skip frames, which no scored clip does

defaults:  # these give way to starting weights, and to any setting outside such a block
  model: {vote: logit}
  trainer: {max_epochs: 40}
  stages:
    pretrain:
      trainer: {max_epochs: 50}
    probe:
      model: {lr: 3.0e-3}
      trainer: {max_epochs: 20}
