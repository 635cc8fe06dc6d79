stage: finetune
