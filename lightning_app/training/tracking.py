"""Weights & Biases. One command is one W&B run, whatever its stages, devices and restarts."""

import logging
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from datamodules.atomic import write_whole
from datamodules.errors import InputError
from lightning_app.configuration import Config, one_line
from lightning_app.storage.run_folder import RunFolder

log = logging.getLogger(__name__)


def in_sweep() -> bool:
    """Whether `wandb agent` has started this process."""
    return "WANDB_SWEEP_ID" in os.environ


class Tracker:
    """Logs to W&B if that is `wanted`. Only the first process is asked to `begin`.

    Args:
        top: The command's run folder.
        last: That of its last stage. The metrics of earlier ones begin with their folders' names.
    """

    def __init__(self, wanted: bool, top: Path, last: Path) -> None:
        self.wanted, self.top, self.last = wanted, top, last
        self.run: Any = None
        self.prefix = ""

    def begin(self, config: Config, folder: Path) -> None:
        if self.wanted:
            self.run = self.run or self._connect()
            self.prefix = "" if folder == self.last else f"{folder.name}/"
            settings = {folder.name: config.plain} if self.prefix else config.plain
            self.run.config.update(settings, allow_val_change=True)
            self.run.define_metric(f"{self.prefix}*", step_metric=f"{self.prefix}step")

    def log(self, row: Mapping[str, Any]) -> None:
        if self.run:
            self.run.log({self.prefix + name: value for name, value in row.items()})

    def conclude(self, row: Mapping[str, Any], folder: RunFolder) -> None:
        """Log the final scores, with the confusion matrix and the figures of the run's report."""
        if not (self.run and folder.probabilities.exists()):
            return
        import wandb

        from lightning_app.report.page import styled
        from lightning_app.report.run import sections_of

        scored = folder.read_predictions()
        true, predicted = scored.labels.tolist(), scored.predicted.tolist()
        matrix = wandb.plot.confusion_matrix(None, true, predicted, scored.classes)
        with styled():
            figures = {
                f"figures/{section.title.replace(':', '')}": wandb.Image(section.figure)
                for section in sections_of(folder)
                if section.figure
            }
        self.log({**row, "confusion": matrix, **figures})

    def _connect(self) -> Any:
        import wandb

        name = self.top / "wandb-id"
        if not name.exists():
            write_whole(name, os.environ.get("WANDB_RUN_ID", uuid.uuid4().hex[:12]).encode())
        mode: Any = None
        try:
            if wandb.setup().settings.mode == "online" and not wandb.login(prompt=False):
                log.warning("Not logged in to W&B, so logging offline. See `wandb sync`.")
                mode = "offline"
            return wandb.init(
                project=None if in_sweep() else os.environ.get("WANDB_PROJECT", "motion-pde"),
                id=None if in_sweep() else name.read_text(encoding="utf-8"),
                name=None if in_sweep() else os.environ.get("WANDB_NAME", self.top.name),
                dir=self.top,
                mode=mode,
                resume="allow",
            )
        except wandb.Error as error:
            raise InputError(f"--wandb: {one_line(error)} Or set WANDB_MODE=offline") from error


@contextmanager
def tracking(wanted: bool, top: Path, last: Path) -> Iterator[Tracker]:
    tracker, status = Tracker(wanted or in_sweep(), top, last), 1
    try:
        yield tracker
        status = 0
    finally:
        if tracker.run:
            tracker.run.finish(status)
