"""A task's Python arguments: their signature, and their way through the merge of all settings."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypeVar, get_type_hints

from datamodules.description import CUSTOM_DATASETS
from datamodules.errors import InputError
from datamodules.validation import to_plain
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.merge import merge
from lightning_app.config.settings import TaskSettings
from lightning_app.config.sources import Rank, SettingSource, file_sources, python_source
from lightning_app.config.stages import Stage, stages_of, types_in_any_stage
from lightning_app.config.trained import merge_with_weights, stage_of
from lightning_app.config.unread import require_read, unread_keys, usage_of
from lightning_app.network.building import class_path

CLASS_SETTINGS = (
    "backbone",
    "loss_term",
    "objective",
)  # from Python, these may be given as classes

T = TypeVar("T", bound=type)


def task_for(modality: str, stage_name: str, **defaults: Any) -> Callable[[T], T]:
    """Make a subclass of `Task` the public task of a stage, with its settings as arguments.

    Args:
        defaults: The settings whose default in Python differs from the stage's.
    """
    stage = stages_of(modality)[stage_name]

    def decorate(kind: Any) -> Any:
        initialise = kind.__init__

        def __init__(self: Any, num_classes: int | None = None, **arguments: Any) -> None:
            initialise(self, num_classes, **arguments)

        __init__.__signature__ = _signature(initialise, stage, defaults)  # type: ignore[attr-defined]
        __init__.__doc__ = initialise.__doc__
        kind.__init__, kind.stage, kind.default_arguments = __init__, stage, defaults
        return kind

    return decorate


def argument_sources(
    arguments: Mapping[str, Any], defaults: Mapping[str, Any]
) -> list[SettingSource]:
    """Return the arguments that a caller gave a task, and its class's `defaults`, as sources."""
    return [
        python_source({"model": defaults}, Rank.DEFAULTS),
        python_source({"model": _plain_arguments(arguments)}),
    ]


def folder_defaults(modality: Any) -> list[SettingSource]:
    """Return the `defaults` of the shipped config for a user's own recordings."""
    sources = file_sources([f"{CUSTOM_DATASETS[modality]}.yaml"])
    return [source for source in sources if source.rank == Rank.DEFAULTS]


def settings_from(sources: list[SettingSource], stage: Stage) -> TaskSettings:
    """Return a task's settings. An argument that would have no effect is refused."""
    merged = merge_with_weights(sources, stage)
    settings = merged.model()
    require_read([usage_of(merged, unread_keys(stage, settings))])
    return settings


def stored_arguments(
    kind: Any, checkpoint: Checkpoint, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the arguments with which the task class `kind` opens a checkpoint.

    Args:
        changes: Arguments that replace the stored ones. A dict changes only the keys that it has.
    """
    stage, written_in = kind.stage, stage_of(checkpoint)
    if written_in.task != stage.task:
        raise InputError(f"{checkpoint.path} is a {checkpoint.task}'s, not a {kind.__name__}'s")

    parameters = inspect.signature(kind).parameters
    known = {key.split(".")[1] for key in types_in_any_stage(stage.modality) if "model." in key}
    if unknown := checkpoint.model.keys() - known - parameters.keys():
        cause = f"it is from a newer motion-pde, or from a subclass of {kind.__name__}"
        raise InputError(f"{checkpoint.path} has the unknown setting {min(unknown)}: {cause}")

    stored = {key: value for key, value in checkpoint.model.items() if key in known}
    changed = {key: value for key, value in changes.items() if key in known}
    items = (("model", stored | {"weights": None}),)
    sources = [SettingSource(str(checkpoint.path), Rank.WEIGHTS, items, kind="whole")]
    merged = merge([*sources, *argument_sources(changed, kind.default_arguments)], stage)
    settings = merged.model()
    unread = unread_keys(stage, settings)
    require_read([usage_of(merged, unread)])

    arguments = {"num_classes": checkpoint.num_classes, "clip_shape": checkpoint.clip_shape}
    arguments |= checkpoint.model | dict(changes)  # for those of a subclass
    arguments = {key: value for key, value in arguments.items() if key not in known}
    arguments |= merged.nested(without=unread)["model"]

    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    return {key: value for key, value in arguments.items() if takes_any or key in parameters}


def _plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    paths = {
        name: class_path(name, arguments[name]) for name in CLASS_SETTINGS if name in arguments
    }
    return to_plain({**arguments, **paths})


def _signature(initialise: Callable, stage: Stage, defaults: Mapping[str, Any]) -> Any:
    """Return the signature of `Task.__init__`, with a stage's settings as its keywords."""
    shared = inspect.signature(initialise).parameters
    parameters = [shared[name] for name in ("self", "num_classes", "clip_shape")]

    settings, annotations = stage.model(**defaults), get_type_hints(stage.model)
    for field in fields(settings):
        parameters.append(
            inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=getattr(settings, field.name),
                annotation=annotations[field.name],
            )
        )
    return inspect.Signature(parameters, return_annotation=None)
