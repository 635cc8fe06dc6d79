"""The processes of one run, and how they agree on things. A process alone is a team of one.

They talk over gloo, whatever carries the gradients, so that none has to wait for its GPU.
"""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from lightning.pytorch import Trainer
from torch import distributed

from datamodules.errors import InputError, explain
from lightning_app.signals import Stopped

PATIENCE = timedelta(days=14)  # another process may be building a cache

T = TypeVar("T")


class SharedError(InputError):
    """An error that every process raises, so that one can speak for the others."""


def size() -> int:
    started = distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if started else 1


def is_first() -> bool:
    """The first process writes the run folder and prints the result."""
    return size() == 1 or distributed.get_rank() == 0


@contextmanager
def assembled(trainer: Trainer) -> Iterator[None]:
    """Start the processes that `trainer` asks for, or join those that a scheduler has started.

    Lightning would do it in `fit`, which is too late to agree on the run folder and the data.
    """
    if trainer.world_size == 1:
        yield
        return
    launcher = trainer.strategy.launcher
    assert launcher is not None
    try:
        launcher.launch(trainer.strategy.setup_environment, trainer=trainer)
    except (ValueError, distributed.DistError) as error:
        raise InputError(f"--trainer.devices: the processes could not meet: {error}") from error
    if not is_first():
        for name in ("lightning_app", "datamodules"):
            logging.getLogger(name).setLevel(logging.ERROR)
    try:
        yield
    except (SharedError, Stopped) as reason:
        # Lightning answers a child's failure by killing its parent, which may still have to speak.
        if trainer.local_rank:
            raise SystemExit(0) from None
        if isinstance(reason, Stopped):
            launcher.kill(signal.SIGTERM)
        raise
    finally:
        _hosts.cache_clear()
        distributed.destroy_process_group()


def gathered(value: T) -> list[T]:
    """Each process's `value`, in the order of their ranks."""
    values: list[Any] = [value] * size()
    if size() > 1:
        with _talking():
            distributed.all_gather_object(values, value, _hosts())
    return values


def highest(*numbers: int) -> list[int]:
    """Each number's maximum over the processes. This is cheap enough for every step."""
    values = torch.tensor(numbers)
    if size() > 1:
        with _talking():
            distributed.all_reduce(values, distributed.ReduceOp.MAX, _hosts())
    return values.tolist()


@contextmanager
def together() -> Iterator[None]:
    """All wait for each other after the block. If it fails for one, it fails for all."""
    failure = None
    try:
        yield
    except (InputError, OSError) as error:
        if size() == 1 or isinstance(error, SharedError):
            raise
        failure = explain(error)
    if failure := next(filter(None, gathered(failure)), None):
        raise SharedError(failure)


def on_first(work: Callable[[], T]) -> T:
    """Let the first process do the `work`, and give its outcome to all."""
    with together():
        outcome: Any = work() if is_first() else None
    return gathered(outcome)[0]


@cache
def _hosts() -> distributed.ProcessGroup:
    return distributed.new_group(backend="gloo", timeout=PATIENCE)


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise SharedError("another process of this run has stopped") from error
