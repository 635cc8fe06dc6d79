"""How the ranks of a run agree on things."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import distributed

from datamodules.errors import InputError, explain
from lightning_app.errors import AllRanksError


def highest(trainer: Trainer, number: int) -> int:
    """Return the maximum over the ranks. It goes from host to host, so none waits for its GPU."""
    if trainer.world_size == 1:
        return number
    value = torch.tensor(number)
    distributed.all_reduce(value, distributed.ReduceOp.MAX, _hosts(distributed.group.WORLD))
    return int(value)


def on_any_rank(trainer: Trainer, condition: bool) -> bool:
    """Whether a condition holds on at least one rank. Every rank must ask."""
    return bool(highest(trainer, int(condition)))


def on_rank_zero(trainer: Trainer, work: Callable[[], object]) -> None:
    """Let the first rank do the `work`, while the others wait. If it fails, it fails for all."""
    failure = None
    if trainer.is_global_zero:
        try:
            work()
        except (InputError, OSError) as error:
            failure = explain(error)
    if failure := trainer.strategy.broadcast(failure):
        raise AllRanksError(failure)


@cache
def _hosts(world: Any) -> Any:
    """Return a process group that works on tensors in the host's memory."""
    return world if distributed.get_backend() == "gloo" else distributed.new_group(backend="gloo")
