title: Depth and skeletons together
columns: [UTD-MHAD, MSR Action3D]

runs:
  utd-narrow: -c utd.yaml -c narrow.yaml -c finetune.yaml --data.frame_stride 4
  utd-joints: -c utd-skeleton.yaml -c finetune.yaml
  msr-narrow: -c msr.yaml -c narrow.yaml -c finetune.yaml
  msr-joints: >-
    -c msr-skeleton.yaml -c finetune.yaml
    --data.dataset.train_subjects [1,2,3,4,5] --data.dataset.test_subjects [6,7,8,9,10]
combined:
  utd-both: [utd-narrow, utd-joints]
  msr-both: [msr-narrow, msr-joints]

recipes:
  default:
    seeds: [0, 1, 2]
    remark: >
      Every run trains from scratch. For depth, the encoder is narrow, and a clip has 12 frames of
      512 points.

rows:
  depth: [utd-narrow, msr-narrow]
  skeletons: [utd-joints, msr-joints]
  combined: [utd-both, msr-both]

remark: >
  MSR Action3D's skeletons have the split of its depth, with subjects 1 to 5 for training. The
  combined vote is the geometric mean of the two runs' probabilities, on the recordings of both.
