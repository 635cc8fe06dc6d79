title: "Table 7: UTD-MHAD"

runs:
  utd-pretrain: -c pretrain.yaml
  utd: -c finetune.yaml --data.as_published true
weights: {utd: utd-pretrain}

recipes:
  default:
    seeds: [0, 1, 2]
    arguments: -c utd.yaml
    remark: Its schedule is far shorter than the authors', and its encoder has three layers, not five.
  reduced:
    seeds: [0, 1, 2]
    arguments: -c utd.yaml -c narrow.yaml --data.frame_stride 4
    remark: The encoder is narrow, and a clip has 12 frames, four apart, of 512 points.
  paper:
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    arguments: -c utd.yaml -c five-layer.yaml -c paper.yaml

rows:
  Motion PointNet: [utd]

source: Table 7 of the Motion PointNet paper
published:
  Motion PointNet: [92.79]
  SequentialPointNet: [92.31]
  PointMapNet: [91.61]
