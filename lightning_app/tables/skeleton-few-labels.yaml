title: UTD-MHAD skeletons, by the labelled recordings of each class
heading: labels_per_class
columns: ["1", "3", all]

runs:
  utd-nearest: -c utd-skeleton.yaml
  utd-pretrained-1: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 20 --data.labels_per_class 1
  utd-pretrained-3: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 20 --data.labels_per_class 3
  utd-pretrained-all: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 20
  utd-scratch-1: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 60 --data.labels_per_class 1
  utd-scratch-3: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 60 --data.labels_per_class 3
  utd-scratch-all: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 60
  utd-self-trained-1: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 60 --data.labels_per_class 1 --model.self_training true
  utd-self-trained-3: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 60 --data.labels_per_class 3 --model.self_training true
  utd-both-1: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 20 --data.labels_per_class 1 --model.self_training true
  utd-both-3: -c utd-skeleton.yaml -c finetune.yaml --trainer.max_epochs 20 --data.labels_per_class 3 --model.self_training true
weights:
  utd-both-1: utd-nearest
  utd-both-3: utd-nearest
  utd-pretrained-1: utd-nearest
  utd-pretrained-3: utd-nearest
  utd-pretrained-all: utd-nearest

recipes:
  default:
    seeds: [0, 1, 2]
    remark: Every row has the same steps in all. With all the labels, self-training has nothing to guess.

rows:
  pretrained: [utd-pretrained-1, utd-pretrained-3, utd-pretrained-all]
  from scratch: [utd-scratch-1, utd-scratch-3, utd-scratch-all]
  self-trained: [utd-self-trained-1, utd-self-trained-3, utd-scratch-all]
  pretrained and self-trained: [utd-both-1, utd-both-3, utd-pretrained-all]
plot: lines
