title: "Table 1: alignment and uniformity of the features of MSR Action3D's test recordings"
columns: [alignment, temporal uniformity, spatial uniformity, logit uniformity, accuracy]
measures: [alignment, uniformity_temporal, uniformity_spatial, uniformity_logits, accuracy]

runs:
  pretrain: -c pretrain.yaml
  finetune-24: -c finetune.yaml --data.as_published true
  small-transformer: -c finetune.yaml -c pst-transformer-small.yaml --data.as_published true
  pstnet: -c finetune.yaml -c pstnet.yaml --data.as_published true
weights: {finetune-24: pretrain}

recipes:
  default:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml
    runs:
      small-transformer: --model.backbone_args.anchors 32 --data.as_published false --trainer.max_epochs 90
      finetune-24: --trainer.check_val_every_n_epoch 1  # as in Table 2, whose run it is
    remark: Its schedule is far shorter than the authors'. The transformer has 32 anchors a frame, not 64.
    skipped: [pstnet]  # it needs a GPU
  reduced:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml -c narrow.yaml
    runs:
      small-transformer: --model.backbone_args.anchors 32 --data.as_published false --trainer.max_epochs 90
    remark: >
      Motion PointNet's encoder is narrow, the transformer has 32 anchors a frame, and a clip has 12
      frames, two apart, of 512 points.
    skipped: [pstnet]
  paper:
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    arguments: -c msr.yaml -c paper.yaml --model.encoder.radii [0.2,0.4,0.4]
    runs:  # for the steps of pretraining and finetuning together
      small-transformer: --trainer.max_epochs 113

rows:
  Motion PointNet: [finetune-24, finetune-24, finetune-24, finetune-24, finetune-24]
  PST-Transformer, small: [
    small-transformer, small-transformer, small-transformer, small-transformer, small-transformer,
  ]
  PSTNet: [pstnet, pstnet, pstnet, pstnet, pstnet]

remark: >
  Ours are of the whole features. The published uniformities all lie above -1.575, which is the
  limit on a circle, and so seem to follow a projection to two dimensions. The two cannot be compared.
source: Table 1 of the Motion PointNet paper
published:
  Motion PointNet: [0.0368, -1.5305, -1.5718, -1.5642, 97.52]
  PST-Transformer: [0.3937, -1.1260, -1.0573, -1.1614, 93.73]
  PSTNet: [1.1421, -1.2254, -1.2501, -1.5494, 91.20]
