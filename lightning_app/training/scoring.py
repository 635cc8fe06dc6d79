"""Scoring a task on a whole split, and what a result says."""

import logging
from typing import Any

from lightning.pytorch import Trainer

from datamodules.arguments import to_plain
from datamodules.errors import InputError
from datamodules.module import ActionDataModule, Split
from lightning_app.callbacks.ranks import on_rank_zero
from lightning_app.config.resolution import Config
from lightning_app.storage.checkpoints import Checkpoint, Provenance
from lightning_app.storage.environment import environment
from lightning_app.storage.migration import FORMAT
from lightning_app.storage.run_folder import RunFolder
from lightning_app.storage.weights import Transfer
from lightning_app.tasks.detection import DetectionScores
from lightning_app.tasks.metrics import Scores, by_class
from lightning_app.tasks.task import Task
from lightning_app.training.trainer import running

LISTED = 10

log = logging.getLogger(__name__)


def trained_task(checkpoint: Checkpoint, config: Config, data: ActionDataModule) -> Task:
    """With the checkpoint's weights, ready to be used on `data` and not to be trained."""
    task = config.make_task(data).eval().requires_grad_(False)
    transfer = Transfer(checkpoint, config.modality, task.hparams, to_plain(data))
    for warning in transfer.warnings:
        log.warning("Warning: %s.", warning)
    transfer.load_network(task.require_network())
    if hasattr(task, "learner"):
        transfer.load(task.get_submodule("learner"), "learner")
    task.provenance, task.is_new = Provenance(seen=checkpoint.provenance.seen), False
    return task


def prepare(data: ActionDataModule, *needed: Split) -> None:
    """Build the cache, and refuse data that lacks a `needed` split."""
    data.check(*needed)
    if data.self_supervised and "train" not in needed and not can_score(data, needed[0]):
        raise InputError(f"{data.location} needs training recordings of two classes to look up")


def can_score(data: ActionDataModule, split: Split) -> bool:
    classes = data.num_classes + data.untrimmed
    return bool(data.recordings("train") and data.recordings(split) and classes > 1)


def warn_of_left_out(data: ActionDataModule) -> None:
    left_out = data.catalogue.left_out
    for file in left_out[:LISTED]:
        log.warning("Left out %s: %s", file.path, file.reason)
    if left_out[LISTED:]:
        log.warning("Left out %d more. `motion-pde prepare` lists all.", len(left_out) - LISTED)


def score(trainer: Trainer, task: Task, data: ActionDataModule, split: Split) -> dict[str, Any]:
    # A score covers the whole split, whatever limits were set on the loops during training.
    trainer.limit_val_batches = trainer.limit_test_batches = 1.0
    with running(trainer):
        (trainer.validate if split == "val" else trainer.test)(task, datamodule=data, verbose=False)
    assert task.scores
    result = task.scores.summary()
    if isinstance(task.scores, Scores):
        result["classes"] = by_class(task.scores.confusion(), data.classes)
    return result


def circumstances(
    trainer: Trainer, config: Config, data: ActionDataModule, split: Split
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "split": split,
        "stage": config.stage,
        "readout": config.model.get("readout", "max"),
        "vote": config.model.get("vote", "probability"),
        **data.summary(),
        "seed": config.seed_everything,
        "data": {
            "name": data.description.name,
            "fingerprint": data.catalogue.fingerprint,
            "recordings": len(data.catalogue.recordings),
            "recordings_in_whole": data.description.recordings,
            "left_out": len(data.catalogue.left_out),
            "copies_left_out": [recording.path for recording in data.catalogue.copies],
        },
        **environment(trainer.strategy.root_device, trainer.world_size),
    }


def save_result(
    trainer: Trainer, folder: RunFolder, task: Task, data: ActionDataModule, result: dict[str, Any]
) -> None:
    def write() -> None:
        if isinstance(task.scores, DetectionScores):
            folder.write_timelines(task.scores.timelines, data.classes)
        elif scores := task.scores:
            scored = [data.catalogue.recordings[place] for place in scores.recordings.places]
            folder.write_probabilities(scored, scores.probabilities.numpy(), data.classes)
        folder.write_result(result)

    on_rank_zero(trainer, write)
