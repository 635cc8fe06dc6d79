# The built-in data sets. Each has the keys of `data.dataset`.

msr:
  name: MSR Action3D
  folder: msr-action3d
  instructions: >
    Download Depth.rar from https://sites.google.com/view/wanqingli/data-sets/msr-action3d and
    unpack it into data/msr-action3d. Files are named like a01_s01_e01_sdepth.bin (or .mat or
    .npz), in any subfolders.
  pattern: a(?P<action>\d+)_s(?P<subject>\d+)_e(?P<trial>\d+)(_sdepth)?
  classes: &msr-classes [
    high arm wave, horizontal arm wave, hammer, hand catch, forward punch, high throw, draw x,
    draw tick, draw circle, hand clap, two hand wave, side boxing, bend, forward kick, side kick,
    jogging, tennis swing, tennis serve, golf swing, pick up and throw,
  ]
  train_subjects: [1, 2, 3, 4, 5]
  test_subjects: [6, 7, 8, 9, 10]
  recordings: 567
  camera: {width: 320, height: 240, fx: 280, fy: 280, cx: 160, cy: 120}
  unit: 0.005  # about: it is not documented
  frame_rate: 15
  fixed_scale: 1.5

utd:
  name: UTD-MHAD
  folder: utd-mhad
  instructions: >
    Download the depth archive from https://personal.utdallas.edu/~kehtar/UTD-MHAD.html and unpack
    it into data/utd-mhad. Files are named like a1_s1_t1_depth.mat, in any subfolders.
  pattern: a(?P<action>\d+)_s(?P<subject>\d+)_t(?P<trial>\d+)_depth
  classes: &utd-classes [
    swipe left, swipe right, wave, clap, throw, arm cross, basketball shoot, draw x,
    draw circle clockwise, draw circle counter-clockwise, draw triangle, bowling, boxing,
    baseball swing, tennis swing, arm curl, tennis serve, push, knock, catch, pick up and throw,
    jog, walk, sit to stand, stand to sit, lunge, squat,
  ]
  train_subjects: [1, 3, 5, 7]
  test_subjects: [2, 4, 6, 8]
  recordings: 861
  camera: {width: 320, height: 240, fx: 280, fy: 280, cx: 160, cy: 120}

