format: 2
modality: point_cloud
stage: end_to_end
seed_everything: 0
data:
  dataset:
    name: MSR Action3D
    folder: msr-action3d
    instructions: 'Download Depth.rar from https://sites.google.com/view/wanqingli/data-sets/msr-action3d
      and unpack it into data/msr-action3d. Files are named like a01_s01_e01_sdepth.bin
      (or .mat or .npz), in any subfolders.

      '
    pattern: a(?P<action>\d+)_s(?P<subject>\d+)_e(?P<trial>\d+)(_sdepth)?
    classes:
    - high arm wave
    - horizontal arm wave
    - hammer
    - hand catch
    - forward punch
    - high throw
    - draw x
    - draw tick
    - draw circle
    - hand clap
    - two hand wave
    - side boxing
    - bend
    - forward kick
    - side kick
    - jogging
    - tennis swing
    - tennis serve
    - golf swing
    - pick up and throw
    readers: {}
    columns: null
    recordings: 567
    train_subjects:
    - 1
    - 2
    - 3
    - 4
    - 5
    test_subjects:
    - 6
    - 7
    - 8
    - 9
    - 10
    train_cameras: []
    train_setups: []
    frame_rate: 15.0
    camera:
      width: 320
      height: 240
      fx: 280.0
      fy: 280.0
      cx: 160.0
      cy: 120.0
    unit: 0.005
    axes: null
    up: -y
    surely_upright: false
    whole_scene: false
    empty_room: null
    depth_range: null
    box: null
    fixed_scale: 1.5
    frame_folders: false
    frame_pattern: null
  root: /tmp/tmp8yiou_u1/depth
  cache_dir: /tmp/tmp8yiou_u1/cache
  protocol: xsub
  val_subjects:
  - '1'
  frames: 4
  batch_size: 4
  labels_per_class: null
  withhold_every: null
  balance: true
  mirror: false
  untrimmed: false
  durations: null
  skip_bad_files: false
  workers: null
  points: 64
  frame_stride: 1
  resample_to: 15.0
  max_slowdown: 1.0
  normalisation: recording
  augmentation:
    speed: 0.0
    yaw: 0.2
    pitch: 0.0
    scale: 0.2
    shear: 0.15
    shift: 0.12
  windows: random
  clips_per_recording: 2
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
  vote: logit
  self_training: false
  temporal_head: 0
  objective: null
  objective_args: {}
  pde_loss: paper
  mask_ratio: null
  spectral_order: 12
  frequency_spacing: 1.0
  solver_heads: 2
  temperature: null
  self_attention: true
  spectral: true
  cross_attention: true
  matching: info_nce
  target: spatial
  pde_weight: 0.1
trainer:
  devices: 1
  precision: 32-true
  logger: false
  max_epochs: 3
  check_val_every_n_epoch: 10
  num_sanity_val_steps: 0
  enable_progress_bar: false
  enable_model_summary: false
