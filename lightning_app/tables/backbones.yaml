title: Nine backbones on MSR Action3D, with the same clips, vote and seeds
columns: [accuracy, on its training clips, parameters (M), multiply-adds (G), training and scoring (s)]
measures: [accuracy, training_accuracy, parameters, multiply_adds, seconds]
plot: scatter

runs:
  motion-pointnet: -c finetune.yaml
  pointnet2: -c finetune.yaml -c pointnet2.yaml
  meteornet: -c finetune.yaml -c meteornet.yaml
  pstnet: -c finetune.yaml -c pstnet.yaml
  pstnet2: -c finetune.yaml -c pstnet2.yaml
  p4transformer: -c finetune.yaml -c p4transformer.yaml
  pst-transformer: -c finetune.yaml -c pst-transformer.yaml
  sequential-pointnet: -c finetune.yaml -c sequential-pointnet.yaml
  in-action: -c finetune.yaml -c 3dinaction.yaml

recipes:
  default:
    seeds: [0, 1, 2]
    until_fitted: 0.95
    arguments: >
      -c msr.yaml --data.frames 12 --data.frame_stride 2 --data.points 256
      --data.clips_per_recording 2 --trainer.max_epochs 150
    runs:
      motion-pointnet: >
        --model.encoder.neighbours [32,16,8] --model.encoder.widths [[64],[64,128],[128,256]]
        --model.lr=2e-3
      pointnet2: >
        --model.backbone_args.narrowing=4 --model.backbone_args.centres=[64,16] --model.lr=6e-3
      meteornet: >
        --model.backbone_args.narrowing=2 --model.backbone_args.centres=[256,128,32] --model.lr=6e-3
      pstnet: >
        --model.backbone_args.narrowing=8 --model.lr=6e-3
      pstnet2: >
        --model.backbone_args.narrowing=8 --model.lr=2e-3
      p4transformer: >
        --model.backbone_args.width=64 --model.backbone_args.depth=2 --model.backbone_args.heads=2
        --model.backbone_args.hidden=128 --model.backbone_args.anchors=32 --model.lr=6e-4
      pst-transformer: >
        --model.backbone_args.width=64 --model.backbone_args.depth=2 --model.backbone_args.heads=2
        --model.backbone_args.hidden=128 --model.backbone_args.anchors=32 --model.lr=2e-3
      sequential-pointnet: >
        --model.backbone_args.narrowing=4 --model.backbone_args.centres=[64,16]
        --model.backbone_args.neighbours=[16,8] --model.lr=6e-3
      in-action: >
        --model.backbone_args.narrowing=4 --model.backbone_args.tracks=[64,16]
        --model.backbone_args.neighbours=8 --model.backbone_args.kernel=7 --model.lr=2e-3
    remark: >
      Every backbone is narrowed, most sample fewer centres, and a clip has 12 frames, two apart, of
      256 points. Each learning rate was chosen on validation subjects, in shorter runs.
  full:
    seeds: [0, 1, 2]
    until_fitted: 0.95
    arguments: -c msr.yaml --trainer.max_epochs 150
    remark: The learning rates are those of the overlays, and are untuned.

rows:
  Motion PointNet: [
    motion-pointnet, motion-pointnet, motion-pointnet,
    motion-pointnet, motion-pointnet,
  ]
  PointNet++: [pointnet2, pointnet2, pointnet2, pointnet2, pointnet2]
  MeteorNet: [meteornet, meteornet, meteornet, meteornet, meteornet]
  PSTNet: [pstnet, pstnet, pstnet, pstnet, pstnet]
  PSTNet++: [pstnet2, pstnet2, pstnet2, pstnet2, pstnet2]
  P4Transformer: [p4transformer, p4transformer, p4transformer, p4transformer, p4transformer]
  PST-Transformer: [
    pst-transformer, pst-transformer, pst-transformer,
    pst-transformer, pst-transformer,
  ]
  SequentialPointNet: [
    sequential-pointnet, sequential-pointnet, sequential-pointnet,
    sequential-pointnet, sequential-pointnet,
  ]
  3DInAction: [in-action, in-action, in-action, in-action, in-action]

remark: P4Transformer scales its time, and 3DInAction links its tracks one to one. Their releases do not.
