"""Arithmetic over a batch that is spread over several processes.

Every process computes the loss of the whole batch. Summing the gradients of those equal losses
counts each row once for each process, and DDP's averaging undoes just that.
"""

from dataclasses import dataclass
from typing import Any

import torch.distributed
from torch import Tensor
from torch.autograd import Function


@dataclass(frozen=True)
class Share:
    """This process's rows, from `start` up to `stop`, of a batch of `total`."""

    start: int
    stop: int
    total: int

    @property
    def is_whole(self) -> bool:
        return self.stop - self.start == self.total

    def own(self, rows: Tensor) -> Tensor:
        """This process's part of `rows` (total, ...)."""
        return rows[self.start : self.stop]

    def gather(self, rows: Tensor) -> Tensor:
        """Every process's `rows`, as (total, ...), with their gradients."""
        if self.is_whole:
            return rows
        before, after = (
            rows.new_zeros(n, *rows.shape[1:]) for n in (self.start, self.total - self.stop)
        )
        return sum_over_processes(torch.cat([before, rows, after]))

    def mean(self, own_mean: Tensor) -> Tensor:
        """The mean over the whole batch, given that over this process's rows."""
        if self.is_whole:
            return own_mean
        return sum_over_processes(own_mean * ((self.stop - self.start) / self.total))


def sum_over_processes(tensor: Tensor) -> Tensor:
    return _Sum.apply(tensor)


class _Sum(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return sum_over_processes(gradient)
