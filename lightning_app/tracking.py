"""Weights & Biases. One command is one W&B run, whatever its stages, devices and restarts."""

import logging
import os
import signal
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from datamodules.errors import InputError
from datamodules.files import write_whole
from lightning_app.errors import one_line
from lightning_app.run.folder import RunFolder
from lightning_app.signals import Stopped

log = logging.getLogger(__name__)


def in_sweep() -> bool:
    """Whether `wandb agent` has started this process."""
    return "WANDB_SWEEP_ID" in os.environ


class StageLogger(WandbLogger):
    """Logs one stage of the command whose folder is `top`, with the figures of its report.

    An earlier stage of a chain has a `prefix` for all that it logs.
    """

    LOGGER_JOIN_CHAR = "/"

    def __init__(self, top: Path, prefix: str, config: Mapping[str, Any]) -> None:
        import wandb

        super().__init__(save_dir=top, experiment=wandb.run or _start(top), prefix=prefix)
        settings = {prefix: config} if prefix else config
        self.experiment.config.update(settings, allow_val_change=True)

    def log_hyperparams(self, params: Any) -> None:
        """Log nothing, because the config has every setting under the name of its flag."""

    def log_figures(self, folder: RunFolder) -> None:
        """Log the confusion matrix of a finished run, and the figures of its report."""
        import wandb

        from lightning_app.report.figures import styled
        from lightning_app.report.page import run_sections

        media: dict[str, Any] = {}
        if folder.probabilities.exists():
            scored = folder.read_predictions()
            true, predicted = scored.labels.tolist(), scored.predicted.tolist()
            media["confusion"] = wandb.plot.confusion_matrix(None, true, predicted, scored.classes)
        with styled():
            for section in run_sections(folder):
                if section.figure:
                    media[f"figures/{section.title.replace(':', '')}"] = wandb.Image(section.figure)
        self.log_metrics(media)


@contextmanager
def finishing_wandb(asked_for: bool) -> Iterator[None]:
    """End the command's W&B run as finished, preempted or failed, if there is such a run."""
    status, is_preempted = 1, False
    try:
        yield
        status = 0
    except Stopped as stop:
        is_preempted = stop.number != signal.SIGINT
        raise
    finally:
        if asked_for or in_sweep():
            import wandb

            if is_preempted and wandb.run:  # with a status of 0, W&B would take it for finished
                wandb.run.mark_preempting()
            wandb.finish(status)


def _start(top: Path) -> Any:
    """Start the W&B run of the folder `top`, or continue it."""
    import wandb

    id_file = top / "wandb-id"
    if not id_file.exists():
        write_whole(id_file, os.environ.get("WANDB_RUN_ID", uuid.uuid4().hex[:12]).encode())
    mode: Any = None
    try:
        if wandb.setup().settings.mode == "online" and not wandb.login(prompt=False):
            log.warning("Not logged in to W&B, so logging offline. See `wandb sync`.")
            mode = "offline"
        run = wandb.init(
            project=None if in_sweep() else os.environ.get("WANDB_PROJECT", "motion-pde"),
            id=None if in_sweep() else id_file.read_text(encoding="utf-8"),
            name=None if in_sweep() else os.environ.get("WANDB_NAME", top.name),
            dir=top,
            mode=mode,
            resume="allow",
        )
    except wandb.Error as error:
        raise InputError(f"--wandb: {one_line(error)} Or set WANDB_MODE=offline") from error
    run.define_metric("*", step_metric="trainer/global_step")
    return run
