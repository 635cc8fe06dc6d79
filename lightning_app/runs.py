"""Training one stage and scoring a model: from a `Config` to a result."""

import logging
import time
from pathlib import Path
from typing import Any

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer, seed_everything

from datamodules.errors import InputError
from datamodules.module import ActionData, Split
from lightning_app.checkpoints import AtomicCheckpointIO, Checkpoint, read_checkpoint
from lightning_app.configuration import Config, one_line
from lightning_app.modalities import MODALITIES
from lightning_app.provenance import provenance
from lightning_app.recorder import Recorder
from lightning_app.run_folder import RunFolder
from lightning_app.tasks.base import Task
from lightning_app.weights import load_model, start_from

LISTED = 10

log = logging.getLogger(__name__)


def train(config: Config, folder: RunFolder) -> dict[str, Any]:
    """Train, or continue training, and score once. A finished run is left alone."""
    started = time.monotonic()
    folder.refuse_other_experiment(config.plain)
    resumed = read_checkpoint(folder.checkpoint) if folder.checkpoint.exists() else None
    if resumed:
        refuse_other_start(resumed, config.model.weights)
    if folder.result.exists():
        log.info("%s is already finished.", folder.path)
        return folder.read_result()

    seed_everything(config.seed, verbose=False)
    task = make_task(config)
    origin, started_from = resumed, resumed.started_from if resumed else None
    if config.model.weights and not resumed:
        origin = read_checkpoint(Path(config.model.weights))
        start_from(task, origin, config)
        started_from = origin.digest()
    facts: dict[str, Any] = {"config": config.plain, "started_from": started_from}
    recorder = Recorder(folder, facts, started)
    trainer = make_trainer(config, folder, recorder)

    split: Split = "val" if config.data.val_subjects else "test"
    data = make_data(config, task, "train", split)
    if resumed and resumed.fingerprint != data.catalogue.fingerprint:
        raise InputError(
            f"--run_dir {folder.path} was started on other recordings than {data.root}"
        )
    subjects = {r.subject for r in data.recordings("train")} | known_subjects(origin, config)
    facts |= {"fingerprint": data.catalogue.fingerprint, "trained_subjects": sorted(subjects)}
    folder.write_config(config.plain)

    doing = f"Continuing from step {resumed.steps}" if resumed else "Training"
    count = len(data.recordings("train"))
    log.info("%s: %s on %d recordings, in %s", doing, config.stage, count, folder.path)
    fit(trainer, task, data, resumed)
    if not folder.checkpoint.exists():  # a run of no steps
        trainer.save_checkpoint(folder.checkpoint, weights_only=False)

    result = score(config, task, data, trainer, split, subjects)
    result |= {"steps": trainer.global_step, "seconds": recorder.seconds}
    last = recorder.rows.pop() if recorder.rows else {"epoch": 0, "step": 0}
    final = {name: float(value) for name, value in trainer.callback_metrics.items()}
    folder.write_metrics([*recorder.rows, last | final])
    save(folder, config, task, result)
    return result


def fit(trainer: Trainer, task: Task, data: ActionData, resumed: Checkpoint | None) -> None:
    if trainer.max_epochs in (-1, None) and trainer.max_steps < 0:
        raise InputError("the learning rate's schedule needs --trainer.max_epochs or max_steps")
    try:
        trainer.fit(task, data, ckpt_path=resumed.path if resumed else None, weights_only=True)
    except (MisconfigurationException, ValueError) as error:
        # Some of the trainer's settings can be checked only against the data.
        if isinstance(error, ValueError) and "val_check_interval" not in str(error):
            raise
        raise InputError(f"--trainer: {one_line(error)}") from error
    if trainer.global_step < (planned := trainer.estimated_stepping_batches):
        log.warning(
            "Warning: stopped at step %d of a schedule of %d.", trainer.global_step, planned
        )


def refuse_other_start(resumed: Checkpoint, weights: str | None) -> None:
    """The starting weights may have moved or gone since a run began, but not changed."""
    if weights and Path(weights).exists():
        same = read_checkpoint(Path(weights)).digest() == resumed.started_from
    else:
        same = bool(weights) == bool(resumed.started_from)
    if not same:
        raise InputError(
            f"--run_dir {resumed.path.parent} holds a different experiment: "
            "it was started from other --model.weights"
        )


