"""What the learner needs to know when a batch is spread over several processes."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


class Share(Protocol):
    """One process's rows of a batch of `total`.

    Random values are drawn for the whole batch, and each process keeps its `own`. So a row's draw
    depends on its place in the batch, and not on which process has it.
    """

    @property
    def total(self) -> int: ...

    def own(self, rows: Tensor) -> Tensor:
        """This process's part of `rows` (total, ...)."""

    def gather(self, rows: Tensor) -> Tensor:
        """Every process's `rows`, as (total, ...), with their gradients."""

    def mean(self, own_mean: Tensor) -> Tensor:
        """The mean over the whole batch, given that over this process's rows."""


@dataclass(frozen=True)
class Whole:
    """The share of a process that works alone."""

    total: int

    def own(self, rows: Tensor) -> Tensor:
        return rows

    gather = own

    def mean(self, own_mean: Tensor) -> Tensor:
        return own_mean
