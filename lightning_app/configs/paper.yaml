# The authors' protocol for MSR Action3D on their two GPUs, to lay over a depth config.
data:
  windows: all
  balance: false
  normalisation: clip
  augmentation: {speed: 0, yaw: 0, scale: 0.1, shear: 0, shift: 0}

model: {optimiser: sgd, weight_decay: 5.0e-4}
trainer: {check_val_every_n_epoch: 1}

stages:
  pretrain:
    data: {batch_size: 400}
    model: {pde_loss: paper, lr: 4.0e-4, warmup: 0.025}
    trainer: {max_epochs: 200}
  finetune: &with_labels
    data: {batch_size: 128}
    model: {vote: probability, lr: 0.02, warmup: 0.1}
    trainer: {max_epochs: 50}
  probe: *with_labels
  detect:
    data: {batch_size: 128}
    model: {lr: 0.02, warmup: 0.1}
    trainer: {max_epochs: 50}
  end_to_end:  # not published. It has the steps of pretraining and finetuning together
    data: {batch_size: 128}
    model: {pde_loss: paper, vote: probability, lr: 0.02, warmup: 0.1}
    trainer: {max_epochs: 113}
