"""Training one stage and scoring a model: from a `Config` to a result."""

import logging
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer, seed_everything

from datamodules.build import profile_of
from datamodules.errors import InputError
from datamodules.inspection import suspicions
from datamodules.module import ActionData, Split
from lightning_app import team
from lightning_app.checkpoints import Checkpoint, read_checkpoint
from lightning_app.configuration import Config
from lightning_app.modalities import MODALITIES
from lightning_app.provenance import provenance
from lightning_app.recorder import Recorder, Sitting
from lightning_app.run_folder import RunFolder
from lightning_app.tasks.base import AS_PUBLISHED, Task
from lightning_app.trainers import explaining_failures, make_trainer
from lightning_app.weights import load_model, start_from

LISTED = 10

log = logging.getLogger(__name__)


def train(config: Config, folder: RunFolder, sitting: Sitting) -> dict[str, Any]:
    """Train, or continue training, and score once. A finished run is left alone."""
    finished = team.on_first(folder.result.exists)
    with nullcontext() if finished else folder.held():
        with team.together():
            folder.refuse_other_experiment(config.plain)
            resumed = read_checkpoint(folder.checkpoint) if folder.checkpoint.exists() else None
            if resumed:
                refuse_other_start(resumed, config.model.weights)
        if team.on_first(folder.result.exists):
            log.info("%s is already finished.", folder.path)
            return team.on_first(folder.read_result)
        return _train(config, folder, sitting, resumed)


def _train(
    config: Config, folder: RunFolder, sitting: Sitting, resumed: Checkpoint | None
) -> dict[str, Any]:
    facts: dict[str, Any] = {"config": config.plain}
    recorder = Recorder(folder, facts, time.monotonic(), sitting)
    split = config.data.scored
    with team.together():
        seed_everything(config.seed, verbose=False)
        trainer = make_trainer(config, folder.path, recorder)
        task, origin = make_task(config), resumed
        trainer.precision_plugin.convert_module(task)  # or float64 weights would load as float32
        facts["started_from"] = resumed.started_from if resumed else None
        if config.model.weights and not resumed:
            origin = read_checkpoint(Path(config.model.weights))
            start_from(task, origin, config)
            facts["started_from"] = origin.digest()
    # Recordings of one's own can be pretrained on with no labels at all, and so with no score.
    optional = task.needs_references and config.data.dataset.is_own and not config.data.monitored
    data = make_data(config, task, "train", *([] if optional else [split]))
    for suspicion in suspicions(data) if config.data.dataset.is_own and not resumed else ():
        log.warning("Warning: %s.", suspicion)
    with team.together():
        refuse_unworkable(config, trainer, data, resumed)
    require_same("--run_dir", "the same checkpoint", resumed and resumed.steps)
    subjects = {r.subject for r in data.trained_on()} | known_subjects(origin, config)
    facts |= {"fingerprint": data.catalogue.fingerprint, "trained_subjects": sorted(subjects)}
    facts["profile"] = profile_of(data.some_builds(data.trained_on()))
    team.on_first(lambda: folder.write_config(config.plain))
    team.on_first(lambda: sitting.tracker.begin(config, folder.path))

    doing = f"Continuing from step {resumed.steps}" if resumed else "Training"
    count = len(data.trained_on())
    log.info("%s: %s on %d recordings, in %s", doing, config.stage, count, folder.path)
    fit(trainer, task, data, resumed)
    if recorder.saved_step is None:  # a run of no steps
        recorder.save(trainer)

    if data.recordings("train") and data.recordings(split) and config.data.dataset.classes[1:]:
        result = score(config, task, data, trainer, split, subjects)
    else:
        result = {"accuracy": None, "correct": 0, "recordings": 0}
        result |= circumstances(config, data, trainer, split)
    result |= {"steps": trainer.global_step, "seconds": recorder.seconds}
    result |= {"precision": trainer.precision}
    if config.data.monitored == "test":
        result |= as_published(task, recorder.rows)
    last = recorder.rows.pop() if recorder.rows else {"epoch": 0, "step": 0}
    final = {name: float(value) for name, value in trainer.callback_metrics.items()}
    team.on_first(lambda: folder.write_metrics([*recorder.rows, last | final]))
    save(folder, config, task, result)
    team.on_first(lambda: sitting.tracker.conclude({"step": last["step"], **final}, folder))
    return result


