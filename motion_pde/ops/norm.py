"""Batch normalisation that can work from sums, and over the batches of several processes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class BatchNorm(nn.BatchNorm1d):
    """PyTorch's own, until it is given `sum_over_processes`, a differentiable all-reduce."""

    sum_over_processes: Callable[[Tensor], Tensor] | None = None

    def forward(self, rows: Tensor) -> Tensor:
        """(rows, c) to the same."""
        if not (self.training and self.sum_over_processes):
            return super().forward(rows)
        wide = rows.to(self.weight.dtype)
        variance, mean = (part.double() for part in torch.var_mean(wide, 0, correction=0))
        sums = len(rows) * torch.stack([mean, variance + mean * mean])
        scale, shift = self.as_affine(sums, len(rows))
        return shift.addcmul(wide, scale).to(rows.dtype)

    def as_affine(self, sums: Tensor, rows: int) -> Tensor:
        """What it does to so many `rows`, given their `sums` and sums of squares (2, c).

        Returns the scale and the shift (2, c). In training it updates the running statistics.
        """
        assert self.running_mean is not None and self.running_var is not None
        mean, variance = self.running_mean, self.running_var
        if self.training:
            totals = nn.functional.pad(sums.double(), (0, 0, 0, 1), value=rows)
            if self.sum_over_processes:
                totals = self.sum_over_processes(totals)
            count = totals[2].detach()
            mean, square = totals[:2] / count
            variance = (square - mean * mean).clamp(min=0)
            self._track(mean, variance * count / (count - 1).clamp(min=1))
        scale = self.weight * (variance + self.eps).rsqrt()
        return torch.stack([scale, self.bias - mean * scale]).to(self.weight.dtype)

    @torch.no_grad()
    def _track(self, mean: Tensor, variance: Tensor) -> None:
        assert self.num_batches_tracked is not None
        seen = self.num_batches_tracked.add_(1)
        momentum = 1 / int(seen) if self.momentum is None else self.momentum
        for running, now in ((self.running_mean, mean), (self.running_var, variance)):
            assert running is not None
            running.lerp_(now.to(running), momentum)
