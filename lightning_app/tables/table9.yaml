title: "Table 9: two encoders on MSR Action3D, with and without PDE pretraining"

runs:
  pretrain: -c pretrain.yaml
  finetune-24: -c finetune.yaml --data.as_published true
  scratch: -c finetune.yaml --data.as_published true
  small-transformer-pretrain: -c pretrain.yaml -c pst-transformer-small.yaml
  small-transformer-finetune: -c finetune.yaml -c pst-transformer-small.yaml --data.as_published true
  small-transformer: -c finetune.yaml -c pst-transformer-small.yaml --data.as_published true
weights: {finetune-24: pretrain, small-transformer-finetune: small-transformer-pretrain}

recipes:
  default:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml
    runs:  # from scratch, for the steps of pretraining and finetuning together
      scratch: --trainer.max_epochs 90
      small-transformer-pretrain: --model.backbone_args.anchors 32
      small-transformer-finetune: --model.backbone_args.anchors 32 --data.as_published false
      small-transformer: --model.backbone_args.anchors 32 --data.as_published false --trainer.max_epochs 90
      finetune-24: --trainer.check_val_every_n_epoch 1  # as in Table 2, whose run it is
    remark: Its schedule is far shorter than the authors'. The transformer has 32 anchors a frame, not 64.
  reduced:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml -c narrow.yaml
    runs:
      scratch: --trainer.max_epochs 90
      small-transformer-pretrain: --model.backbone_args.anchors 32
      small-transformer-finetune: --model.backbone_args.anchors 32 --data.as_published false
      small-transformer: --model.backbone_args.anchors 32 --data.as_published false --trainer.max_epochs 90
    remark: >
      Motion PointNet's encoder is narrow, the transformer has 32 anchors a frame, and a clip has 12
      frames, two apart, of 512 points.
  paper:
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    arguments: -c msr.yaml -c paper.yaml --model.encoder.radii [0.2,0.4,0.4]
    runs:  # for the steps of pretraining and finetuning together
      scratch: --trainer.max_epochs 113
      small-transformer: --trainer.max_epochs 113

rows:
  Motion PointNet's encoder: [scratch]
  Motion PointNet's encoder, pretrained: [finetune-24]
  PST-Transformer, small: [small-transformer]
  PST-Transformer, small, pretrained: [small-transformer-finetune]

source: Table 9 of the Motion PointNet paper
published:
  Motion PointNet's encoder: [95.76]
  Motion PointNet's encoder, pretrained: [97.52]
  PST-Transformer: [93.73]
  PST-Transformer, pretrained: [95.05]
