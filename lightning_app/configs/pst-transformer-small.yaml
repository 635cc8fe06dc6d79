# The small PST-Transformer that its authors released, to lay over a depth config.
model:
  backbone: motion_pde.baselines.PSTTransformer
  backbone_args: {width: 80, heads: 2, hidden: 160, radius: 0.3}
  dropout: 0
