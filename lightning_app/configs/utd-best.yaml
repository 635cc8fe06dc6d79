# The recipe of msr-best.yaml, on UTD-MHAD's depth.
data:
  dataset:
    name: UTD-MHAD
    folder: utd-mhad
    instructions: >
      Download the depth archive from https://personal.utdallas.edu/~kehtar/UTD-MHAD.html and unpack
      it into data/utd-mhad. Files are named like a1_s1_t1_depth.mat, in any subfolders.
    pattern: a(?P<action>\d+)_s(?P<subject>\d+)_t(?P<trial>\d+)_depth
    classes: [
      swipe left, swipe right, wave, clap, throw, arm cross, basketball shoot, draw x,
      draw circle clockwise, draw circle counter-clockwise, draw triangle, bowling, boxing,
      baseball swing, tennis swing, arm curl, tennis serve, push, knock, catch, pick up and throw,
      jog, walk, sit to stand, stand to sit, lunge, squat,
    ]
    train_subjects: [1, 3, 5, 7]
    test_subjects: [2, 4, 6, 8]
    recordings: 861
    camera: {width: 320, height: 240, fx: 280, fy: 280, cx: 160, cy: 120}
  frames: 16
  frame_stride: 3  # a clip then spans about as much of a recording as on MSR Action3D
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
