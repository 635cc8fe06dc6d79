# NTU RGB+D 60 masked depth (Shahroudy, Liu, Ng and Wang, CVPR 2016).
# The schedules are a starting point: they have not been run on the real data.
data:
  dataset:
    name: NTU RGB+D 60
    folder: ntu-rgbd-depth
    instructions: >
      Register at https://rose1.ntu.edu.sg/dataset/actionRecognition/ and put the masked depth zips,
      one for each setup, into data/ntu-rgbd-depth. Unpacked, each recording is a folder like
      S001C001P001R001A001 that holds MDepth-00000001.png onwards.
    pattern: S(?P<setup>00\d|01[0-7])C(?P<camera>\d+)P(?P<subject>\d+)R(?P<trial>\d+)A(?P<action>\d+)
    classes: [
      drink water, eat meal, brush teeth, brush hair, drop, pick up, throw, sit down, stand up,
      clap, read, write, tear up paper, put on jacket, take off jacket, put on a shoe,
      take off a shoe, put on glasses, take off glasses, put on a hat, take off a hat, cheer up,
      wave hand, kick something, reach into pocket, hop, jump up, phone call, play with phone,
      type on a keyboard, point to something, take a selfie, check time, rub two hands,
      nod head or bow, shake head, wipe face, salute, put palms together, cross hands in front,
      sneeze or cough, stagger, fall down, headache, chest pain, back pain, neck pain, nausea,
      fan self, punch or slap, kick a person, push a person, pat on back, point finger at a person,
      hug, give an object, touch pocket, shake hands, walk towards, walk apart,
    ]
    recordings: 56880
    train_subjects: [1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38]
    train_cameras: [2, 3]
    frame_folders: true
    camera: {width: 512, height: 424, fx: 365.481, fy: 365.481, cx: 257.346, cy: 210.347}
    fixed_scale: 1.0
  frame_stride: 2
  batch_size: 32

model:
  encoder:  # as in five-layer.yaml
    centres: [256, 32, 32, 32, 8]
    radii: [0.1, 0.2, 0.4, 0.4, 0.8]
    neighbours: [32, 48, 16, 24, 32]
    widths: [[64, 64, 128], [128, 128, 128], [128], [128, 256, 256], [256, 1024, 1024]]
  lr: 1.0e-3
  warmup: 0.1

stages:
  end_to_end:
    trainer: {max_epochs: 100}
  pretrain:
    trainer: {max_epochs: 50}
  finetune:
    trainer: {max_epochs: 100}
  probe:
    model: {lr: 3.0e-3}
    trainer: {max_epochs: 30}
