"""Writing what a task logs to a CSV file and to the terminal, a row an epoch."""

import logging
import math
import time
from os import PathLike
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from lightning_app.callbacks.ranks import on_rank_zero
from lightning_app.records import read_metrics, write_records
from lightning_app.terminal import duration_in_words

PACE_EPOCHS = 20
SHOWN = ("train/loss", "train/accuracy", "train/pde", "train/effective_rank", "val/accuracy")

log = logging.getLogger(__name__)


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
