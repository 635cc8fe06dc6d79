# UTD-MHAD depth (Chen, Jafari and Kehtarnavaz, ICIP 2015), cross-subject, with the recipe of msr.yaml.
data:
  dataset: utd
  frame_stride: 2  # the median recording has 67 frames, against MSR Action3D's 39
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
