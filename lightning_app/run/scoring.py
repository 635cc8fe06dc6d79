"""Scoring a task on a whole split, after its training or from a checkpoint."""

import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext

from lightning.pytorch import Trainer, seed_everything

from datamodules.errors import InputError
from datamodules.listing.rows import Split
from datamodules.module import ActionDataModule
from datamodules.selection import Selection
from lightning_app.callbacks import on_rank_zero
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.resolution import RunConfig
from lightning_app.config.sources import SettingSource
from lightning_app.errors import DamagedError
from lightning_app.migrate import FORMAT
from lightning_app.run.assembly import restore
from lightning_app.run.folder import RunFolder
from lightning_app.run.processes import Processes, once_ready
from lightning_app.run.result import Result, environment
from lightning_app.run.trainer import explaining_failures
from lightning_app.scores import (
    MAY_SHARE_PEOPLE,
    DetectionScores,
    Scores,
    accuracy_interval,
    by_class,
)
from lightning_app.tasks.preflight import has_classes_to_tell_apart
from lightning_app.tasks.task import Task

MAX_LISTED = 10  # files that were left out

log = logging.getLogger(__name__)


def score_checkpoint(
    checkpoint: Checkpoint,
    sources: Sequence[SettingSource],
    split: Split,
    folder: RunFolder | None,
    processes: Processes,
) -> Result:
    """Score a checkpoint on a split of its own data, or of the data that the `sources` give.

    Args:
        folder: Where to write the result, if anywhere.
    """
    started = time.monotonic()
    seed_everything(checkpoint.provenance.seed, verbose=False)  # it chooses among few labels
    config, data, task = restore(checkpoint, sources)
    if split == "val" and not config.data.val_subjects:
        raise InputError(
            f"{checkpoint.path} was trained without --data.val_subjects. Train again with that "
            "flag, or score the test split with `motion-pde test`"
        )
    if folder:
        _require_nothing_to_spoil(folder)

    trainer = processes.trainer(
        config.trainer, config.data.modality, folder.path if folder else None
    )
    once_ready(trainer, lambda: _require_scorable(data.select(task.needs), split))
    with folder.held() if folder and processes.is_first else nullcontext():
        result = score(trainer, task, data, split)
        selection = data.select(task.needs)
        result |= metadata(trainer, config, selection, split)
        result |= {"steps": checkpoint.steps, "seconds": round(time.monotonic() - started, 1)}
        if folder:
            save_result(trainer, folder, task, selection, result)
    return result


def can_score(selection: Selection, split: Split) -> bool:
    """Whether there are labelled recordings to learn from and to score, of enough classes."""
    has_recordings = bool(selection.recordings("train") and selection.recordings(split))
    return has_recordings and has_classes_to_tell_apart(selection.settings)


def warn_of_left_out(selection: Selection) -> None:
    left_out = selection.catalogue.left_out
    for file in left_out[:MAX_LISTED]:
        log.warning("Left out %s: %s", file.path, file.reason)
    if len(left_out) > MAX_LISTED:
        log.warning("Left out %d more. `motion-pde prepare` lists all.", len(left_out) - MAX_LISTED)


def score(trainer: Trainer, task: Task, data: ActionDataModule, split: Split) -> Result:
    """Return the scores of a whole split, whatever limits the Trainer had during training."""
    trainer.limit_val_batches = trainer.limit_test_batches = 1.0
    run_loop = trainer.validate if split == "val" else trainer.test
    with explaining_failures(trainer):
        run_loop(task, datamodule=data, verbose=False)

    assert task.scores
    result, selection = task.scores.summary(), data.select(task.needs)
    if isinstance(task.scores, Scores):
        result["classes"] = by_class(task.scores.confusion(), data.classes)
        result["accuracy_interval"] = _accuracy_interval(task.scores, selection)
    if "no_label" in result:
        result["notices_unknown"] = task.calibration.means is not None

    if selection.may_share_people(split, task.needs.seen):
        result[MAY_SHARE_PEOPLE] = True
    return result


def metadata(trainer: Trainer, config: RunConfig, selection: Selection, split: Split) -> Result:
    """Return what a result says beside its scores: the settings, the data and the machine."""
    catalogue, dataset = selection.catalogue, selection.settings.dataset
    return {
        "format": FORMAT,
        "split": split,
        "stage": config.stage.name,
        "readout": config.model.readouts[0],
        "vote": getattr(config.model, "vote", "probability"),
        **selection.settings.summary(),
        "seed": config.seed,
        "data": {
            "name": dataset.name,
            "fingerprint": catalogue.fingerprint,
            "recordings": len(catalogue.recordings),
            "recordings_in_whole": dataset.recordings,
            "left_out": len(catalogue.left_out),
            "copies_left_out": [recording.path for recording in catalogue.copies],
        },
        **environment(trainer.strategy.root_device, trainer.world_size),
    }


def save_result(
    trainer: Trainer, folder: RunFolder, task: Task, selection: Selection, result: Result
) -> None:
    """Have the first rank write what each recording was given, and then the result."""
    scores, classes = task.scores, selection.settings.dataset.classes

    def write() -> None:
        if isinstance(scores, DetectionScores):
            folder.write_timelines(scores.timelines, classes)
        elif scores:
            scored = [selection.catalogue.recordings[index] for index in scores.recordings.indices]
            folder.write_probabilities(scored, scores.probabilities.numpy(), classes)
        folder.write_result(result)

    on_rank_zero(trainer, write)


def _accuracy_interval(scores: Scores, selection: Selection) -> list[float]:
    scored = scores.recordings
    subjects = [selection.catalogue.recordings[index].subject for index in scored.indices]
    return accuracy_interval((scores.probabilities.argmax(1) == scored.labels).numpy(), subjects)


def _require_scorable(selection: Selection, split: Split) -> None:
    selection.require_recordings(split)
    if not (selection.needs.labels or can_score(selection, split)):
        location = selection.settings.location
        raise InputError(f"{location} needs training recordings of two classes to look up")
    selection.require_unseen(split)
    warn_of_left_out(selection)


def _require_nothing_to_spoil(folder: RunFolder) -> None:
    """Refuse a folder in which anything but an earlier scoring's files would be written over."""
    if folder.checkpoint.exists() or folder.stages:
        raise InputError(f"--run_dir {folder.path} holds a training run's result. Choose another")
    try:
        folder.read_result()
    except (FileNotFoundError, DamagedError):
        folder.require_absent(folder.result, folder.probabilities, folder.actions)
