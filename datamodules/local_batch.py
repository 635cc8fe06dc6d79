"""Arithmetic over a batch that is spread over several ranks.

Every rank computes the loss of the whole batch. Summing the gradients of those equal losses counts
each row once for each rank, and DDP's averaging undoes just that.
"""

from typing import Any, NamedTuple

import torch.distributed
from torch import Tensor
from torch.autograd import Function


class LocalBatch(NamedTuple):
    """This rank's rows, from `start` up to `stop`, of a batch of `total` rows."""

    start: int
    stop: int
    total: int

    @property
    def rows(self) -> slice:
        """The slice that selects this rank's rows from a tensor (total, ...)."""
        return slice(self.start, self.stop)

    @property
    def is_whole(self) -> bool:
        """Whether this rank has all the rows."""
        return self.stop - self.start == self.total

    def gather(self, rows: Tensor) -> Tensor:
        """Return every rank's `rows`, as (total, ...), with their gradients."""
        if self.is_whole:
            return rows
        before = rows.new_zeros(self.start, *rows.shape[1:])
        after = rows.new_zeros(self.total - self.stop, *rows.shape[1:])
        return all_reduce(torch.cat([before, rows, after]))

    def mean(self, local_mean: Tensor) -> Tensor:
        """Return the mean over the whole batch, given that over this rank's rows."""
        if self.is_whole:
            return local_mean
        return all_reduce(local_mean * ((self.stop - self.start) / self.total))


def all_reduce(tensor: Tensor) -> Tensor:
    """Return the sum of `tensor` over the ranks, with its gradient."""
    return _AllReduce.apply(tensor)


class _AllReduce(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return all_reduce(gradient)
