# Pretraining and then the linear probe on UTD-MHAD's skeletons, scored on subjects 5 and 7.
command: [
  motion-pde, chain, pretrain.yaml, probe.yaml, --config, utd-skeleton.yaml,
  "--data.val_subjects=[5,7]", "${args}",
]
method: grid
metric: {name: val/accuracy, goal: maximize}
parameters:
  model.mask_ratio: {values: [0, 0.1, 0.25, 0.5]}
