title: "Table 10: parts of the PDE solver, in pretraining on MSR Action3D"

runs:
  pretrain: -c pretrain.yaml
  finetune-24: &finetune -c finetune.yaml --data.as_published true
  no-self-attention-pretrain: -c pretrain.yaml --model.self_attention false
  no-self-attention: *finetune
  no-spectral-pretrain: -c pretrain.yaml --model.spectral false
  no-spectral: *finetune
  no-cross-attention-pretrain: -c pretrain.yaml --model.cross_attention false
  no-cross-attention: *finetune
  l2-pretrain: -c pretrain.yaml --model.matching l2
  l2: *finetune
  cosine-pretrain: -c pretrain.yaml --model.matching cosine
  cosine: *finetune
  temporal-pretrain: -c pretrain.yaml --model.target temporal
  temporal: *finetune
weights:
  finetune-24: pretrain
  no-self-attention: no-self-attention-pretrain
  no-spectral: no-spectral-pretrain
  no-cross-attention: no-cross-attention-pretrain
  l2: l2-pretrain
  cosine: cosine-pretrain
  temporal: temporal-pretrain

recipes:
  default:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml
    remark: Its schedule is far shorter than the authors'.
    runs:
      finetune-24: --trainer.check_val_every_n_epoch 1  # as in Table 2, whose run it is
  reduced:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml -c narrow.yaml
    remark: The encoder is narrow, and a clip has 12 frames, two apart, of 512 points.
  paper:
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    arguments: -c msr.yaml -c paper.yaml --model.encoder.radii [0.2,0.4,0.4]

rows:
  the whole solver: [finetune-24]
  without self-attention: [no-self-attention]
  without the spectral layer: [no-spectral]
  without cross-attention: [no-cross-attention]
  L2 distance: [l2]
  cosine similarity: [cosine]
  time from space: [temporal]

source: four rows of Table 10 of the Motion PointNet paper, which gives differences from the first
published:
  the whole solver: [97.52]
  L2 distance: [96.89]
  cosine similarity: [97.09]
  time from space: [96.84]
