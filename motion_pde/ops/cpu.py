"""The operations of `plain`, rearranged for a CPU. The mathematics is the same."""

import torch
from torch import Tensor, nn

from motion_pde.ops.fused import Activate, Extremes, FirstLayer, Gather, pack
from motion_pde.ops.kernels import first_layer, search
from motion_pde.ops.matmul import linear
from motion_pde.ops.plain import Balls, SharedMLP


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
    if features is None and len(mlp.linears) == 1:
        return _pool_points(mlp, balls, queries, xyz)
    return _pool_packed(mlp, balls, queries, xyz, xyz if features is None else features)


def _pool_points(mlp: SharedMLP, balls: Balls, queries: Tensor, xyz: Tensor) -> Tensor:
    """One step on raw points is linear up to its activation, normalisation included.

    Its batch statistics follow from the moments of the inputs, so they can be folded into the
    weights before any neighbour is visited.
    """
    [(weight, norm)] = mlp.steps()
    on_offset, on_point = weight.double().T.chunk(2)
    weight = torch.cat([on_offset / balls.radius + on_point, on_point])  # acts on (p - q, q)
    products = weight.new_zeros(len(xyz), 7, 7)
    if norm.training:
        first_layer.moments(queries, xyz, balls.index, products)
    moments = products.sum(0)[:, :6] @ weight  # (7, c)
    sums = torch.stack([moments[6], (moments[:6] * weight).sum(0)])
    scale, shift = _normalisation(norm, sums, balls.index.numel())
    folded = torch.cat([weight * scale, shift[None]]).to(xyz.dtype)
    return FirstLayer.apply(folded, balls, queries, xyz)


def _pool_packed(
    mlp: SharedMLP, balls: Balls, queries: Tensor, xyz: Tensor, features: Tensor
) -> Tensor:
    """Compute each distinct neighbour once, and count its repeats in the batch statistics."""
    (weight, norm), *later = mlp.steps()
    packing, padded = pack(balls, xyz.dtype), balls.index.numel()

    # The first map is applied before gathering. Its two halves nearly cancel, so never in bfloat16.
    with torch.autocast("cpu", enabled=False):
        support = linear(torch.cat([xyz / balls.radius, features], -1), weight)
        centre = (queries / balls.radius) @ weight[:, :3].T
    rows, sums = Gather.apply(support, centre, packing)

    for step, (weight, next_norm) in enumerate(later):
        if step:
            sums = torch.stack([(packing.repeats[:, None] * rows**n).sum(0) for n in (1, 2)])
        rows = Activate.apply(rows, _normalisation(norm, sums, padded))
        rows = linear(rows, weight).to(xyz.dtype)
        norm = next_norm

    # Normalising and activating keep a channel's order, or reverse it where the scale is negative.
    # So pool first, and do them to the winners alone.
    sign = torch.where(norm.weight < 0, -1, 1).to(xyz.dtype)
    winners, sums = Extremes.apply(rows, sign, packing)
    return Activate.apply(winners, _normalisation(norm, sums, padded)).view(*balls.count.shape, -1)


def _normalisation(norm: nn.BatchNorm1d, sums: Tensor, count: int) -> Tensor:
    """What `norm` does to `count` rows, given their `sums` and sums of squares (2, c).

    Returns the scale and the shift (2, c). In training it updates the running statistics.
    """
    assert norm.running_mean is not None and norm.running_var is not None
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        mean, square = sums.double() / count
        variance = (square - mean * mean).clamp(min=0)
        with torch.no_grad():
            assert norm.num_batches_tracked is not None
            seen = norm.num_batches_tracked.add_(1)
            momentum = 1 / int(seen) if norm.momentum is None else norm.momentum
            unbiased = variance * count / max(count - 1, 1)
            norm.running_mean.lerp_(mean.to(norm.running_mean), momentum)
            norm.running_var.lerp_(unbiased.to(norm.running_var), momentum)
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return torch.stack([scale, norm.bias - mean * scale]).to(norm.weight.dtype)
