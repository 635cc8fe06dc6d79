title: "Table 4: NTU RGB+D 60"
heading: protocol
columns: [cross-subject, cross-view]

runs:
  ntu-xsub-pretrain: -c pretrain.yaml
  ntu-xsub: -c finetune.yaml --data.as_published true
  ntu-xview-pretrain: -c pretrain.yaml --data.protocol xview
  ntu-xview: -c finetune.yaml --data.protocol xview --data.as_published true
weights: {ntu-xsub: ntu-xsub-pretrain, ntu-xview: ntu-xview-pretrain}

recipes:
  default: {seeds: [0], arguments: -c ntu60.yaml}
  paper: {seeds: [0], arguments: -c ntu60.yaml -c paper.yaml}  # NTU's own is not published

rows:
  Motion PointNet: [ntu-xsub, ntu-xview]

source: Table 4 of the Motion PointNet paper
published:
  Motion PointNet: [92.9, 98.0]
  Li and others (depth maps): [68.1, 83.4]
  Wang and others (depth maps): [87.1, 84.2]
  MVDI (depth maps): [84.6, 87.3]
  SkeleMotion (skeletons): [69.6, 80.1]
  DGNN (skeletons): [89.9, 96.1]
  MS-G3D (skeletons): [91.5, 96.2]
  3DV: [88.8, 96.3]
  P4Transformer: [90.2, 96.4]
  PST-Transformer: [91.0, 96.4]
  Kinet: [92.3, 96.4]
  PSTNet: [90.5, 96.5]
  PSTNet++: [91.4, 96.7]
  PointMapNet: [89.4, 96.7]
  SequentialPointNet: [90.3, 97.6]