ntu60:
  name: NTU RGB+D 60
  folder: ntu-rgbd-depth
  instructions: >
    Register at https://rose1.ntu.edu.sg/dataset/actionRecognition/ and put the masked depth zips,
    one for each setup, into data/ntu-rgbd-depth. Unpacked, each recording is a folder like
    S001C001P001R001A001 that holds MDepth-00000001.png onwards.
  pattern: S(?P<setup>00\d|01[0-7])C(?P<camera>\d+)P(?P<subject>\d+)R(?P<trial>\d+)A(?P<action>\d+)
  classes: &ntu60-classes [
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
  train_subjects: &ntu60-subjects [1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38]
  train_cameras: [2, 3]
  frame_folders: true
  frame_pattern: MDepth-(?P<frame>\d+)\.png
  camera: {width: 512, height: 424, fx: 365.481, fy: 365.481, cx: 257.346, cy: 210.347}
  fixed_scale: 1.0

ntu120:
  name: NTU RGB+D 120
  folder: ntu-rgbd-depth
  instructions: >
    Register at https://rose1.ntu.edu.sg/dataset/actionRecognition/ and put the masked depth zips,
    one for each setup, into data/ntu-rgbd-depth. Unpacked, each recording is a folder like
    S001C001P001R001A001 that holds MDepth-00000001.png onwards.
  pattern: S(?P<setup>\d+)C(?P<camera>\d+)P(?P<subject>\d+)R(?P<trial>\d+)A(?P<action>\d+)
  classes: &ntu120-classes [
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
  train_subjects: &ntu120-subjects [
    1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38, 45, 46, 47, 49, 50,
    52, 53, 54, 55, 56, 57, 58, 59, 70, 74, 78, 80, 81, 82, 83, 84, 85, 86, 89, 91, 92, 93, 94,
    95, 97, 98, 100, 103,
  ]
  train_setups: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32]
  frame_folders: true
  frame_pattern: MDepth-(?P<frame>\d+)\.png
  camera: {width: 512, height: 424, fx: 365.481, fy: 365.481, cx: 257.346, cy: 210.347}
  fixed_scale: 1.0

demo:
  name: Generated figures
  folder: demo.zip
  instructions: Write the recordings with `python -m datamodules.demo data/demo.zip`.
  pattern: a(?P<action>\d+)_s(?P<subject>\d+)_e(?P<trial>\d+)_sdepth
  classes: [raise arm, lower arm, circle clockwise, circle anticlockwise, leg out, leg in]
  train_subjects: [1, 2, 3, 4, 5]
  test_subjects: [6, 7, 8]
  recordings: 96
  camera: {width: 320, height: 240, fx: 280, fy: 280, cx: 160, cy: 120}
  unit: 0.005
  fixed_scale: 1.5

depth-folder:
  name: ""
  folder: recordings
  instructions: >
    Lay the recordings out as ROOT/train/CLASS/RECORDING and ROOT/test/CLASS/RECORDING, or list
    them in ROOT/labels.csv by path and label. A recording is a folder of 16-bit PNG frames or of
    TIFF, PGM or EXR ones, or an .npy of (frames, height, width).
  classes: []
  camera: {fx: null, fy: null, cx: null, cy: null}  # 60 degrees across, and any size
  unit: 0.001

points-folder:
  name: ""
  folder: recordings
  instructions: >
    Lay the recordings out as ROOT/train/CLASS/RECORDING and ROOT/test/CLASS/RECORDING, or list
    them in ROOT/labels.csv by path and label. A recording is a folder of .ply, .pcd or .npy
    frames, or an .npy of (frames, points, 3).
  classes: []
  unit: 1
  up: -y

msr-skeleton:
  name: MSR Action3D skeletons
  folder: msr-action3d
  instructions: >
    Download the skeletons in real-world coordinates from
    https://sites.google.com/view/wanqingli/data-sets/msr-action3d and unpack them into
    data/msr-action3d. Files are named like a01_s01_e01_skeleton3D.txt, in any subfolders.
  pattern: a(?P<action>\d+)_s(?P<subject>\d+)_e(?P<trial>\d+)_skeleton3D
  classes: *msr-classes
  train_subjects: [1, 3, 5, 7, 9]
  test_subjects: [2, 4, 6, 8, 10]
  recordings: 567
  layout: kinect_v1
  frame_rate: 15

utd-skeleton:
  name: UTD-MHAD skeletons
  folder: utd-mhad
  instructions: >
    Download the skeleton archive from https://personal.utdallas.edu/~kehtar/UTD-MHAD.html into
    data/utd-mhad. Files are named like a1_s1_t1_skeleton.mat, in any subfolders or in a zip.
  pattern: a(?P<action>\d+)_s(?P<subject>\d+)_t(?P<trial>\d+)_skeleton
  classes: *utd-classes
  train_subjects: [1, 3, 5, 7]
  test_subjects: [2, 4, 6, 8]
  recordings: 861
  layout: kinect_v1
  frame_rate: 30

ntu60-skeleton:
  name: NTU RGB+D 60 skeletons
  folder: ntu-rgbd
  instructions: >
    Register at https://rose1.ntu.edu.sg/dataset/actionRecognition/ and put the skeleton zips, or
    their files (S001C001P001R001A001.skeleton), into data/ntu-rgbd. A CTR-GCN .npz, a pyskl .pkl
    or an ST-GCN folder will also do.
  pattern: S(?P<setup>00\d|01[0-7])C(?P<camera>\d+)P(?P<subject>\d+)R(?P<trial>\d+)A(?P<action>\d+)
  packed: ntu.?60
  classes: *ntu60-classes
  recordings: 56578  # without the 302 that the makers list as faulty
  train_subjects: *ntu60-subjects
  train_cameras: [2, 3]
  layout: kinect_v2
  phantoms: true
  spacing: 1
  frame_rate: 30

ntu120-skeleton:
  name: NTU RGB+D 120 skeletons
  folder: ntu-rgbd
  instructions: >
    Register at https://rose1.ntu.edu.sg/dataset/actionRecognition/ and put the skeleton zips, or
    their files (S001C001P001R001A001.skeleton), into data/ntu-rgbd. A CTR-GCN .npz, a pyskl .pkl
    or an ST-GCN folder will also do.
  pattern: S(?P<setup>\d+)C(?P<camera>\d+)P(?P<subject>\d+)R(?P<trial>\d+)A(?P<action>\d+)
  packed: ntu.?120
  classes: *ntu120-classes
  recordings: 113945  # without the 535 that the makers list as faulty
  train_subjects: *ntu120-subjects
  train_setups: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32]
  layout: kinect_v2
  phantoms: true
  spacing: 1
  frame_rate: 30

pku-skeleton:
  name: PKU-MMD skeletons
  folder: pku-mmd
  instructions: >
    Download one part's skeletons, labels and splits from https://github.com/ECHO960/PKU-MMD into
    data/pku-mmd (part I) or data/pku-mmd-2, as Skeleton/0002-L.txt, Label/0002-L.txt and
    Split/cross-subject.txt. Unpack the .7z of the skeletons. The labels may stay in their zip.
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
  phantoms: true
  spacing: 1
  frame_rate: 30

skeleton-folder:
  name: ""
  folder: recordings
  instructions: >
    Lay the recordings out as ROOT/train/CLASS/RECORDING and ROOT/test/CLASS/RECORDING, or list
    them in ROOT/labels.csv by path and label. A recording is an .npy of (frames, joints, 3), a
    table, or what a pose tool or motion capture writes (docs/formats.md).
  classes: []
  layout: 0  # as the files have it
  unit: 1
  up: y
  frame_rate: 30
