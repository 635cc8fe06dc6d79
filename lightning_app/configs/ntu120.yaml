# NTU RGB+D 120 masked depth (Liu and others, TPAMI 2020).
# The schedules are a starting point: they have not been run on the real data.
data:
  dataset:
    name: NTU RGB+D 120
    folder: ntu-rgbd-depth
    instructions: >
      Register at https://rose1.ntu.edu.sg/dataset/actionRecognition/ and put the masked depth zips,
      one for each setup, into data/ntu-rgbd-depth. Unpacked, each recording is a folder like
      S001C001P001R001A001 that holds MDepth-00000001.png onwards.
    pattern: S(?P<setup>\d+)C(?P<camera>\d+)P(?P<subject>\d+)R(?P<trial>\d+)A(?P<action>\d+)
    classes: [
      drink water, eat meal, brush teeth, brush hair, drop, pick up, throw, sit down, stand up,
      clap, read, write, tear up paper, put on jacket, take off jacket, put on a shoe,
      take off a shoe, put on glasses, take off glasses, put on a hat, take off a hat, cheer up,
      wave hand, kick something, reach into pocket, hop, jump up, phone call, play with phone,
      type on a keyboard, point to something, take a selfie, check time, rub two hands,
      nod head or bow, shake head, wipe face, salute, put palms together, cross hands in front,
      sneeze or cough, stagger, fall down, headache, chest pain, back pain, neck pain, nausea,
      fan self, punch or slap, kick a person, push a person, pat on back, point finger at a person,
      hug, give an object, touch pocket, shake hands, walk towards, walk apart, put on headphones,
      take off headphones, shoot at basket, bounce ball, tennis bat swing, juggle table tennis ball,
      hush, flick hair, thumb up, thumb down, make OK sign, make victory sign, staple book,
      count money, cut nails, cut paper, snap fingers, open bottle, sniff, squat down, toss a coin,
      fold paper, ball up paper, play magic cube, apply cream on face, apply cream on hand,
      put on bag, take off bag, put object into bag, take object out of bag, open a box,
      move heavy objects, shake fist, throw up cap, hands up, cross arms, arm circles, arm swings,
      run on the spot, butt kicks, cross toe touch, side kick, yawn, stretch oneself, blow nose,
      hit with object, wield knife, knock over, grab stuff, shoot with gun, step on foot, high-five,
      cheers and drink, carry object together, take a photo, follow, whisper, exchange things,
      support somebody, rock-paper-scissors,
    ]
    recordings: 114480
    train_subjects: [
      1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38, 45, 46, 47, 49, 50,
      52, 53, 54, 55, 56, 57, 58, 59, 70, 74, 78, 80, 81, 82, 83, 84, 85, 86, 89, 91, 92, 93, 94,
      95, 97, 98, 100, 103,
    ]
    train_setups: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32]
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
