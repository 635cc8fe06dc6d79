# MSR Action3D skeletons (Li, Zhang and Liu, CVPR Workshops 2010): all 20 classes, odd subjects
# against even ones, on the model of utd-skeleton.yaml.
modality: skeleton
data:
  dataset:
    name: MSR Action3D skeletons
    folder: msr-action3d
    instructions: >
      Download the skeletons in real-world coordinates from
      https://sites.google.com/view/wanqingli/data-sets/msr-action3d and unpack them into
      data/msr-action3d. Files are named like a01_s01_e01_skeleton3D.txt, in any subfolders.
    pattern: a(?P<action>\d+)_s(?P<subject>\d+)_e(?P<trial>\d+)_skeleton3D
    classes: [
      high arm wave, horizontal arm wave, hammer, hand catch, forward punch, high throw, draw x,
      draw tick, draw circle, hand clap, two hand wave, side boxing, bend, forward kick, side kick,
      jogging, tennis swing, tennis serve, golf swing, pick up and throw,
    ]
    train_subjects: [1, 3, 5, 7, 9]
    test_subjects: [2, 4, 6, 8, 10]
    recordings: 567
    layout: kinect_v1
    frame_rate: 15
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
