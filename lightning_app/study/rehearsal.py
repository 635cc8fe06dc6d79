"""Trying runs out before they start: whether they can train at all, and how long they would take.

One run stands for all the runs of its name, which differ only in their seed, fold or trial.
"""

import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

import torch
from lightning.pytorch.utilities import move_data_to_device

from datamodules.errors import InputError
from datamodules.module import ActionDataModule
from lightning_app.config.resolution import RunConfig
from lightning_app.run.assembly import make_data, make_task, require_weights
from lightning_app.run.devices import (
    chosen_accelerator,
    default_precision,
    explaining_kernels,
    hiding_unused_gpus,
)
from lightning_app.run.folder import RunFolder
from lightning_app.study.runs import Run, Status
from lightning_app.tasks.preflight import require_imported_losses
from lightning_app.tasks.task import Task
from lightning_app.tasks.training_setup import make_optimiser
from lightning_app.terminal import duration_in_words

MAX_TIMINGS, MAX_TIMED_SECONDS = 5, 1.0  # timing ends at whichever comes first
MAX_CPU_BATCH = 16  # recordings in a timed step, as a whole batch may take long on a CPU
START_UP_SECONDS = 8  # to import the libraries and to check the cache

T = TypeVar("T")
log = logging.getLogger(__name__)


class Forecast(NamedTuple):
    """The `steps` of a training, and its `seconds` on one GPU or one core."""

    steps: int
    seconds: float


def require_starting_weights(runs: Mapping[Run, Status]) -> None:
    """Refuse starting weights that a run will need, that do not exist and that no run writes."""
    for run, status in runs.items():
        config, path = run.stages[0]
        folder = RunFolder(path)
        has_begun = folder.checkpoint.exists() or folder.result.exists()
        if not status.is_to_do or has_begun or run.after:
            continue
        try:
            require_weights(config)
        except InputError as error:
            raise InputError(f"the run {run.folder.name}: {error}") from error


def require_trainable(runs: Mapping[Run, Status]) -> None:
    """Refuse a study whose runs cannot start, as when the recordings are missing.

    This builds each cache that the runs need, so that they do not all wait for it.
    """
    require_starting_weights(runs)
    _rehearse(_to_do_by_name(runs), _assemble)


def log_forecast(runs: Mapping[Run, Status], at_once: int) -> None:
    """Say what would run and for about how long, from a few steps that are timed here."""
    require_starting_weights(runs)
    to_do = _to_do_by_name(runs)

    total_seconds = 0.0
    for name, stages in _rehearse(to_do, forecast).items():
        steps, seconds = sum(each.steps for each in stages), sum(each.seconds for each in stages)
        count, duration = len(to_do[name]), duration_in_words(seconds)
        total_seconds += count * seconds
        log.info("%s: %d x %s steps, about %s each", name, count, f"{steps:,}", duration)

    left = sum(len(alike) for alike in to_do.values())
    line = f"{left} of {len(runs)} runs are to do, {at_once} at a time"
    if left:
        line += f": about {duration_in_words(total_seconds / min(at_once, left))}"
    log.info("%s.", line)


@explaining_kernels()
def forecast(config: RunConfig) -> Forecast:
    """Return the length of one stage, by timing its task's own step and its scoring."""
    device = "cuda" if chosen_accelerator(config.trainer["accelerator"]) == "cuda" else "cpu"
    precision = config.trainer["precision"] or default_precision(device, config.data.modality)
    batch_size = config.data.batch_size
    timed_size = batch_size if device == "cuda" else min(batch_size, MAX_CPU_BATCH)

    data, task = _assemble(replace(config, data=replace(config.data, batch_size=timed_size)))
    try:
        with hiding_unused_gpus(device):
            step_seconds = _time_step(task.to(device), data, precision)
            scoring_seconds = _time_scoring(task, data)
    except torch.OutOfMemoryError as error:
        raise InputError("a batch does not fit on a GPU. Lower --data.batch_size") from error

    examples = len(data.select(task.needs).examples)
    whole_batch, timed_batch = min(batch_size, examples), min(timed_size, examples)
    steps_per_epoch = examples // whole_batch
    steps = _planned_steps(config.trainer, steps_per_epoch)

    scorings = 1
    if config.data.monitored_split:
        scorings += steps // (steps_per_epoch * (config.trainer["check_val_every_n_epoch"] or 1))

    training_seconds = steps * step_seconds * whole_batch / timed_batch
    return Forecast(steps, START_UP_SECONDS + training_seconds + scorings * scoring_seconds)


