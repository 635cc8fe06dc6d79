"""From a `RunConfig` to its DataModule and its task."""

from collections.abc import Sequence
from dataclasses import replace

from datamodules.errors import InputError
from datamodules.listing.rows import folded
from datamodules.module import ActionDataModule, make_datamodule
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.resolution import RunConfig, resolve_for_scoring
from lightning_app.config.sources import SettingSource
from lightning_app.errors import one_line
from lightning_app.tasks import points, skeletons
from lightning_app.tasks.task import Task


def make_data(config: RunConfig) -> ActionDataModule:
    return make_datamodule(config.data)


def completed(config: RunConfig) -> RunConfig:
    """Return the config with whatever it leaves to the recordings, such as their classes."""
    return replace(config, data=make_data(config).settings)


def make_task(config: RunConfig, data: ActionDataModule, start: bool = True) -> Task:
    """Return the task, built for the data.

    Args:
        start: Whether it takes its starting weights. A run that is continued has newer ones.
    """
    tasks = points if config.stage.modality == "point_cloud" else skeletons
    settings = config.model if start else replace(config.model, weights=None)
    try:
        task: Task = getattr(tasks, config.stage.task)(settings=settings)
        task.bind(data.settings)
    except (ValueError, TypeError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"--model: {one_line(error)}") from error
    return task


def require_weights(config: RunConfig) -> None:
    """Refuse starting weights that are missing or damaged."""
    if config.weights:
        Checkpoint.read(config.weights)


def restore(
    checkpoint: Checkpoint, sources: Sequence[SettingSource] = ()
) -> tuple[RunConfig, ActionDataModule, Task]:
    """Return what is needed to score a checkpoint, on its own data or on that of the `sources`."""
    config = _with_learned_classes(completed(resolve_for_scoring(checkpoint, sources)), checkpoint)
    data = make_data(config)
    task = make_task(config, data)
    task.restore(checkpoint, data.settings)
    return config, data, task


def _with_learned_classes(config: RunConfig, checkpoint: Checkpoint) -> RunConfig:
    """Number a user's classes as the model does. Their folder may hold only some of them."""
    dataset, learned = config.data.dataset, checkpoint.data["dataset"]["classes"]
    if dataset.is_custom and set(map(folded, dataset.classes)) <= set(map(folded, learned)):
        dataset = replace(dataset, classes=learned)
    if checkpoint.has_head and dataset.classes != learned:
        raise InputError(f"{checkpoint.path} knows other classes than those of {dataset.name}")
    return replace(config, data=replace(config.data, dataset=dataset))
