title: Skeletons, by nearest neighbour and by the linear probe
columns: [UTD nearest, UTD linear, UTD effective rank, MSR nearest, MSR linear]
measures: [accuracy, accuracy, effective_rank, accuracy, accuracy]

runs:
  utd-nearest: -c utd-skeleton.yaml
  utd-linear: -c utd-skeleton.yaml -c probe.yaml
  utd-untrained-nearest: -c utd-skeleton.yaml --trainer.max_epochs 0
  utd-untrained-linear: -c utd-skeleton.yaml -c probe.yaml
  utd-raw-nearest: -c utd-skeleton.yaml --trainer.max_epochs 0 --model.readout raw
  utd-raw-linear: -c utd-skeleton.yaml -c probe.yaml --model.readout raw
  msr-nearest: -c msr-skeleton.yaml
  msr-linear: -c msr-skeleton.yaml -c probe.yaml
  msr-untrained-nearest: -c msr-skeleton.yaml --trainer.max_epochs 0
  msr-untrained-linear: -c msr-skeleton.yaml -c probe.yaml
  msr-raw-nearest: -c msr-skeleton.yaml --trainer.max_epochs 0 --model.readout raw
  msr-raw-linear: -c msr-skeleton.yaml -c probe.yaml --model.readout raw
  transfer-nearest: -c msr-skeleton.yaml --trainer.max_epochs 0
  transfer-linear: -c msr-skeleton.yaml -c probe.yaml
  no-feature-nearest: -c utd-skeleton.yaml --model.feature_weight 0
  no-feature-linear: -c utd-skeleton.yaml -c probe.yaml
  no-distribution-nearest: -c utd-skeleton.yaml --model.distribution_weight 0
  no-distribution-linear: -c utd-skeleton.yaml -c probe.yaml
  no-coding-nearest: -c utd-skeleton.yaml --model.coding_weight 0
  no-coding-linear: -c utd-skeleton.yaml -c probe.yaml
  no-adapter-nearest: -c utd-skeleton.yaml --model.adapter_strength 0
  no-adapter-linear: -c utd-skeleton.yaml -c probe.yaml
  one-view-nearest: -c utd-skeleton.yaml --model.across_views false
  one-view-linear: -c utd-skeleton.yaml -c probe.yaml
  transformer-nearest: -c utd-skeleton.yaml --model.backbone null
  transformer-linear: -c utd-skeleton.yaml -c probe.yaml
weights:
  utd-linear: utd-nearest
  msr-linear: msr-nearest
  transfer-nearest: utd-nearest
  transfer-linear: utd-nearest
  no-feature-linear: no-feature-nearest
  no-distribution-linear: no-distribution-nearest
  no-coding-linear: no-coding-nearest
  no-adapter-linear: no-adapter-nearest
  one-view-linear: one-view-nearest
  transformer-linear: transformer-nearest

recipes:
  default: {seeds: [0, 1, 2]}

rows:
  pretrained: [utd-nearest, utd-linear, utd-nearest, msr-nearest, msr-linear]
  untrained encoder: [
    utd-untrained-nearest, utd-untrained-linear, utd-untrained-nearest,
    msr-untrained-nearest, msr-untrained-linear,
  ]
  raw coordinates: [utd-raw-nearest, utd-raw-linear, null, msr-raw-nearest, msr-raw-linear]
  pretrained on UTD-MHAD: [null, null, null, transfer-nearest, transfer-linear]
  without feature idempotency: [
    no-feature-nearest, no-feature-linear, no-feature-nearest, null, null,
  ]
  without distribution idempotency: [
    no-distribution-nearest, no-distribution-linear, no-distribution-nearest, null, null,
  ]
  without the coding term: [
    no-coding-nearest, no-coding-linear, no-coding-nearest, null, null,
  ]
  without the adapter: [
    no-adapter-nearest, no-adapter-linear, no-adapter-nearest, null, null,
  ]
  not across views: [one-view-nearest, one-view-linear, one-view-nearest, null, null]
  with the transformer: [transformer-nearest, transformer-linear, transformer-nearest, null, null]
