# MeteorNet, to lay over a depth config.
data: {normalisation: fixed}  # the unit of its radii
model:
  backbone: motion_pde.baselines.MeteorNet
  dropout: 0.5
