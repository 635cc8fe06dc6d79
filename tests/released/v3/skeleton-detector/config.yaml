format: 2
modality: skeleton
stage: detect
seed_everything: 0
data:
  dataset:
    name: long-skeletons
    folder: recordings
    instructions: 'Lay the recordings out as ROOT/train/CLASS/RECORDING and ROOT/test/CLASS/RECORDING,
      or list them in ROOT/labels.csv by path and label. A recording is an .npy of
      (frames, joints, 3), a table, or what a pose tool or motion capture writes (docs/formats.md).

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
    layout: 25
    bones: null
    unit: 1.0
    axes: null
    up: y
    surely_upright: false
    surely_3d: false
    phantoms: false
    spacing: 0.1
    packed: null
    long_videos: false
  root: /tmp/tmp8yiou_u1/long-skeletons
  cache_dir: /tmp/tmp8yiou_u1/cache
  protocol: xsub
  val_subjects: []
  frames: 8
  batch_size: 8
  labels_per_class: null
  withhold_every: null
  balance: true
  mirror: true
  untrimmed: true
  durations: null
  skip_bad_files: false
  workers: null
  augmentation:
    least_share: 0.8
    least_seconds: 1.0
    rotation: 0.3
    yaw: 0.6
    pitch: 0.0
    scale: 0.2
  corruption: none
model:
  weights: null
  backbone: skeleton_idem.baselines.TemporalConvNet
  backbone_args:
    width: 8
  optimiser: adamw
  lr: 0.02
  weight_decay: 0.05
  warmup: 0.2
  loss_term: null
  loss_term_args: {}
  loss_term_weight: 1.0
  encoder:
    width: 64
    depth: 3
    heads: 4
    expansion: 2
    patch: 4
  readout: tokens
  dropout: 0.2
  label_smoothing: 0.1
trainer:
  devices: 1
  precision: 32-true
  logger: false
  max_epochs: 10
  check_val_every_n_epoch: 10
  num_sanity_val_steps: 0
  enable_progress_bar: false
  enable_model_summary: false
