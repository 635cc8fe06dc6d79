format: 2
modality: skeleton
stage: probe
seed_everything: 0
data:
  dataset:
    name: UTD-MHAD skeletons
    folder: utd-mhad
    instructions: 'Download the skeleton archive from https://personal.utdallas.edu/~kehtar/UTD-MHAD.html
      into data/utd-mhad. Files are named like a1_s1_t1_skeleton.mat, in any subfolders
      or in a zip.

      '
    pattern: a(?P<action>\d+)_s(?P<subject>\d+)_t(?P<trial>\d+)_skeleton
    classes:
    - swipe left
    - swipe right
    - wave
    - clap
    - throw
    - arm cross
    - basketball shoot
    - draw x
    - draw circle clockwise
    - draw circle counter-clockwise
    - draw triangle
    - bowling
    - boxing
    - baseball swing
    - tennis swing
    - arm curl
    - tennis serve
    - push
    - knock
    - catch
    - pick up and throw
    - jog
    - walk
    - sit to stand
    - stand to sit
    - lunge
    - squat
    readers: {}
    columns: null
    recordings: 861
    train_subjects:
    - 1
    - 3
    - 5
    - 7
    test_subjects:
    - 2
    - 4
    - 6
    - 8
    train_cameras: []
    train_setups: []
    frame_rate: 30.0
    layout: kinect_v1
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
  root: /tmp/tmp8yiou_u1/skeletons
  cache_dir: /tmp/tmp8yiou_u1/cache
  protocol: xsub
  val_subjects: []
  frames: 8
  batch_size: 4
  labels_per_class: null
  withhold_every: null
  balance: true
  mirror: false
  untrimmed: false
  durations: null
  skip_bad_files: false
  workers: null
  augmentation:
    least_share: 0.8
    least_seconds: 1.0
    rotation: 0.3
    yaw: 0.0
    pitch: 0.0
    scale: 0.2
  corruption: none
model:
  weights: /tmp/tmp8yiou_u1/skeleton/1-pretrain/last.ckpt
  backbone: null
  backbone_args: {}
  optimiser: adamw
  lr: 0.03
  weight_decay: 0.05
  warmup: 0.2
  loss_term: null
  loss_term_args: {}
  loss_term_weight: 1.0
  encoder:
    width: 8
    depth: 1
    heads: 2
    expansion: 2
    patch: 4
  readout: time
  dropout: 0.0
  label_smoothing: 0.1
trainer:
  devices: 1
  precision: 32-true
  logger: false
  max_epochs: 3
  check_val_every_n_epoch: 10
  num_sanity_val_steps: 0
  enable_progress_bar: false
  enable_model_summary: false
