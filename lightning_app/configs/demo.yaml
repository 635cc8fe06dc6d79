# Generated recordings of a moving figure. Each pair of classes differs only in direction.
data:
  dataset:
    name: Generated figures
    folder: demo.zip
    instructions: Write the recordings with `python -m datamodules.demo data/demo.zip`.
    pattern: a(?P<action>\d+)_s(?P<subject>\d+)_e(?P<trial>\d+)_sdepth
    classes: [raise arm, lower arm, circle clockwise, circle anticlockwise, leg out, leg in]
    train_subjects: [1, 2, 3, 4, 5]
    test_subjects: [6, 7, 8]
    recordings: 96
    camera: {width: 320, height: 240, fx: 280, fy: 280, cx: 160, cy: 120}
    unit: 0.005
    fixed_scale: 1.5
  frames: 8
  frame_stride: 2
  points: 1024
  batch_size: 10

trainer: {max_epochs: 50}
