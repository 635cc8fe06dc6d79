# Your own depth recordings, under --data.root. See docs/own-data.md.
data:
  dataset:
    name: ""
    folder: recordings
    instructions: >
      Lay the recordings out as ROOT/train/CLASS/RECORDING and ROOT/test/CLASS/RECORDING, or list
      them in ROOT/labels.csv by path and label. A recording is a folder of 16-bit PNG frames, or an
      .npy of (frames, height, width).
    classes: []
    camera: {fx: null, fy: null, cx: null, cy: null}  # 60 degrees across, and any size
    unit: 0.001
  frame_stride: 2
  augmentation: {yaw: 0.6, pitch: 0.2}

stages:
  end_to_end:
    trainer: {max_epochs: 50}
  pretrain:
    model: {lr: 1.0e-3}
    trainer: {max_epochs: 30}
  finetune:
    trainer: {max_epochs: 60}
  probe:
    model: {lr: 3.0e-3}
    trainer: {max_epochs: 40}
