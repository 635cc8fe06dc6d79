"""Scoring a model on a whole split, and what a result says."""

import logging
import time
from typing import Any

from lightning.pytorch import Trainer

from datamodules.errors import InputError
from datamodules.module import ActionData
from datamodules.settings import Split
from lightning_app.configuration import Config
from lightning_app.processes import team
from lightning_app.storage.checkpoints import Checkpoint
from lightning_app.storage.provenance import provenance
from lightning_app.storage.run_folder import FORMAT, RunFolder
from lightning_app.tasks.base import Task
from lightning_app.training.parts import make_data, trained_task
from lightning_app.training.trainers import explaining_failures, make_trainer

log = logging.getLogger(__name__)


def evaluate(
    config: Config, checkpoint: Checkpoint, split: Split, folder: RunFolder | None
) -> dict[str, Any]:
    """Score a checkpoint."""
    started = time.monotonic()
    with team.together():
        task = trained_task(checkpoint, config)
        trainer = make_trainer(config, folder.path if folder else None)
    data = make_data(config, task, split)
    if task.needs_references and not (data.references() and config.data.dataset.classes[1:]):
        raise InputError(f"{data.root} needs training recordings of two classes to look labels up")
    result = score(config, task, data, trainer, split, known_subjects(checkpoint, config, data))
    result |= {"steps": checkpoint.steps, "seconds": round(time.monotonic() - started, 1)}
    if folder:
        save(folder, config, task, result)
    return result


def score(
    config: Config,
    task: Task,
    data: ActionData,
    trainer: Trainer,
    split: Split,
    trained_subjects: set[int],
) -> dict[str, Any]:
    # A score covers the whole split, whatever limits were set on the loops during training.
    trainer.limit_val_batches = trainer.limit_test_batches = 1.0
    with explaining_failures():
        (trainer.validate if split == "val" else trainer.test)(task, datamodule=data, verbose=False)
    assert task.scores is not None
    if not task.scores.probabilities.isfinite().all():
        raise team.SharedError(
            "the model's outputs are not finite. Train it with a lower --model.lr"
        )
    leaked = sorted(trained_subjects & {r.subject for r in task.scores.recordings} - {0})
    # Splits by camera or setup share their subjects on purpose.
    shared = split == "test" and set(leaked) <= {r.subject for r in data.trained_on()}
    if leaked and not shared:
        log.warning(
            "Warning: the weights were trained on subjects %s, who are scored here.", leaked
        )
    leak = {"scored_subjects_seen_in_training": leaked}
    return task.scores.summary() | leak | circumstances(config, data, trainer, split)


def known_subjects(checkpoint: Checkpoint | None, config: Config, data: ActionData) -> set[int]:
    """The subjects of this data set that a checkpoint has been trained on."""
    if not checkpoint or checkpoint.dataset["name"] != config.data.dataset.name:
        return set()
    same_root = checkpoint.config["data"]["root"] == config.data.root
    same_files = checkpoint.fingerprint == data.catalogue.fingerprint
    if config.data.dataset.is_own and not (same_root or same_files):  # it is named by its folder
        return set()
    if (before := checkpoint.config["data"]["protocol"]) != config.data.protocol:
        message = "Warning: %s was trained under %s, so it has seen test recordings of %s."
        log.warning(message, checkpoint.path, before, config.data.protocol)
    return set(checkpoint.trained_subjects)


def circumstances(
    config: Config, data: ActionData, trainer: Trainer, split: Split
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "split": split,
        "stage": config.stage,
        "readout": config.model.readouts[0],
        **config.data.summary(),
        "seed": config.seed,
        "data": {
            "name": config.data.dataset.name,
            "fingerprint": data.catalogue.fingerprint,
            "recordings": len(data.catalogue.recordings),
            "recordings_in_whole": config.data.dataset.recordings,
            "left_out": len(data.catalogue.left_out),
        },
        **provenance(trainer.strategy.root_device, team.size()),
    }


def save(folder: RunFolder, config: Config, task: Task, result: dict[str, Any]) -> None:
    def write() -> None:
        if task.scores:
            folder.write_probabilities(task.scores, config.data.dataset.classes)
        folder.write_result(result)

    team.on_first(write)
