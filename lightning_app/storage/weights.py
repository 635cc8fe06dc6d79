"""Putting a checkpoint's weights into a task."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from datamodules.errors import InputError
from datamodules.skeletons.layouts import mapping
from lightning_app.configuration import Config, Layer
from lightning_app.storage.checkpoints import Checkpoint, read_checkpoint
from lightning_app.tasks.base import Task
from lightning_app.tasks.probe import Probe

SHAPE = ("encoder", "backbone", "backbone_args", "temporal_head")
BY_JOINT = (".mean_pose", ".embedding.joint")
# Settings that change what the weights mean, and not their shapes.
UNSEEN_IN_SHAPES = (
    *(f"model.encoder.{key}" for key in ("centres", "radii", "neighbours", "heads")),
    *(f"model.diffusion.{key}" for key in ("schedule", "steps", "prediction")),
    "model.backbone_args",
    "data.normalisation",
)

log = logging.getLogger(__name__)


def shape_of(checkpoint: Checkpoint) -> Layer:
    """The settings that decide which model its weights fit."""
    name, settings = checkpoint.layer()
    shape = {"model": {key: value for key, value in settings["model"].items() if key in SHAPE}}
    encoder = shape["model"]["encoder"]
    shape["model"]["encoder"] = {key: value for key, value in encoder.items() if key != "kernels"}
    if settings["modality"] == "skeleton":
        shape["data"] = {"frames": settings["data"]["frames"]}
    return name, shape


def with_shape(layers: Sequence[Layer], first: Config) -> list[Layer]:
    """Config files, and the `shape_of` the weights that a run's `first` stage starts from.

    Every skeleton config states a shape, so the weights' must win. A point cloud config states one
    only to ask for that model, so there the weights' gives way.
    """
    weights = first.model.weights
    checkpoint = read_checkpoint(Path(weights)) if weights and Path(weights).exists() else None
    if not checkpoint or checkpoint.config["modality"] != first.modality:
        return [*layers]
    shape = shape_of(checkpoint)
    return [*layers, shape] if first.modality == "skeleton" else [shape, *layers]


def load_model(task: Task, checkpoint: Checkpoint, config: Config) -> None:
    """Load what scoring and generation need, which is never the solver."""
    state = _state_for(checkpoint, config)
    if hasattr(task, "heads") and not _same_joints(checkpoint, config):
        raise InputError(f"the head in {checkpoint.path} needs the joint layout that it learned on")
    for part in ("encoder", "neck", "heads", "learner"):
        if getattr(task, part, None) is not None:
            _load_part(task, checkpoint, state, part)


def start_from(task: Task, checkpoint: Checkpoint, config: Config) -> None:
    """Take the encoder, and also every other part that can carry on."""
    state, parts = _state_for(checkpoint, config), ["solver", "learner", "neck"]
    fresh = {k: v for k, v in task.state_dict().items() if k.endswith(BY_JOINT)}
    if any(name in state and len(state[name]) != len(own) for name, own in fresh.items()):
        log.warning(
            "Warning: %s has other joints, so their embeddings start afresh.", checkpoint.path
        )
        state = state | {name: own for name, own in fresh.items() if name in state}
    else:
        task.has_statistics = True
    same_classes = checkpoint.dataset["classes"] == config.data.dataset.classes
    if same_classes and _same_joints(checkpoint, config) and not isinstance(task, Probe):
        parts += [f"heads.{readout}" for readout in config.model.readouts]
    _load_part(task, checkpoint, state, "encoder")
    for part in parts:
        if all(any(n.startswith(f"{part}.") for n in s) for s in (state, task.state_dict())):
            try:
                _load_part(task, checkpoint, state, part)
            except InputError as error:
                log.warning("Warning: the %s starts afresh, because %s.", part, error)


def _setting(plain: dict[str, Any], key: str) -> Any:
    value: Any = plain
    for name in key.split("."):
        value = (value or {}).get(name)
    return value


def _same_joints(checkpoint: Checkpoint, config: Config) -> bool:
    return checkpoint.dataset.get("layout") == _setting(config.plain, "data.dataset.layout")


def _state_for(checkpoint: Checkpoint, config: Config) -> dict[str, Tensor]:
    """The weights, with whatever is kept for each joint mapped to this config's joints."""
    if (trained_on := checkpoint.config["modality"]) != config.modality:
        raise InputError(f"{checkpoint.path} is a {trained_on} model, not a {config.modality} one")
    before, now = (_setting(plain, "model.backbone") for plain in (checkpoint.config, config.plain))
    if before != now:
        names = [backbone or "Motion PointNet" for backbone in (before, now)]
        raise InputError(f"{checkpoint.path} holds the weights of {names[0]}, not of {names[1]}")
    for key in UNSEEN_IN_SHAPES:
        before, now = _setting(checkpoint.config, key), _setting(config.plain, key)
        if before and now and before != now:
            message = "Warning: %s was trained with %s %s, not %s."
            log.warning(message, checkpoint.path, key, before, now)
    if _same_joints(checkpoint, config):
        return checkpoint.state
    layouts = checkpoint.dataset["layout"], _setting(config.plain, "data.dataset.layout")
    if any(isinstance(layout, int) for layout in layouts):  # joints without names stay in order
        return checkpoint.state
    joints = mapping(*layouts)
    return {k: v[joints] if k.endswith(BY_JOINT) else v for k, v in checkpoint.state.items()}


def _load_part(task: Task, checkpoint: Checkpoint, state: dict[str, Tensor], part: str) -> None:
    """Load one of the task's modules, or name the first tensor that does not fit."""
    module, prefix = task.get_submodule(part), f"{part}."
    given = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
    wanted = module.state_dict()
    for name in (*wanted, *given):
        there, here = (tuple(s[name].shape) if name in s else "absent" for s in (given, wanted))
        if there != here:
            raise InputError(
                f"the weights in {checkpoint.path} do not fit the model: "
                f"{prefix}{name} is {there} there and {here} here"
            )
    module.load_state_dict(given)
