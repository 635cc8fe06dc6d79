# The NTU RGB+D encoder of Table 6, to lay over a data config. The paper gives its strides and
# neighbours. The widths are chosen to match its 1.64M parameters, and the radii are ours.
model:
  encoder:
    centres: [256, 32, 32, 32, 8]
    radii: [0.1, 0.2, 0.4, 0.4, 0.8]
    neighbours: [32, 48, 16, 24, 32]
    widths: [[64, 64, 128], [128, 128, 128], [128], [128, 256, 256], [256, 1024, 1024]]
