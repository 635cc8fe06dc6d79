# PointNet++ on each frame, to lay over a depth config.
model:
  backbone: motion_pde.baselines.PointNet2
  dropout: 0.4