def _to_do_by_name(runs: Mapping[Run, Status]) -> dict[str, list[Run]]:
    by_name = defaultdict(list)
    for run, status in runs.items():
        if status.is_to_do:
            by_name[run.name].append(run)
    return by_name


def _rehearse(
    by_name: Mapping[str, list[Run]], attempt: Callable[[RunConfig], T]
) -> dict[str, list[T]]:
    """Make an `attempt` on each stage of one run of each name, and return the outcomes by name.

    A name whose attempt fails only gets a warning, since a table may have the data for some of its
    rows. If all fail, the first error is raised.
    """
    outcomes, errors = {}, []
    for name, runs in by_name.items():
        try:
            outcomes[name] = [attempt(stage.config) for stage in runs[0].stages]
        except InputError as error:
            errors.append(error)

    if errors and not outcomes:
        raise errors[0]
    for reason in dict.fromkeys(str(error) for error in errors):
        log.warning("Warning: some runs will fail: %s", reason)
    return outcomes


def _assemble(config: RunConfig) -> tuple[ActionDataModule, Task]:
    """Return a stage's data, and its task without the starting weights, which may not exist yet."""
    data = make_data(config)
    task = make_task(config, data, start=False)
    require_imported_losses(task.settings, task)
    data.select(task.needs).require_recordings("train")
    return data, task


def _planned_steps(trainer: Mapping[str, Any], steps_per_epoch: int) -> int:
    """Return the steps that a Trainer with these arguments takes. A negative limit is none."""
    by_epochs = None if trainer["max_epochs"] is None else trainer["max_epochs"] * steps_per_epoch
    limits = [steps for steps in (by_epochs, trainer["max_steps"]) if steps is not None]
    return min((steps for steps in limits if steps >= 0), default=0)


def _time_step(task: Task, data: ActionDataModule, precision: str) -> float:
    """Return the seconds that one training step takes."""
    device = task.device.type
    loader = data.train_dataloader(task.needs)
    batch = move_data_to_device(next(iter(loader)), device)
    optimiser = make_optimiser(task.settings, task.parameters())
    task.train()

    def step() -> None:
        if device == "cpu":  # a CPU has no workers that load the next batch meanwhile
            next(iter(loader))
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16-mixed"):
            loss = task.losses(batch)["loss"]
        loss.backward()
        optimiser.step()

    return _mean_seconds(step)


@torch.no_grad()
def _time_scoring(task: Task, data: ActionDataModule) -> float:
    """Return the seconds that scoring the whole split takes, from a few of its batches."""
    batches: Any = data.scoring_dataloader(data.settings.scored_split, task.needs).dataset
    indices = itertools.count(0, len(batches) // MAX_TIMINGS + 1)
    task.eval()
    task.scorer.start(distributed=False)

    def score_batch() -> None:
        batch = batches[next(indices) % len(batches)]
        task.scorer.update(task.network, move_data_to_device(batch, task.device))

    return len(batches) * _mean_seconds(score_batch) if len(batches) else 0.0


def _mean_seconds(work: Callable[[], None]) -> float:
    """Return the mean time of some `work` on one thread. Its first call only warms up."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    seconds: list[float] = []
    try:
        while len(seconds) <= MAX_TIMINGS and sum(seconds[1:]) < MAX_TIMED_SECONDS:
            start = time.perf_counter()
            work()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
    finally:
        torch.set_num_threads(threads)
    return fmean(seconds[1:])
