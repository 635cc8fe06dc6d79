"""The operations as one would write them in PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from motion_pde.ops.norm import BatchNorm

SLOPE = 0.2


@dataclass
class Balls:
    """Each query's neighbours.

    Attributes:
        index: (frames, queries, k) int32, padded with the first hit. An empty ball holds point 0.
        count: (frames, queries) int32, the hits among those k.
        radius: the radius searched.
    """

    index: Tensor
    count: Tensor
    radius: float


class SharedMLP(nn.Module):
    """Steps of linear map, batch normalisation and leaky ReLU, applied to every neighbour."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.linears = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in pairwise(widths))
        self.norms = nn.ModuleList(BatchNorm(width) for width in widths[1:])

    def steps(self) -> list[tuple[Tensor, BatchNorm]]:
        """Each step's weight (out, in) and normalisation."""
        return list(zip(self.linears.parameters(), self.norms, strict=True))  # type: ignore[arg-type]

    def forward(self, rows: Tensor) -> Tensor:
        """(rows, widths[0]) to (rows, widths[-1])."""
        for weight, norm in self.steps():
            rows = nn.functional.leaky_relu(norm(rows @ weight.T), SLOPE)
        return rows


def take(values: Tensor, index: Tensor) -> Tensor:
    """Rows of `values` (frames, n, c) at `index` (frames, ...), as (frames, ..., c)."""
    frames = torch.arange(len(values), device=values.device)
    return values[frames.view(-1, *[1] * (index.ndim - 1)), index]


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Between `a` (frames, m, 3) and `b` (frames, n, 3), as (frames, m, n).

    Always float32, summed in the order x, y, z, so that every implementation picks the same points.
    """
    x, y, z = (a[:, :, None, axis].float() - b[:, None, :, axis].float() for axis in range(3))
    return x * x + y * y + z * z


def farthest_points(xyz: Tensor, count: int) -> Tensor:
    """Farthest point sampling of (frames, n, 3), as int32 indices (frames, count).

    It starts at point 0, and ties go to the lowest index.
    """
    chosen = torch.zeros(len(xyz), count, dtype=torch.int32, device=xyz.device)
    gap = torch.full(xyz.shape[:2], torch.inf, dtype=torch.float32, device=xyz.device)
    for step in range(1, count):
        newest = take(xyz, chosen[:, step - 1 : step])
        gap = torch.minimum(gap, squared_distances(newest, xyz)[:, 0])
        chosen[:, step] = gap.argmax(1)
    return chosen


def ball_query(queries: Tensor, xyz: Tensor, radius: float, k: int) -> Balls:
    """The first k points of `xyz` (frames, n, 3) nearer than `radius` to (frames, queries, 3)."""
    n = xyz.shape[1]
    order = torch.arange(n, dtype=torch.int32, device=xyz.device)
    index = torch.where(squared_distances(queries, xyz) < radius * radius, order, n)
    index = nn.functional.pad(
        index.topk(min(k, n), largest=False).values, (0, max(k - n, 0)), value=n
    )
    hit = index < n
    return Balls(torch.where(hit, index, index[..., :1] % n), hit.sum(-1).int(), radius)


def pool_balls(
    mlp: SharedMLP, balls: Balls, queries: Tensor, xyz: Tensor, features: Tensor | None
) -> Tensor:
    """Run `mlp` on each neighbour's offset and feature, and keep each ball's maximum.

    Args:
        queries: (frames, queries, 3), the balls' centres.
        xyz: (frames, n, 3), the points that `balls` indexes.
        features: (frames, n, c), or None where a point's feature is its position.

    Returns:
        (frames, queries, mlp's last width).
    """
    offsets = (take(xyz, balls.index) - queries[:, :, None]) / balls.radius
    rows = torch.cat([offsets, take(xyz if features is None else features, balls.index)], -1)
    return mlp(rows.flatten(0, 2)).view(*balls.index.shape, -1).max(2).values
