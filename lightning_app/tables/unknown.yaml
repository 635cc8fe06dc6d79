title: Actions that were never taught, with every fourth class withheld from training
heading: measure
columns: [unknown caught, known lost, accuracy, calibration error]
measures: [withheld_no_label_share, no_label_share, accuracy, calibration_error]

runs:
  unknown-depth: -c utd.yaml -c narrow.yaml -c finetune.yaml --data.withhold_every 4
  unknown-skeletons: -c utd-skeleton.yaml -c finetune.yaml --data.withhold_every 4
  unknown-hands: >
    -c skeleton-folder.yaml -c finetune.yaml --data.withhold_every 4
    --data.dataset.folder shrec17/skeleton.zip
    --data.dataset.test_subjects [2,4,6,8,10,12,14,16,18,20,22,24,26,28]

recipes:
  default:
    seeds: [0, 1, 2, 3]
    remark: Each of four seeds withholds another quarter of the classes. The depth encoder is narrow.

rows:
  UTD-MHAD depth: [unknown-depth, unknown-depth, unknown-depth, unknown-depth]
  UTD-MHAD skeletons: [unknown-skeletons, unknown-skeletons, unknown-skeletons, unknown-skeletons]
  SHREC'17 hands: [unknown-hands, unknown-hands, unknown-hands, unknown-hands]
remark: >
  Unknown caught is the percentage of the withheld classes' recordings that get no label, and known
  lost that of the other classes'. The accuracy and the calibration error are of the known classes.
