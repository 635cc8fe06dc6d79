# A narrow point encoder on small clips, to lay over a depth config. It is for quick trials on a CPU.
data: {frames: 12, frame_stride: 2, points: 512, clips_per_recording: 2}

model:
  encoder:
    neighbours: [32, 16, 8]
    widths: [[64], [64, 128], [128, 256]]
