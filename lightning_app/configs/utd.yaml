# UTD-MHAD depth (Chen, Jafari and Kehtarnavaz, ICIP 2015), cross-subject, on the MSR encoder.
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
  frame_stride: 2  # the median recording has 67 frames, against MSR Action3D's 39

stages:
  end_to_end:
    trainer: {max_epochs: 60}
  pretrain:
    model: {lr: 1.0e-3}
    trainer: {max_epochs: 30}
  finetune:
    trainer: {max_epochs: 45}
  probe:
    model: {lr: 3.0e-3}
    trainer: {max_epochs: 40}
