"""One LightningModule for each stage of training."""
