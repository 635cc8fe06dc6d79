"""The pooling kernels as differentiable functions."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function

from motion_pde.ops.kernels import first_layer, rows
from motion_pde.ops.matmul import linear, sum_of_outer_products
from motion_pde.ops.plain import SLOPE, Balls

WEIGHT_BLOCKS = 16  # each holds a whole gradient of a weight, and is one thread's work


class Packing(NamedTuple):
    """Balls without their padding. `kernels.rows` describes the fields."""

    indices: Tensor
    start: Tensor
    repeats: Tensor


def pack(balls: Balls, dtype: torch.dtype) -> Packing:
    sizes = balls.count.flatten().clamp(min=1)
    start = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
    repeats = torch.ones(int(start[-1]), dtype=dtype)
    repeats[start[:-1]] += balls.index.shape[-1] - sizes
    return Packing(balls.index, start, repeats)


def partial_sums(values: Tensor) -> Tensor:
    """Room (blocks, 2, c) to sum `values` (rows, c) in blocks short enough for float32."""
    blocks = 4 * (len(values) // 1024 + 1)
    return values.new_empty(blocks, 2, values.shape[1], dtype=_at_least_float32(values))


class FirstLayer(Function):
    """Leaky ReLU of each ball's largest (p - q, q, 1) @ `weight` (7, c): (frames, queries, c)."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, balls: Balls, queries: Tensor, xyz: Tensor) -> Tensor:
        out = weight.new_empty(*balls.count.shape, weight.shape[1])
        winner = torch.empty_like(out, dtype=torch.int32)
        weight = weight.contiguous()
        first_layer.forward(queries, xyz, balls.index, balls.count, weight, SLOPE, out, winner)
        ctx.save_for_backward(queries, xyz, out, winner)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        d_weight = d_out.new_empty(len(d_out), 7, d_out.shape[2])
        first_layer.backward(*ctx.saved_tensors, SLOPE, d_out.contiguous(), d_weight)
        return d_weight.sum(0), None, None, None


class Gather(Function):
    """Packed rows (rows, c) of `support` less `centre`, and their float64 sums (2, c)."""

    @staticmethod
    def forward(
        ctx: Any, support: Tensor, centre: Tensor, packing: Packing
    ) -> tuple[Tensor, Tensor]:
        out = support.new_empty(len(packing.repeats), support.shape[2])
        sums = partial_sums(out)
        rows.gather(support.contiguous(), centre.contiguous(), *packing, out, sums)
        ctx.save_for_backward(*packing, out)
        ctx.shapes = support.shape, centre.shape
        return out, sums.sum(0, dtype=torch.float64)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        d_support, d_centre = map(d_out.new_empty, ctx.shapes)
        d_out, d_sums = d_out.contiguous(), d_sums.to(d_out).contiguous()
        rows.gather_backward(*ctx.saved_tensors, d_out, d_sums, d_support, d_centre)
        return d_support, d_centre, None


class Summed(Function):
    """Packed `values` (rows, c) as they are, for `Activate` alone, and their sums (2, c)."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, repeats: Tensor) -> tuple[Tensor, Tensor]:
        rows.add_up(values, repeats, sums := partial_sums(values))
        ctx.save_for_backward(values, repeats)
        return values.view_as(values), sums.sum(0, dtype=torch.float64)

    @staticmethod
    def backward(ctx: Any, d_values: Tensor, d_sums: Tensor) -> tuple[Tensor, None]:
        # `Activate` has made this gradient for nobody else, so it can be added to in place.
        rows.add_up_backward(*ctx.saved_tensors, d_sums.to(d_values).contiguous(), d_values)
        return d_values, None


class Activate(Function):
    """Leaky ReLU of `values` (rows, c) under `affine` (2, c), written as `dtype`."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, affine: Tensor, dtype: torch.dtype) -> Tensor:
        out = torch.empty_like(values, dtype=dtype)
        rows.activate(values, affine, SLOPE, out)
        ctx.save_for_backward(values, affine)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, None]:
        values, affine = ctx.saved_tensors
        d_values, d_affine = torch.empty_like(values), partial_sums(values)
        rows.activate_backward(values, affine, SLOPE, d_out.contiguous(), d_values, d_affine)
        return d_values, d_affine.sum(0), None


class Extremes(Function):
    """Each ball's extreme (balls, c) of packed `values`, and all rows' float64 sums (2, c)."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, sign: Tensor, packing: Packing) -> tuple[Tensor, Tensor]:
        out, winner, sums = _extremes(values, sign, packing)
        ctx.save_for_backward(values, packing.start, packing.repeats, winner)
        return out, sums

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        d_values = torch.empty_like(ctx.saved_tensors[0])
        d_out, d_sums = d_out.contiguous(), d_sums.to(d_out).contiguous()
        rows.extremes_backward(*ctx.saved_tensors, d_out, d_sums, d_values)
        return d_values, None, None


class ExtremesOfProduct(Function):
    """`Extremes` of `values` (rows, a) times the transpose of `weight` (c, a), for full balls.

    The product's gradient (rows, c) is never formed. It has one entry for each ball and channel,
    and a part from the sums that is linear in the product. So both of its own products with
    `values` and `weight` need only (a, a) matrices, and a pass over the winners.
    """

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, weight: Tensor, sign: Tensor, packing: Packing
    ) -> tuple[Tensor, Tensor]:
        out, winner, sums = _extremes(linear(values, weight.to(values.dtype)), sign, packing)
        ctx.save_for_backward(values, weight, packing.start, packing.repeats, winner)
        return out, sums

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        values, weight, start, repeats, _ = ctx.saved_tensors
        d_total, d_squares = d_sums.to(weight)
        scaled = 2 * d_squares[:, None] * weight

        d_values = linear(values, (weight.T @ scaled).to(values.dtype)).contiguous()
        d_weight = weight.new_empty(WEIGHT_BLOCKS, *weight.shape)
        totals = weight.new_empty(WEIGHT_BLOCKS, weight.shape[1])
        gradients = d_out.contiguous(), d_total @ weight, d_values, d_weight, totals
        rows.winners_backward(*ctx.saved_tensors, *gradients)

        # Only a ball's first row is ever repeated.
        firsts = values[start[:-1]].to(weight.dtype)
        moments = sum_of_outer_products(values, values).to(weight.dtype)
        moments += firsts.T @ (firsts * (repeats[start[:-1], None] - 1))
        from_sums = scaled @ moments + d_total[:, None] * totals.sum(0)
        return d_values, d_weight.sum(0) + from_sums, None, None


def _extremes(values: Tensor, sign: Tensor, packing: Packing) -> tuple[Tensor, Tensor, Tensor]:
    """Return each ball's extreme and its row, both (balls, c), and the float64 sums (2, c)."""
    out = sign.new_empty(len(packing.start) - 1, values.shape[1])
    winner, sums = torch.empty_like(out, dtype=torch.int32), partial_sums(values)
    rows.extremes(values, packing.start, packing.repeats, sign, out, winner, sums)
    return out, winner, sums.sum(0, dtype=torch.float64)


def _at_least_float32(values: Tensor) -> torch.dtype:
    return torch.promote_types(values.dtype, torch.float32)
