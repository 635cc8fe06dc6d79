# The recipe that scores best on validation subjects of MSR Action3D. See docs/results.md.
data:
  dataset:
    name: MSR Action3D
    folder: msr-action3d
    instructions: >
      Download Depth.rar from https://sites.google.com/view/wanqingli/data-sets/msr-action3d and
      unpack it into data/msr-action3d. Files are named like a01_s01_e01_sdepth.bin (or .mat or
      .npz), in any subfolders.
    pattern: a(?P<action>\d+)_s(?P<subject>\d+)_e(?P<trial>\d+)(_sdepth)?
    classes: [
      high arm wave, horizontal arm wave, hammer, hand catch, forward punch, high throw, draw x,
      draw tick, draw circle, hand clap, two hand wave, side boxing, bend, forward kick, side kick,
      jogging, tennis swing, tennis serve, golf swing, pick up and throw,
    ]
    train_subjects: [1, 2, 3, 4, 5]
    test_subjects: [6, 7, 8, 9, 10]
    recordings: 567
    camera: {width: 320, height: 240, fx: 280, fy: 280, cx: 160, cy: 120}
    unit: 0.005  # about: it is not documented
    fixed_scale: 1.5
  frames: 16
  frame_stride: 2
  points: 512

model:
  encoder:
    radii: [0.3, 0.6, 0.6]
    neighbours: [32, 16, 8]
    widths: [[64], [64, 128], [128, 256]]
  temporal_head: 256
  lr: 4.0e-3

stage: finetune  # given no weights, that is from scratch and without the PDE loss
trainer: {max_epochs: 150}