def as_published(task: Task, rows: list[dict[str, float]]) -> dict[str, Any]:
    """The best of the test scorings, of which the final one is the last."""
    if not (task.scores and (whole := task.unstretched(task.scores))):
        return {}
    count = len(whole.recordings)
    correct = [round(row[AS_PUBLISHED] * count) for row in rows[:-1] if AS_PUBLISHED in row]
    correct.append(whole.summary()["correct"])
    best = {"accuracy": max(correct) / count, "recordings": count, "scorings": len(correct)}
    return {"as_published": best}


def refuse_unworkable(
    config: Config, trainer: Trainer, data: ActionData, resumed: Checkpoint | None
) -> None:
    if resumed and resumed.fingerprint != data.catalogue.fingerprint:
        folder = resumed.path.parent
        raise InputError(f"--run_dir {folder} was started on other recordings than {data.root}")
    if trainer.max_epochs in (-1, None) and trainer.max_steps < 0:
        raise InputError("the learning rate's schedule needs --trainer.max_epochs or max_steps")
    if trainer.world_size != team.size():
        raise InputError("--trainer.devices must be the same for all stages")
    if config.data.monitored == "test" and config.trainer["limit_val_batches"] is not None:
        raise InputError("--data.as_published needs whole scorings, so no limit_val_batches")
    if (clips := min(config.data.batch_size, len(data.examples()))) < team.size():
        raise InputError(f"--data.batch_size: {team.size()} devices cannot share {clips} clips")


def require_same(flag: str, what: str, value: object) -> None:
    if len({*team.gathered(value)}) > 1:
        raise team.SharedError(f"{flag}: not all nodes find {what} there")


def fit(trainer: Trainer, task: Task, data: ActionData, resumed: Checkpoint | None) -> None:
    data.resumed_step = resumed.steps if resumed else 0
    with explaining_failures():
        trainer.fit(task, data, ckpt_path=resumed.path if resumed else None, weights_only=True)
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
    with team.together():
        task = make_task(config)
        load_model(task, checkpoint, config)
        trainer = make_trainer(config, folder.path if folder else None)
    data = make_data(config, task, split)
    if task.needs_references and not (data.references() and config.data.dataset.classes[1:]):
        raise InputError(f"{data.root} needs training recordings of two classes to look labels up")
    result = score(config, task, data, trainer, split, known_subjects(checkpoint, config))
    result |= {"steps": checkpoint.steps, "seconds": round(time.monotonic() - started, 1)}
    if folder:
        save(folder, config, task, result)
    return result


def make_task(config: Config) -> Task:
    if config.stage != "pretrain" and not (dataset := config.data.dataset).classes[1:]:
        raise dataset.absence(f"{config.data.location} needs labelled recordings of two classes")
    try:
        return MODALITIES[config.modality].stages[config.stage].task(config.model, config.data)
    except ValueError as error:
        raise InputError(f"--model: {error}") from error


def make_data(config: Config, task: Task, *needed: Split) -> ActionData:
    data = MODALITIES[config.modality].data(config.data, config.seed, task.needs_references)
    if task.needs_references:
        needed += ("train",)
    data.catalogue = team.on_each_node(lambda: data.catalogue)
    with team.together():
        data.check(*needed)
    require_same("--data.root", "the same recordings", data.catalogue.fingerprint)
    left_out = data.catalogue.left_out
    for file in left_out[:LISTED]:
        log.warning("Left out %s: %s", file.path, file.reason)
    if left_out[LISTED:]:
        log.warning("Left out %d more. `motion-pde prepare` lists all.", len(left_out) - LISTED)
    return data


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


def circumstances(
    config: Config, data: ActionData, trainer: Trainer, split: Split
) -> dict[str, Any]:
    return {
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
