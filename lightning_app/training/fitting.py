"""Training one stage and scoring a model: from a `Config` to a result."""

import logging
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer, seed_everything

from datamodules.errors import InputError
from datamodules.inspection import suspicions
from datamodules.module import ActionData
from datamodules.outline import profile_of
from lightning_app.configuration import Config
from lightning_app.processes import team
from lightning_app.storage.checkpoints import Checkpoint, read_checkpoint
from lightning_app.storage.run_folder import RunFolder
from lightning_app.storage.weights import start_from
from lightning_app.tasks.base import AS_PUBLISHED, Task
from lightning_app.tasks.plugged import LossTerm
from lightning_app.training.parts import given_fingerprint, make_data, make_task, require_same
from lightning_app.training.recorder import Recorder, Sitting
from lightning_app.training.scoring import circumstances, known_subjects, save, score
from lightning_app.training.trainers import explaining_failures, make_trainer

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
            return team.on_first(lambda: _earlier_result(config, folder))
        return _train(config, folder, sitting, resumed)


def _earlier_result(config: Config, folder: RunFolder) -> dict[str, Any]:
    result = folder.read_result()
    if given_fingerprint(config) not in (None, result["data"]["fingerprint"]):
        raise InputError(
            f"--run_dir {folder.path} was run on other recordings than {config.data.root}"
        )
    log.info("%s is already finished.", folder.path)
    return result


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
        if config.model.loss_term:
            task.loss_term = LossTerm(config.model.loss_term, config.model.loss_term_args)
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
    subjects = {r.subject for r in data.trained_on()} | known_subjects(origin, config, data)
    facts |= {"fingerprint": data.catalogue.fingerprint, "trained_subjects": sorted(subjects)}
    facts["profile"] = profile_of(data.some_outlines(data.trained_on()))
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
    if clips < 2 and config.plain["model"].get("temporal_head"):
        raise InputError("--data.batch_size: --model.temporal_head needs at least 2 clips")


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
