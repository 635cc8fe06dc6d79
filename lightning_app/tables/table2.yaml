title: "Table 2: MSR Action3D, by the frames in a clip"
heading: frames
columns: ["4", "8", "12", "16", "24"]

runs:
  scratch-4: -c finetune.yaml --data.as_published true --data.frames 4
  scratch-8: -c finetune.yaml --data.as_published true --data.frames 8
  scratch-12: -c finetune.yaml --data.as_published true --data.frames 12
  scratch-16: -c finetune.yaml --data.as_published true --data.frames 16
  scratch-24: -c finetune.yaml --data.as_published true
  pretrain: -c pretrain.yaml
  finetune-24: -c finetune.yaml --data.as_published true
  finetune-16: -c finetune.yaml --data.as_published true --data.frames 16
  finetune-12: -c finetune.yaml --data.as_published true --data.frames 12
  finetune-8: -c finetune.yaml --data.as_published true --data.frames 8
  finetune-4: -c finetune.yaml --data.as_published true --data.frames 4
  best-24: --data.frames 24
  best-16: --data.frames 16
  best-12: --data.frames 12
  best-8: --data.frames 8
  best-4: --data.frames 4
weights:
  finetune-24: pretrain
  finetune-16: pretrain
  finetune-12: pretrain
  finetune-8: pretrain
  finetune-4: pretrain

recipes:
  default:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml
    runs:  # the authors apparently give the best of a scoring after every epoch
      scratch-24: --trainer.check_val_every_n_epoch 1
      finetune-24: --trainer.check_val_every_n_epoch 1
    remark: Its schedule is far shorter than the authors'. Only at 24 frames is every epoch scored.
  paper:
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    arguments: -c msr.yaml -c paper.yaml --model.encoder.radii [0.2,0.4,0.4]
    rows:
      Motion PointNet: [finetune-4, finetune-8, finetune-12, finetune-16, finetune-24]
  best:
    seeds: [0, 1, 2, 3, 4]
    arguments: -c msr-best.yaml
    remark: Its clips take every second frame, and its settings were chosen at 16 frames.
    rows:
      Motion PointNet, best recipe: [best-4, best-8, best-12, best-16, best-24]

rows:
  Motion PointNet: [finetune-4, finetune-8, finetune-12, finetune-16, finetune-24]
  Motion PointNet, from scratch: [scratch-4, scratch-8, scratch-12, scratch-16, scratch-24]

remark: SequentialPointNet's release trains on the odd subjects, and not on the first five.
source: Table 2 of the Motion PointNet paper
published:
  Motion PointNet: [79.46, 85.88, 90.57, 93.33, 97.52]
  MeteorNet: [78.11, 81.14, 86.53, 88.21, 88.50]
  P4Transformer: [80.13, 83.17, 87.54, 89.56, 90.94]
  PSTNet: [81.14, 83.50, 87.88, 89.90, 91.20]
  SequentialPointNet: [77.66, 86.45, 88.64, 89.56, 91.94]
  PointMapNet: [79.04, 84.93, 87.13, 89.71, 91.91]
  PSTNet++: [81.53, 83.50, 88.15, 90.24, 92.68]
  Kinet: [79.80, 83.84, 88.53, 91.92, 93.27]
  3DInAction: [80.47, 86.20, 88.22, 90.57, 92.23]
  PST-Transformer: [81.14, 83.97, 88.15, 91.98, 93.73]
