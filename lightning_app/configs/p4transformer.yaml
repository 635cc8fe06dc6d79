# P4Transformer, to lay over a depth config.
data: {normalisation: fixed}  # the unit of its radii
model:
  backbone: motion_pde.baselines.P4Transformer
  backbone_args: {scaled_time: true}  # a departure from the release, which counts frames
  optimiser: adamw
  lr: 1.0e-4
  dropout: 0
