"""The one checkpoint that a run continues from, bit for bit."""

import time
from collections.abc import Callable
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from datamodules.errors import explain
from datamodules.files import write_whole
from lightning_app.callbacks.ranks import on_any_rank, on_rank_zero
from lightning_app.errors import AllRanksError


class LastCheckpoint(Checkpoint):
    """Saves to `path` after each epoch, and within one `every_seconds`.

    It stops the run rather than save weights that are not finite. Unlike `ModelCheckpoint`, it
    saves only at points from which Lightning continues with the very next batch: before a batch,
    and at the end of an epoch unless `max_steps` is set.
    """

    def __init__(self, path: str | PathLike[str], every_seconds: float = 300) -> None:
        self.path, self.every_seconds = Path(path), every_seconds
        self.before_saving: Callable[[], None] = lambda: None  # on the first rank
        self._saved_step: int | None = None
        self._due_at, self._stopped = 0.0, False
        self._others: list[ModelCheckpoint] = []

    @property
    def best_model_path(self) -> str:
        """The best checkpoint of a `ModelCheckpoint`, if there is one, or else the last one.

        Lightning asks only the first checkpoint callback, which may be this one.
        """
        return self._others[0].best_model_path if self._others else str(self.path)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._others = [c for c in trainer.checkpoint_callbacks if isinstance(c, ModelCheckpoint)]
        exists = self.path.exists()
        if stage == "fit" and on_any_rank(trainer, exists) == on_any_rank(trainer, not exists):
            raise AllRanksError(f"not all nodes find {self.path}")

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop |= self._stopped  # Lightning forgets that a run has stopped early

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._due_at = time.monotonic() + self.every_seconds

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        amid_step = batch_idx % trainer.accumulate_grad_batches
        if not amid_step and on_any_rank(trainer, time.monotonic() >= self._due_at):
            self.save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._due_at = 0
        if trainer.max_steps == -1:
            self.save(trainer, again=True)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.save(trainer, again=not self._due_at)

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, content: Any
    ) -> None:
        self._saved_step, self._stopped = content["global_step"], content.get("should_stop", False)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, content: Any
    ) -> None:
        content["should_stop"] = trainer.should_stop

    def save(self, trainer: Trainer, again: bool = False) -> None:
        """Save a checkpoint. A step that has been saved is saved only if asked for `again`."""
        if trainer.global_step == self._saved_step and not again:
            return
        self._require_finite(trainer)
        on_rank_zero(trainer, self.before_saving)
        failure = None
        try:
            trainer.save_checkpoint(self.path, weights_only=False)
        except OSError as error:
            failure = explain(error)
            trainer.strategy.barrier()  # where the other ranks wait for the save to end
        if failure := trainer.strategy.broadcast(failure):
            raise AllRanksError(f"{failure}. {self.kept}")
        self._saved_step, self._due_at = trainer.global_step, time.monotonic() + self.every_seconds

    @property
    def kept(self) -> str:
        """A sentence that says which step the run would continue from."""
        if self._saved_step is None:
            return "No checkpoint had been written yet."
        return f"{self.path} holds step {self._saved_step}."

    def _require_finite(self, trainer: Trainer) -> None:
        """Refuse a loss or weights that are not finite. This waits for the device."""
        losses = [
            v for name, v in trainer.callback_metrics.items() if name.startswith("train/loss")
        ]
        tensors = [*losses, *trainer.lightning_module.state_dict().values()]
        if on_any_rank(trainer, not all(tensor.isfinite().all() for tensor in tensors)):
            raise AllRanksError(
                f"the loss or the weights were not finite by step {trainer.global_step}. "
                f"{self.kept} Try a lower --model.lr"
            )


class AtomicCheckpointIO(TorchCheckpointIO):
    """Replaces a checkpoint in one step. Lightning's own save may copy across file systems."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path, storage_options)
        buffer = BytesIO()
        torch.save(checkpoint, buffer)  # given a file, it garbles the error of a full disk
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_whole(Path(path), buffer.getbuffer())
