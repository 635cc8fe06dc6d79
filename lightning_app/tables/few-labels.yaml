title: MSR Action3D, by the labelled recordings of each class
heading: labels_per_class
columns: ["1", "3", "6", all]

runs:
  few-pretrain: -c pretrain.yaml
  few-pretrained-1: -c finetune.yaml --data.labels_per_class 1
  few-pretrained-3: -c finetune.yaml --data.labels_per_class 3
  few-pretrained-6: -c finetune.yaml --data.labels_per_class 6
  few-pretrained-all: -c finetune.yaml
  few-scratch-1: -c finetune.yaml --data.labels_per_class 1
  few-scratch-3: -c finetune.yaml --data.labels_per_class 3
  few-scratch-6: -c finetune.yaml --data.labels_per_class 6
  few-scratch-all: -c finetune.yaml
  few-self-trained-1: -c finetune.yaml --data.labels_per_class 1 --model.self_training true
  few-self-trained-3: -c finetune.yaml --data.labels_per_class 3 --model.self_training true
  few-self-trained-6: -c finetune.yaml --data.labels_per_class 6 --model.self_training true
  few-both-1: -c finetune.yaml --data.labels_per_class 1 --model.self_training true
  few-both-3: -c finetune.yaml --data.labels_per_class 3 --model.self_training true
  few-both-6: -c finetune.yaml --data.labels_per_class 6 --model.self_training true
weights:
  few-both-1: few-pretrain
  few-both-3: few-pretrain
  few-both-6: few-pretrain
  few-pretrained-1: few-pretrain
  few-pretrained-3: few-pretrain
  few-pretrained-6: few-pretrain
  few-pretrained-all: few-pretrain

recipes:
  default:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml -c narrow.yaml
    runs: &steps
      few-pretrained-1: --trainer.max_epochs 20
      few-pretrained-3: --trainer.max_epochs 20
      few-pretrained-6: --trainer.max_epochs 20
      few-pretrained-all: --trainer.max_epochs 20
      few-scratch-1: --trainer.max_epochs 70
      few-scratch-3: --trainer.max_epochs 70
      few-scratch-6: --trainer.max_epochs 70
      few-scratch-all: --trainer.max_epochs 70
      few-self-trained-1: --trainer.max_epochs 70
      few-self-trained-3: --trainer.max_epochs 70
      few-self-trained-6: --trainer.max_epochs 70
      few-both-1: --trainer.max_epochs 20
      few-both-3: --trainer.max_epochs 20
      few-both-6: --trainer.max_epochs 20
    remark: >
      The encoder is narrow, and a clip has 12 frames, two apart, of 512 points. Training from
      scratch has the steps of pretraining and finetuning together.
  full:
    seeds: [0, 1, 2]
    arguments: -c msr.yaml
    runs: *steps
    remark: Training from scratch has the steps of pretraining and finetuning together.

rows:
  pretrained: [few-pretrained-1, few-pretrained-3, few-pretrained-6, few-pretrained-all]
  from scratch: [few-scratch-1, few-scratch-3, few-scratch-6, few-scratch-all]
  self-trained: [few-self-trained-1, few-self-trained-3, few-self-trained-6, few-scratch-all]
  pretrained and self-trained: [few-both-1, few-both-3, few-both-6, few-pretrained-all]
plot: lines
