format: 2
modality: point_cloud
stage: detect
seed_everything: 0
data:
  dataset:
    name: long-depth
    folder: recordings
    instructions: 'Lay the recordings out as ROOT/train/CLASS/RECORDING and ROOT/test/CLASS/RECORDING,
      or list them in ROOT/labels.csv by path and label. A recording is a folder of
      16-bit PNG frames or of TIFF, PGM or EXR ones, or an .npy of (frames, height,
      width).

      '
    pattern: null
    classes:
    - action 1
    - action 2
    readers: {}
    columns: null
    recordings: null
    train_subjects: []
    test_subjects: []
    train_cameras: []
    train_setups: []
    frame_rate: 30.0
    camera:
      width: null
      height: null
      fx: null
      fy: null
      cx: null
      cy: null
    unit: 0.001
    axes: null
    up: -y
    surely_upright: false
    whole_scene: false
    empty_room: null
    depth_range: null
    box: null
    fixed_scale: 1.4
    frame_folders: false
    frame_pattern: null
  root: /tmp/tmp8yiou_u1/long-depth
  cache_dir: /tmp/tmp8yiou_u1/cache
  protocol: xsub
  val_subjects: []
  frames: 4
  batch_size: 8
  labels_per_class: null
  withhold_every: null
  balance: true
  mirror: true
  untrimmed: true
  durations: null
  skip_bad_files: false
  workers: null
  points: 64
  frame_stride: 4
  resample_to: 30.0
  max_slowdown: 4.0
  normalisation: clip
  augmentation:
    speed: 0.3
    yaw: 0.4
    pitch: 0.1
    scale: 0.2
    shear: 0.15
    shift: 0.12
  windows: random
  clips_per_recording: auto
  as_published: false
model:
  weights: null
  backbone: null
  backbone_args: {}
  optimiser: adamw
  lr: 0.02
  weight_decay: 0.05
  warmup: 0.2
  loss_term: null
  loss_term_args: {}
  loss_term_weight: 1.0
  encoder:
    centres:
    - 8
    - 4
    radii:
    - 0.3
    - 0.6
    neighbours:
    - 8
    - 4
    widths:
    - - 8
    - - 8
      - 16
    kernels: auto
  dropout: 0.2
  label_smoothing: 0.1
trainer:
  devices: 1
  precision: 32-true
  logger: false
  max_epochs: 2
  check_val_every_n_epoch: 10
  num_sanity_val_steps: 0
  enable_progress_bar: false
  enable_model_summary: false
