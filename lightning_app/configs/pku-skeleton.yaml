# PKU-MMD skeletons (Liu, Hu, Li, Song and Liu, 2017), at the paper's size and schedule.
# It reads whichever part --data.root holds. pku-part2.yaml gives part II its own name and folder.
modality: skeleton
data:
  dataset:
    name: PKU-MMD skeletons
    folder: pku-mmd
    instructions: >
      Download one part's skeletons, labels and splits from https://github.com/ECHO960/PKU-MMD into
      data/pku-mmd (part I) or data/pku-mmd-2, as Skeleton/0002-L.txt, Label/0002-L.txt and
      Split/cross-subject.txt.
    pattern: (?P<video>\d+|A\d+N\d+)-(?P<view>[LMR])
    long_videos: true
    packed: pku
    classes: [
      bow, brush hair, brush teeth, check time, cheer up, clap, cross hands in front, drink water,
      drop, eat meal, fall down, give an object, wave hand, shake hands, hop, hug, jump up,
      kick a person, kick something, phone call, pat on back, pick up, play with phone,
      point finger at a person, point to something, punch or slap, push a person, put on a hat,
      put something in pocket, read, rub two hands, salute, sit down, stand up, take off a hat,
      take off glasses, take off jacket, take something from pocket, take a selfie, tear up paper,
      throw, back pain, chest pain, headache, neck pain, type on a keyboard, fan self,
      put on jacket, put on glasses, wipe face, write,
    ]
    layout: kinect_v2
    frame_rate: 30

stages:
  pretrain:
    model: {lr: 1.0e-4, weight_decay: 0, warmup: 0.05}
    trainer: {max_epochs: 400, check_val_every_n_epoch: 50}
  finetune:
    model: {lr: 3.0e-4, warmup: 0.05}
    trainer: {max_epochs: 100}
  probe:
    model: {optimiser: sgd, lr: 0.1, weight_decay: 0, warmup: 0, dropout: 0, label_smoothing: 0}
    trainer: {max_epochs: 100}
