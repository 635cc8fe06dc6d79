"""Putting a checkpoint's weights into a task."""

import logging

from torch import Tensor

from datamodules.errors import InputError
from datamodules.skeletons.layouts import mapping
from lightning_app.checkpoints import Checkpoint
from lightning_app.configuration import Config
from lightning_app.tasks.base import Task
from lightning_app.tasks.probe import Probe

BY_JOINT = (".mean_pose", ".embedding.joint")
# Settings that change what the weights mean, and not their shapes.
UNSEEN_IN_SHAPES = ("centres", "radii", "neighbours", "heads")

log = logging.getLogger(__name__)


def load_model(task: Task, checkpoint: Checkpoint, config: Config) -> None:
    """Load what scoring and generation need, which is never the solver."""
    state = _state_for(checkpoint, config)
    for part in ("encoder", "heads", "learner"):
        if hasattr(task, part):
            _load_part(task, checkpoint, state, part)


def start_from(task: Task, checkpoint: Checkpoint, config: Config) -> None:
    """Take the encoder, and also every other part that can carry on."""
    state, parts = _state_for(checkpoint, config), ["solver", "learner"]
    if checkpoint.dataset["classes"] == config.data.dataset.classes and not isinstance(task, Probe):
        parts += [f"heads.{readout}" for readout in config.model.readouts]
    _load_part(task, checkpoint, state, "encoder")
    for part in parts:
        if all(any(n.startswith(f"{part}.") for n in s) for s in (state, task.state_dict())):
            _load_part(task, checkpoint, state, part)
    for key in UNSEEN_IN_SHAPES:
        before, now = (c["model"]["encoder"].get(key) for c in (checkpoint.config, config.plain))
        if before != now:
            log.warning(
                "Warning: %s was trained with %s %s, not %s.", checkpoint.path, key, before, now
            )


def _state_for(checkpoint: Checkpoint, config: Config) -> dict[str, Tensor]:
    """The weights, with whatever is kept for each joint mapped to this config's joints."""
    if (trained_on := checkpoint.config["modality"]) != config.modality:
        raise InputError(f"{checkpoint.path} is a {trained_on} model, not a {config.modality} one")
    if config.modality != "skeleton":
        return checkpoint.state
    joints = mapping(checkpoint.dataset["layout"], config.plain["data"]["dataset"]["layout"])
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
