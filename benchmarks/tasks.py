"""A task and its data, as `motion-pde fit` would make them."""

from datamodules.module import ActionDataModule
from lightning_app.config.resolution import resolve
from lightning_app.main import COMMANDS
from lightning_app.run.assembly import make_data, make_task
from lightning_app.tasks.task import Task


def task_and_data(configs: str, *flags: str) -> tuple[Task, ActionDataModule]:
    """Return the task and the DataModule of some config names, with spaces between, and flags."""
    options = COMMANDS["fit"].parse([*(f"--config={name}" for name in configs.split()), *flags])
    config = resolve(options.sources)
    data = make_data(config)
    return make_task(config, data), data
