title: "Table 8: ways to train, on MSR Action3D"

runs:
  pretrain: -c pretrain.yaml
  finetune-24: -c finetune.yaml --data.as_published true
  end-to-end: --data.as_published true
  probe: -c probe.yaml --data.as_published true
  untrained-probe: -c probe.yaml --data.as_published true
  paper-loss-pretrain: -c pretrain.yaml --model.pde_loss paper
  paper-loss-probe: -c probe.yaml --data.as_published true
  no-solver-pretrain: >
    -c pretrain.yaml --model.self_attention false --model.spectral false --model.cross_attention false
  no-solver-probe: -c probe.yaml --data.as_published true
weights:
  finetune-24: pretrain
  probe: pretrain
  paper-loss-probe: paper-loss-pretrain
  no-solver-probe: no-solver-pretrain

recipes:
  default:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml
    remark: Its schedule is far shorter than the authors'.
    runs:
      end-to-end: --trainer.max_epochs 90
      finetune-24: --trainer.check_val_every_n_epoch 1  # as in Table 2, whose run it is
  reduced:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml -c narrow.yaml
    runs:
      end-to-end: --trainer.max_epochs 90
    remark: The encoder is narrow, and a clip has 12 frames, two apart, of 512 points.
  paper:
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    arguments: -c msr.yaml -c paper.yaml --model.encoder.radii [0.2,0.4,0.4]
    skipped: [paper-loss-probe, no-solver-probe]

rows:
  pretrain, then finetune: [finetune-24]
  end to end, for the same steps: [end-to-end]
  linear probe: [probe]
  linear probe of an untrained encoder: [untrained-probe]
  linear probe, after the paper's loss: [paper-loss-probe]
  linear probe, after our loss without the solver: [no-solver-probe]

source: Table 8 of the Motion PointNet paper, which gives differences from its first row
published:
  pretrain, then finetune: [97.52]
  end to end, for the same steps: [96.88]
  linear probe: [96.11]
