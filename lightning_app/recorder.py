"""The callback that every training run has: a row of metrics and a checkpoint each epoch."""

import logging
import time
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from datamodules.errors import InputError
from lightning_app import checkpoints
from lightning_app.run_folder import RunFolder

SHOWN = ("train/loss", "train/accuracy", "train/pde", "train/effective_rank", "val/accuracy")
GUARD_EVERY = 50  # steps, and at the end of each epoch

log = logging.getLogger(__name__)


class Recorder(Callback):
    """Writes `metrics.csv` and `last.ckpt`, and stops the run before either is spoiled by NaN.

    The rows travel in the checkpoint, so a resumed run neither repeats nor loses one.

    Args:
        facts: What each checkpoint says about itself.
        started: When the run's work began, by `time.monotonic`.
    """

    def __init__(self, folder: RunFolder, facts: dict[str, Any], started: float) -> None:
        self.folder, self.facts, self.started = folder, facts, started
        self.rows: list[dict[str, float]] = []
        self.validation: dict[str, float] = {}
        self.loss_total = torch.zeros(())

    @property
    def seconds(self) -> float:
        """Time spent on the run, earlier sittings included."""
        return round(time.monotonic() - self.started, 1)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.loss_total = self.loss_total + outputs["loss"].detach()  # stays on the device
        if trainer.global_step % GUARD_EVERY == 0:
            self._require_finite(trainer, self.loss_total)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.validation = _metrics(trainer, "val/")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._require_finite(trainer, self.loss_total, *pl_module.state_dict().values())
        row = {"epoch": trainer.current_epoch, "step": trainer.global_step, "seconds": self.seconds}
        row |= {"lr": trainer.optimizers[0].param_groups[0]["lr"]}
        row |= _metrics(trainer, "train/") | self.validation
        self.rows.append(row)
        self.validation = {}
        trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)
        self.folder.write_metrics(self.rows)
        shown = "  ".join(f"{name} {row[name]:.3f}" for name in SHOWN if name in row)
        total = f"/{trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
        log.info("epoch %d%s  %s  %.0f s", trainer.current_epoch + 1, total, shown, self.seconds)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint[checkpoints.KEY] = {
            "format": checkpoints.FORMAT,
            **self.facts,
            "metrics": self.rows,
        }

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self.rows = checkpoint[checkpoints.KEY]["metrics"]
        self.started -= self.rows[-1]["seconds"] if self.rows else 0

    def _require_finite(self, trainer: Trainer, *tensors: torch.Tensor) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors):
            kept = "No checkpoint had been written yet."
            if self.rows:
                kept = (
                    f"{self.folder.checkpoint} holds step {self.rows[-1]['step']}, the last good."
                )
            raise InputError(
                f"the loss or the weights were not finite by step {trainer.global_step}. "
                f"{kept} Try a lower --model.lr"
            )


def _metrics(trainer: Trainer, prefix: str) -> dict[str, float]:
    return {k: float(v) for k, v in trainer.callback_metrics.items() if k.startswith(prefix)}
