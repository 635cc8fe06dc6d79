"""The operations of `plain`, rearranged for a CPU. The mathematics is the same."""

import torch
from torch import Tensor

from motion_pde.ops.folding import can_fold, fold
from motion_pde.ops.fused import (
    Activate,
    Extremes,
    ExtremesOfProduct,
    FirstLayer,
    Gather,
    Summed,
    pack,
)
from motion_pde.ops.kernels import first_layer, search
from motion_pde.ops.matmul import linear
from motion_pde.ops.plain import Balls, SharedMLP

WINNER_COST = 5  # how much slower a multiplication is for a winner than in a matrix product


def farthest_points(xyz: Tensor, count: int) -> Tensor:
    chosen = torch.empty(len(xyz), count, dtype=torch.int32)
    search.farthest_points(xyz.float().contiguous(), chosen)
    return chosen


def ball_query(queries: Tensor, xyz: Tensor, radius: float, k: int) -> Balls:
    count = torch.empty(queries.shape[:2], dtype=torch.int32)
    index = count.new_empty(*count.shape, k)
    limit = torch.tensor(radius * radius, dtype=torch.float32).numpy()[()]
    search.ball_query(queries.float().contiguous(), xyz.float().contiguous(), limit, index, count)
    return Balls(index, count, radius)


def pool_balls(
    mlp: SharedMLP, balls: Balls, queries: Tensor, xyz: Tensor, features: Tensor | None
) -> Tensor:
    queries, xyz = queries.contiguous(), xyz.contiguous()
    if can_fold(mlp, features):
        weight = fold(mlp, balls, lambda: _moments(queries, xyz, balls.index))
        return FirstLayer.apply(weight.to(xyz.dtype), balls, queries, xyz)
    return _pool_packed(mlp, balls, queries, xyz, features)


def _moments(queries: Tensor, xyz: Tensor, index: Tensor) -> Tensor:
    """The neighbours' summed outer products (7, 7), in float64."""
    products = torch.empty(len(xyz), 7, 7, dtype=torch.float64)
    first_layer.moments(queries, xyz, index, products)
    return products.sum(0)


def _pool_packed(
    mlp: SharedMLP, balls: Balls, queries: Tensor, xyz: Tensor, features: Tensor | None
) -> Tensor:
    """Compute each distinct neighbour once, and count its repeats in the batch statistics.

    Under autocast, the inputs of the large products are written in bfloat16. All statistics, and
    everything that is computed from coordinates, stay as wide as `xyz`.
    """
    (weight, norm), *later = mlp.steps()
    packing, padded = pack(balls, xyz.dtype), balls.index.numel()
    is_reduced = torch.is_autocast_enabled("cpu") and xyz.dtype == torch.float32
    operand_type = torch.bfloat16 if is_reduced else xyz.dtype

    support, centre = _first_map(weight, balls.radius, queries, xyz, features)
    rows, sums = Gather.apply(support, centre, packing)
    for step, (weight, next_norm) in enumerate(later, 1):
        rows = Activate.apply(rows, norm.as_affine(sums, padded), operand_type)
        norm = next_norm
        if step < len(later):
            rows, sums = Summed.apply(linear(rows, weight.to(rows)).to(xyz.dtype), packing.repeats)

    # Normalising and activating keep a channel's order, or reverse it where the scale is negative.
    # So pool first, and do them to the winners alone.
    sign = torch.where(norm.weight < 0, -1, 1).to(xyz.dtype)
    if not later:
        winners, sums = Extremes.apply(rows, sign, packing)
    elif _has_sparse_gradient(len(rows) / balls.count.numel(), *weight.shape):
        winners, sums = ExtremesOfProduct.apply(rows, weight, sign, packing)
    else:
        winners, sums = Extremes.apply(linear(rows, weight.to(rows)), sign, packing)
    pooled = Activate.apply(winners, norm.as_affine(sums, padded), xyz.dtype)
    return pooled.view(*balls.count.shape, -1)


def _first_map(
    weight: Tensor, radius: float, queries: Tensor, xyz: Tensor, features: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Apply an MLP's first linear map before gathering: a row is its point's less its query's.

    Returns:
        The points' part (frames, n, c), and the queries' part (frames, queries, c).
    """
    on_offset = (weight[:, :3].T / radius).contiguous()  # as (3, c), its gradient is the faster
    from_features = None if features is None else linear(features, weight[:, 3:].contiguous())

    with torch.autocast("cpu", enabled=False):  # the two parts nearly cancel
        centre = queries @ on_offset
        if from_features is None:
            return xyz @ (on_offset + weight[:, 3:].T), centre
        support = from_features.to(xyz.dtype).flatten(0, 1).addmm(xyz.flatten(0, 1), on_offset)
        return support.unflatten(0, xyz.shape[:2]), centre


def _has_sparse_gradient(rows_per_ball: float, outputs: int, inputs: int) -> bool:
    """Whether `ExtremesOfProduct` saves more multiplications than its pass over winners costs."""
    return rows_per_ball * (outputs - inputs) > WINNER_COST * outputs
