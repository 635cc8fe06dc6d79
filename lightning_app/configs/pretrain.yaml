stage: pretrain
