# UTD-MHAD skeletons (Chen, Jafari and Kehtarnavaz, ICIP 2015), cross-subject, at a reduced size.
modality: skeleton
data:
  dataset:
    name: UTD-MHAD skeletons
    folder: utd-mhad
    instructions: >
      Download the skeleton archive from https://personal.utdallas.edu/~kehtar/UTD-MHAD.html into
      data/utd-mhad. Files are named like a1_s1_t1_skeleton.mat, in any subfolders or in a zip.
    pattern: a(?P<action>\d+)_s(?P<subject>\d+)_t(?P<trial>\d+)_skeleton
    classes: [
      swipe left, swipe right, wave, clap, throw, arm cross, basketball shoot, draw x,
      draw circle clockwise, draw circle counter-clockwise, draw triangle, bowling, boxing,
      baseball swing, tennis swing, arm curl, tennis serve, push, knock, catch, pick up and throw,
      jog, walk, sit to stand, stand to sit, lunge, squat,
    ]
    train_subjects: [1, 3, 5, 7]
    test_subjects: [2, 4, 6, 8]
    recordings: 861
    layout: kinect_v1
    frame_rate: 30
  frames: 32
  batch_size: 16
  augmentation: {least_share: 0.7, least_seconds: 1, rotation: 0.2, scale: 0.1}

model:
  encoder: {width: 64, depth: 3, heads: 2, expansion: 2, patch: 4}
  readout: time

stages:
  pretrain:
    model:
      mask_ratio: 0.75
      generator_depth: 2
      transformations: {shear: 0.2, jitter_chance: 0.2, jitter_joints: 0.2}
      warmup: 0.05
    trainer: {max_epochs: 150, check_val_every_n_epoch: 50}
  finetune:
    trainer: {max_epochs: 60}
  probe:
    trainer: {max_epochs: 40}
