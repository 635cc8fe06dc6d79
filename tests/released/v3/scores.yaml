
title: Scores
runs:
  small: >-
    -c utd-skeleton.yaml -c finetune.yaml --data.root=skeletons --data.frames=8
    --model.backbone_args.width=8 --data.batch_size=4 --trainer.max_epochs=3 --data.cache_dir=cache
rows: {Small: [small]}
