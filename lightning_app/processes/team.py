"""The processes of one run, and how they agree on things. A process alone is a team of one.

They talk over gloo, whatever carries the gradients, so that none has to wait for its GPU.
"""

import logging
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from torch import distributed

from datamodules.errors import InputError, explain
from lightning_app.processes.signals import Stopped

PATIENCE = timedelta(days=14)  # another process may be building a cache

T = TypeVar("T")


class SharedError(InputError):
    """An error that every process raises, so that one can speak for the others."""


class _Place:
    """This process's group of hosts, and its rank within its node, while a team is assembled."""

    hosts: Any = None
    local_rank = 0


def size() -> int:
    return distributed.get_world_size() if _Place.hosts else 1


def is_first() -> bool:
    """The first process writes the run folder and prints the result."""
    return size() == 1 or distributed.get_rank() == 0


@contextmanager
def assembled(trainer: Trainer) -> Iterator[None]:
    """Start the processes that `trainer` asks for, or join those that a scheduler has started.

    Lightning would do it in `fit`, which is too late to agree on the run folder and the data.
    """
    launcher = trainer.strategy.launcher
    if launcher is None or trainer.world_size == 1:
        if (
            TorchElasticEnvironment.detect()
            and (count := TorchElasticEnvironment().world_size()) > 1
        ):
            raise InputError(f"torchrun started {count} processes. Pass --trainer.devices to match")
        yield
        return
    try:
        launcher.launch(trainer.strategy.setup_environment, trainer=trainer)
        _Place.hosts = distributed.new_group(backend="gloo", timeout=PATIENCE)
    except (ValueError, RuntimeError) as error:
        hint = "Check --trainer.devices, --trainer.num_nodes and $GLOO_SOCKET_IFNAME"
        raise InputError(f"the processes could not meet ({error}). {hint}") from error
    _Place.local_rank = trainer.local_rank
    if not is_first():
        for name in ("lightning_app", "datamodules"):
            logging.getLogger(name).setLevel(logging.ERROR)
    try:
        yield
    except (SharedError, Stopped) as reason:  # after any other, parting could wait for ever
        _part()
        # Lightning answers a child's failure by killing its parent, which may still have to speak.
        if trainer.local_rank:
            raise SystemExit(0) from None
        if isinstance(reason, Stopped):
            launcher.kill(signal.SIGTERM)
        raise
    _part()


def gathered(value: T) -> list[T]:
    """Each process's `value`, in the order of their ranks."""
    values: list[Any] = [value] * size()
    if size() > 1:
        with minding_peers():
            distributed.all_gather_object(values, value, _Place.hosts)
    return values


def highest(*numbers: int) -> list[int]:
    """Each number's maximum over the processes. This is cheap enough for every step."""
    values = torch.tensor(numbers)
    if size() > 1:
        with minding_peers():
            distributed.all_reduce(values, distributed.ReduceOp.MAX, _Place.hosts)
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


def on_each_node(work: Callable[[], T]) -> T:
    """Let each node's first process do the `work`, and give its outcome to that node's others."""
    with together():
        outcome: Any = None if _Place.local_rank else work()
    return gathered(outcome)[distributed.get_rank() - _Place.local_rank if size() > 1 else 0]


@contextmanager
def minding_peers() -> Iterator[None]:
    """Say in one line that a process has gone. Gloo has no class of error for that."""
    try:
        yield
    except RuntimeError as error:
        if size() > 1 and re.search("by peer|Broken pipe", str(error)):
            raise SharedError("another process of this run has stopped") from error
        raise


def _part() -> None:
    _Place.hosts, _Place.local_rank = None, 0
    distributed.destroy_process_group()
