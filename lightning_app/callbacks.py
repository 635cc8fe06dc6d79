"""What makes a run resumable, as optional callbacks on Lightning's public hooks."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import distributed

from datamodules.errors import InputError, explain
from datamodules.files import write_whole
from lightning_app.errors import AllRanksError, one_line
from lightning_app.records import read_metrics, write_records
from lightning_app.signals import Signals, Stopped, listening
from lightning_app.terminal import duration_in_words

__all__ = ["LastCheckpoint", "MetricsFile", "StopOnSignal"]

PACE_EPOCHS = 20
SHOWN = ("train/loss", "train/accuracy", "train/pde", "train/effective_rank", "val/accuracy")

GRACE_SECONDS = 20  # that a signal waits for validation to end, which is when the run can save

log = logging.getLogger(__name__)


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
        # Calibrating takes a while, and a run that is killed meanwhile must keep its last steps.
        self.save(trainer, again=not self._due_at)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":  # a classifier has calibrated itself since `on_fit_end`
            self.save(trainer, again=True)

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


class MetricsFile(Callback):
    """Writes a CSV file with a row an epoch. Scores made after training join the last row.

    The rows travel in checkpoints, so a resumed run neither repeats nor loses one, as it would with
    `CSVLogger`.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path, self.started = Path(path), time.monotonic()
        self.rows: list[dict[str, float]] = []
        self.validation: dict[str, float] = {}  # the latest of this epoch

    @property
    def seconds(self) -> float:
        """Time spent on the run, before any interruption too."""
        return round(time.monotonic() - self.started, 1)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        scores = _logged(trainer, "val/", "as_published/", "test/")
        if trainer.state.fn != "fit":
            if not self.rows and self.path.exists():  # another Trainer has done the training
                self.rows = read_metrics(self.path)
            if not self.rows:
                self.rows.append({"epoch": 0, "step": 0})
            self.rows[-1] = self.rows[-1] | scores
            self._write(trainer)
        elif not trainer.sanity_checking:
            self.validation = scores

    on_test_end = on_validation_end

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        row = {"epoch": trainer.current_epoch, "step": trainer.global_step, "seconds": self.seconds}
        row |= {"lr": trainer.optimizers[0].param_groups[0]["lr"]}
        row |= _logged(trainer, "train/") | self.validation
        self.rows.append(row)
        self.validation = {}
        self._write(trainer)
        shown = "  ".join(f"{name} {row[name]:.3f}" for name in SHOWN if name in row)
        total = f"/{trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
        progress = f"{self.seconds:.0f} s{self._time_left(trainer)}"
        log.info("epoch %d%s  %s  %s", trainer.current_epoch + 1, total, shown, progress)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "validation": self.validation, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows, self.validation = state_dict["rows"], state_dict["validation"]
        self.started -= state_dict["seconds"]

    def _time_left(self, trainer: Trainer) -> str:
        """Return words such as `, 12 min left`, at the pace of the latest epochs."""
        # The first epoch also builds the cache and compiles the kernels, so it sets no pace.
        first, last = self.rows[-PACE_EPOCHS:][0], self.rows[-1]
        steps_left = trainer.estimated_stepping_batches - last["step"]
        if last["step"] == first["step"] or not 0 < steps_left < math.inf:
            return ""
        pace = (last["seconds"] - first["seconds"]) / (last["step"] - first["step"])
        return f", {duration_in_words(pace * steps_left)} left"

    def _write(self, trainer: Trainer) -> None:
        def write() -> None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_records(self.path, self.rows)

        on_rank_zero(trainer, write)


def _logged(trainer: Trainer, *prefixes: str) -> dict[str, float]:
    """Return the latest values of the epoch's metrics whose names begin with the `prefixes`."""
    return {
        name: float(value)
        for name, value in trainer.callback_metrics.items()
        if name.startswith(prefixes) and name != "train/loss_step"
    }


class StopOnSignal(Callback):
    """On SIGINT, SIGTERM or SIGUSR1, has `LastCheckpoint` save and exits with 128 plus its number.

    Its handlers take the place of Lightning's, which save nothing and exit with 0.
    """

    def __init__(self, signals: Signals | None = None) -> None:
        self.signals, self._handlers = signals or Signals(), ExitStack()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._handlers.enter_context(listening(self.signals))

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: Any) -> None:
        self.signals.deferring = False
        self._handlers.close()

    on_exception = teardown  # type: ignore[assignment]

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.signals.install()  # Lightning has put in its own since `setup`

    on_test_start = on_predict_start = on_validation_start

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.signals.deferring = True
        self.signals.install()

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if not batch_idx % trainer.accumulate_grad_batches:
            self._stop_on(self.signals.number, trainer, save=True)

    def on_validation_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self.signals.deferring:
            is_overdue = self.signals.waited > GRACE_SECONDS
            self._stop_on(self.signals.number if is_overdue else 0, trainer, save=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_on(self.signals.number, trainer, save=True)
        self.signals.deferring = False

    def _stop_on(self, number: int, trainer: Trainer, save: bool) -> None:
        """Stop all ranks if any of them has the `number` of a signal, and not 0."""
        number = highest(trainer, number)
        if not number:
            return
        for callback in trainer.checkpoint_callbacks:
            if isinstance(callback, LastCheckpoint):
                if save:
                    callback.save(trainer)
                log.info("%s", callback.kept)
        raise Stopped(number)


class SkipSigtermPoll(Callback):
    """Turns off Lightning's poll for SIGTERM, which waits for the GPU at every step under DDP.

    Lightning has no switch for it, so this is a patch. Use it only beside `StopOnSignal`.
    """

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]


def highest(trainer: Trainer, number: int) -> int:
    """Return the maximum over the ranks. It goes from host to host, so none waits for its GPU."""
    if trainer.world_size == 1:
        return number
    value = torch.tensor(number)
    distributed.all_reduce(value, distributed.ReduceOp.MAX, _hosts(distributed.group.WORLD))
    return int(value)


def on_any_rank(trainer: Trainer, condition: bool) -> bool:
    """Whether a condition holds on at least one rank. Every rank must ask."""
    return bool(highest(trainer, int(condition)))


def on_rank_zero(trainer: Trainer, work: Callable[[], object]) -> None:
    """Let the first rank do the `work`, while the others wait. If it fails, it fails for all."""
    failure = None
    if trainer.is_global_zero:
        try:
            work()
        except (InputError, OSError) as error:
            failure = explain(error)
    if failure := trainer.strategy.broadcast(failure):
        raise AllRanksError(failure)


@cache
def _hosts(world: Any) -> Any:
    """Return a process group that works on tensors in the host's memory."""
    if distributed.get_backend() == "gloo":
        return world
    try:
        return distributed.new_group(backend="gloo")
    except RuntimeError as error:  # NCCL may have found the other nodes where gloo does not
        hint = "Set $GLOO_SOCKET_IFNAME to the network interface that joins the nodes"
        raise InputError(f"the processes could not meet ({one_line(error)}). {hint}") from error
