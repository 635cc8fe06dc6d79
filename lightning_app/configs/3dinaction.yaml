# 3DInAction, to lay over a depth config.
model:
  backbone: motion_pde.baselines.InAction
  backbone_args: {linked: true}  # a departure from the paper, whose tracks lose a moving limb
  lr: 1.0e-3
  dropout: 0.4
