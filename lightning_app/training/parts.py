"""The task and the DataModule that a `Config` describes."""

import logging

from datamodules.errors import InputError
from datamodules.module import ActionData
from datamodules.settings import Split
from lightning_app.configuration import Config
from lightning_app.modalities import MODALITIES
from lightning_app.processes import team
from lightning_app.storage.checkpoints import Checkpoint
from lightning_app.storage.weights import load_model
from lightning_app.tasks.base import Task

log = logging.getLogger(__name__)

LISTED = 10


def make_task(config: Config) -> Task:
    if config.stage != "pretrain" and not (dataset := config.data.dataset).classes[1:]:
        raise dataset.absence(f"{config.data.location} needs labelled recordings of two classes")
    try:
        return MODALITIES[config.modality].stages[config.stage].task(config.model, config.data)
    except ValueError as error:
        raise InputError(f"--model: {error}") from error


def trained_task(checkpoint: Checkpoint, config: Config) -> Task:
    """With the checkpoint's weights, ready to be used and not to be trained."""
    task = make_task(config).eval().requires_grad_(False)
    load_model(task, checkpoint, config)
    return task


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


def given_fingerprint(config: Config) -> str | None:
    """That of the recordings under --data.root, if it is given and they are there."""
    if not (config.data.root and config.data.location.exists()):
        return None
    return MODALITIES[config.modality].data(config.data).catalogue.fingerprint


def require_same(flag: str, what: str, value: object) -> None:
    if len({*team.gathered(value)}) > 1:
        raise team.SharedError(f"{flag}: not all nodes find {what} there")