def evaluate(
    config: Config, checkpoint: Checkpoint, split: Split, folder: RunFolder | None
) -> dict[str, Any]:
    """Score a checkpoint."""
    started = time.monotonic()
    task = make_task(config)
    load_model(task, checkpoint, config)
    trainer = make_trainer(config, folder)
    data = make_data(config, task, split)
    result = score(config, task, data, trainer, split, known_subjects(checkpoint, config))
    result |= {"steps": checkpoint.steps, "seconds": round(time.monotonic() - started, 1)}
    if folder:
        save(folder, config, task, result)
    return result


def make_task(config: Config) -> Task:
    try:
        return MODALITIES[config.modality].stages[config.stage].task(config.model, config.data)
    except ValueError as error:
        raise InputError(f"--model: {error}") from error


def make_data(config: Config, task: Task, *needed: Split) -> ActionData:
    data = MODALITIES[config.modality].data(config.data, config.seed, task.needs_references)
    if task.needs_references:
        needed += ("train",)
    data.check(*needed)
    left_out = data.catalogue.left_out
    for file in left_out[:LISTED]:
        log.warning("Left out %s: %s", file.path, file.reason)
    if left_out[LISTED:]:
        log.warning("Left out %d more. `motion-pde prepare` lists all.", len(left_out) - LISTED)
    return data


def make_trainer(config: Config, folder: RunFolder | None, *callbacks: Callback) -> Trainer:
    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value] if value else []

    options: dict[str, Any] = config.trainer | {
        "callbacks": [*listed(config.trainer["callbacks"]), *callbacks],
        "plugins": [*listed(config.trainer["plugins"]), AtomicCheckpointIO()],
        "default_root_dir": folder.path if folder else None,
        "enable_checkpointing": False,
        "num_sanity_val_steps": 0,
    }
    try:
        trainer = Trainer(**options)
    except (MisconfigurationException, ValueError, RuntimeError, ImportError) as error:
        raise InputError(f"--trainer: {one_line(error)}") from error
    if trainer.world_size > 1:
        raise InputError("--trainer.devices: a run uses one device. Several are not supported yet")
    if trainer.precision in ("16-true", "bf16-true"):
        raise InputError("--trainer.precision: coordinates need 32 bits. Use bf16-mixed")
    return trainer


def known_subjects(checkpoint: Checkpoint | None, config: Config) -> set[int]:
    """The subjects of this data set that a checkpoint has been trained on."""
    if checkpoint and checkpoint.dataset["name"] == config.data.dataset.name:
        if (before := checkpoint.config["data"]["protocol"]) != config.data.protocol:
            log.warning(
                "Warning: %s was trained under %s, so it has seen test recordings of %s.",
                checkpoint.path,
                before,
                config.data.protocol,
            )
        return set(checkpoint.trained_subjects)
    return set()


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
    (trainer.validate if split == "val" else trainer.test)(task, datamodule=data, verbose=False)
    assert task.scores is not None
    if not task.scores.probabilities.isfinite().all():
        raise InputError("the model's outputs are not finite. Train it with a lower --model.lr")
    leaked = sorted(trained_subjects & {r.subject for r in task.scores.recordings} - {0})
    # Splits by camera or setup share their subjects on purpose.
    shared = split == "test" and set(leaked) <= {r.subject for r in data.recordings("train")}
    if leaked and not shared:
        log.warning(
            "Warning: the weights were trained on subjects %s, who are scored here.", leaked
        )
    return {
        **task.scores.summary(),
        "split": split,
        "stage": config.stage,
        "readout": config.model.readouts[0],
        **config.data.summary(),
        "seed": config.seed,
        "scored_subjects_seen_in_training": leaked,
        "data": {
            "name": config.data.dataset.name,
            "fingerprint": data.catalogue.fingerprint,
            "recordings": len(data.catalogue.recordings),
            "recordings_in_whole": config.data.dataset.recordings,
            "left_out": len(data.catalogue.left_out),
        },
        **provenance(trainer.strategy.root_device),
    }


def save(folder: RunFolder, config: Config, task: Task, result: dict[str, Any]) -> None:
    assert task.scores is not None
    folder.write_probabilities(task.scores, config.data.dataset.classes)
    folder.write_result(result)
