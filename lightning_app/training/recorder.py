"""The callback that every training run has: it writes the metrics and the checkpoints."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.utilities import move_data_to_device

from datamodules.errors import explain
from lightning_app.processes import team
from lightning_app.processes.signals import Signals, Stopped
from lightning_app.storage import checkpoints
from lightning_app.storage.run_folder import RunFolder
from lightning_app.training.tracking import Tracker

SHOWN = ("train/loss", "train/accuracy", "train/pde", "train/effective_rank", "val/accuracy")
GRACE = 20  # seconds that a signal waits for validation to end, which is when the run can save

log = logging.getLogger(__name__)


@dataclass
class Sitting:
    """One start of a run: what may stop it, and the `seconds_between` checkpoints in an epoch."""

    signals: Signals
    seconds_between: float
    tracker: Tracker


class Recorder(Callback):
    """Writes `metrics.csv` and `last.ckpt`, and stops the run before either is spoiled by NaN.

    The rows travel in the checkpoint, so a resumed run neither repeats nor loses one.

    Args:
        facts: What each checkpoint says about itself.
        started: When the run's work began, by `time.monotonic`.
    """

    def __init__(
        self, folder: RunFolder, facts: dict[str, Any], started: float, sitting: Sitting
    ) -> None:
        self.folder, self.facts, self.started = folder, facts, started
        self.signals, self.seconds_between = sitting.signals, sitting.seconds_between
        self.tracker = sitting.tracker
        self.rows: list[dict[str, float]] = []
        self.validation: dict[str, float] = {}
        self.saved_step: int | None = None
        self.saved_at, self.steps = started, 0.0

    @property
    def seconds(self) -> float:
        """Time spent on the run, earlier sittings included."""
        return round(time.monotonic() - self.started, 1)

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        task.tally.sums = move_data_to_device(task.tally.sums, task.device)
        self.steps, self.saved_at = trainer.estimated_stepping_batches, time.monotonic()
        self.signals.deferring = True

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        self.signals.deferring = False
        self._stop_on(*team.highest(self.signals.number))

    def on_train_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not self._can_resume_after(trainer, batch_idx + 1):
            return
        due = time.monotonic() - self.saved_at >= self.seconds_between
        number, save = team.highest(self.signals.number, int(due))
        if number or save:
            self._require_finite(trainer, task)
            self.save(trainer)
        self._stop_on(number)

    def on_validation_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self.signals.deferring:
            self._stop_on(*team.highest(self.signals.number * (self.signals.waited > GRACE)))

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        metrics, scored = trainer.callback_metrics.items(), ("val/", "as_published/")
        self.validation = {name: float(value) for name, value in metrics if name.startswith(scored)}

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        self._require_finite(trainer, task)
        training = task.close_epoch()
        task.log_dict(training)  # for whichever --trainer.logger there is
        row = {"epoch": trainer.current_epoch, "step": trainer.global_step, "seconds": self.seconds}
        row |= {"lr": trainer.optimizers[0].param_groups[0]["lr"]} | training | self.validation
        self.rows.append(row)
        self.validation = {}
        self.save(trainer)
        team.on_first(lambda: self.folder.write_metrics(self.rows))
        self.tracker.log(row)
        shown = "  ".join(f"{name} {row[name]:.3f}" for name in SHOWN if name in row)
        total = f"/{trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
        log.info("epoch %d%s  %s  %.0f s", trainer.current_epoch + 1, total, shown, self.seconds)
        self._stop_on(*team.highest(self.signals.number))

    def save(self, trainer: Trainer) -> None:
        team.on_first(self.folder.confirm_lock)
        try:
            checkpoints.write_checkpoint(trainer, self.folder.checkpoint)
        except (OSError, team.SharedError) as error:
            raise team.SharedError(f"{explain(error)}. {self._kept()}") from error
        self.saved_step, self.saved_at = trainer.global_step, time.monotonic()

    def on_save_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        if not task.tally.sums:
            _close_epoch(checkpoint["loops"]["fit_loop"])
        checkpoint[checkpoints.KEY] = {
            "format": checkpoints.FORMAT,
            **self.facts,
            "metrics": self.rows,
            "seconds": self.seconds,
            "open_epoch": {"sums": task.tally.sums, "validation": self.validation},
        }

    def on_load_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        own, self.saved_step = checkpoint[checkpoints.KEY], checkpoint["global_step"]
        self.rows, self.started = own["metrics"], self.started - own["seconds"]
        task.tally.sums = own["open_epoch"]["sums"]
        self.validation = own["open_epoch"]["validation"]

    def _can_resume_after(self, trainer: Trainer, batches: int) -> bool:
        """Not amid a step, nor where Lightning would skip what follows: validation or the end."""
        accumulating = batches % trainer.accumulate_grad_batches
        validating = trainer.enable_validation and batches % (trainer.val_check_batch or 1) == 0
        last = batches >= trainer.num_training_batches or trainer.global_step >= self.steps
        return not (accumulating or validating or last)

    def _stop_on(self, number: int) -> None:
        if number:
            log.info("%s", self._kept())
            raise Stopped(number)

    def _require_finite(self, trainer: Trainer, task: Any) -> None:
        """This waits for the device, and so is done only before saving."""
        tensors = [task.tally.sums["loss"][0], *task.state_dict().values()]
        if any(team.highest(int(not all(tensor.isfinite().all() for tensor in tensors)))):
            raise team.SharedError(
                f"the loss or the weights were not finite by step {trainer.global_step}. "
                f"{self._kept()} Try a lower --model.lr"
            )

    def _kept(self) -> str:
        if self.saved_step is None:
            return "No checkpoint had been written yet."
        return f"{self.folder.checkpoint} holds step {self.saved_step}."


def _close_epoch(loop: dict[str, Any]) -> None:
    """Mark the epoch as over in Lightning's counters, which it does only after the hook that saves.

    Under max_steps or limit_train_batches, it would otherwise resume within that epoch.
    """
    for epochs in loop["epoch_progress"].values():
        epochs["completed"] = epochs["processed"]
    batches = loop["epoch_loop.batch_progress"]
    batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)
