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
  augmentation: {least_share: 0.8, least_seconds: 1, rotation: 0.3, scale: 0.2}

model:
  encoder: {width: 64, depth: 3, heads: 4, expansion: 2, patch: 4}
  readout: tokens

stages:
  pretrain:
    data:  # the generator must reproduce these changes, so the features would have to keep them
      augmentation: {least_share: 0.65, rotation: 0.05, scale: 0.05}
    model:
      mask_ratio: 0.5
      generator_depth: 1
      transformations: {shear: 0.4, jitter_chance: 0.1, jitter_joints: 0.2}
      lr: 4.0e-3
      warmup: 0.05
    trainer: {max_epochs: 120, check_val_every_n_epoch: 40}
  finetune:
    trainer: {max_epochs: 60}
  probe:
    model: {lr: 0.03, dropout: 0}
    trainer: {max_epochs: 30}
