title: "Table 8: ways to train, on MSR Action3D"

runs:
  pretrain: -c pretrain.yaml
  finetune-24: -c finetune.yaml --data.as_published true
  end-to-end: --data.as_published true
  probe: -c probe.yaml --data.as_published true
  untrained-probe: -c probe.yaml --data.as_published true
weights: {finetune-24: pretrain, probe: pretrain}

recipes:
  default:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml
    remark: Its schedule is far shorter than the authors'.
    runs:
      finetune-24: --trainer.check_val_every_n_epoch 9
      end-to-end: --trainer.check_val_every_n_epoch 15 --trainer.max_epochs 75
      probe: --trainer.check_val_every_n_epoch 8
      untrained-probe: --trainer.check_val_every_n_epoch 8
  paper:
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    arguments: -c msr.yaml -c paper.yaml

rows:
  pretrain, then finetune: [finetune-24]
  end to end, for the same steps: [end-to-end]
  linear probe: [probe]
  linear probe of an untrained encoder: [untrained-probe]

source: Table 8 of the Motion PointNet paper, which gives differences from its first row
published:
  pretrain, then finetune: [97.52]
  end to end, for the same steps: [96.88]
  linear probe: [96.11]
