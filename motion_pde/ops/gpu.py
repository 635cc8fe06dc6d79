"""The operations of `plain` through Triton. No shape depends on a value, so none waits for the GPU.

The searches and a one-step first layer have kernels. Deeper layers are matrix products, which
`plain` already gives to the tensor cores.
"""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

from motion_pde.ops import plain
from motion_pde.ops.folding import can_fold, fold
from motion_pde.ops.plain import SLOPE, Balls, SharedMLP

MOST_POINTS = 16_384  # of a frame that is sampled in registers
BALLS, CHANNELS = 32, 64  # in a tile of the first layer
# A fused multiply-add rounds once where PyTorch rounds twice, which would break ties differently.
EXACT = {"enable_fp_fusion": False}


class KernelError(RuntimeError):
    """A kernel could not be compiled or launched."""


def launch(kernel: str, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Run one of `gpu_kernels` on the device of its first argument."""
    try:
        with torch.cuda.device_of(arguments[0]):
            kernels = import_module("motion_pde.ops.gpu_kernels")
            getattr(kernels, kernel)[grid](*arguments, **constants)
    except Exception as error:  # no Triton, no C compiler, an old driver or an old card
        raise KernelError(f"the GPU kernel {kernel} could not start ({error})") from error


def farthest_points(xyz: Tensor, count: int) -> Tensor:
    frames, n, _ = xyz.shape
    if n > MOST_POINTS:
        return plain.farthest_points(xyz, count)
    chosen = xyz.new_empty(frames, count, dtype=torch.int32)
    warps = min(max(_power_of_2(n) // 256, 1), 16)
    sizes = {"COUNT": count, "POINTS": _power_of_2(n), "num_warps": warps}
    launch("farthest_points", (frames,), xyz.float().contiguous(), chosen, n, **sizes, **EXACT)
    return chosen


def ball_query(queries: Tensor, xyz: Tensor, radius: float, k: int) -> Balls:
    (frames, per_frame, _), n = queries.shape, xyz.shape[1]
    count = xyz.new_empty(frames, per_frame, dtype=torch.int32)
    index = count.new_empty(frames, per_frame, k)
    tensors = queries.float().contiguous(), xyz.float().contiguous(), index, count
    tile = {"BALLS": 4, "POINTS": min(_power_of_2(n), 256), "SLOTS": _power_of_2(k)}
    grid = frames, _blocks(per_frame, tile["BALLS"])
    launch("ball_query", grid, *tensors, float(radius * radius), per_frame, n, k, **tile, **EXACT)
    return Balls(index, count, radius)


def pool_balls(
    mlp: SharedMLP, balls: Balls, queries: Tensor, xyz: Tensor, features: Tensor | None
) -> Tensor:
    if not can_fold(mlp, features):
        return plain.pool_balls(mlp, balls, queries, xyz, features)
    inputs = queries.contiguous(), xyz.contiguous(), balls.index.contiguous()
    return FirstLayer.apply(fold(mlp, balls, lambda: _moments(*inputs)).to(xyz.dtype), *inputs)


def _moments(queries: Tensor, xyz: Tensor, index: Tensor) -> Tensor:
    """The neighbours' summed outer products (7, 7), in float64."""
    sizes, k = _sizes(queries, xyz), index.shape[2]
    sums, tile = xyz.new_empty(sizes[0], 3, 4), {"BALLS": 16, "SLOTS": _power_of_2(k)}
    grid = (_blocks(len(sums), tile["BALLS"]),)
    launch("moments", grid, queries, xyz, index, sums, *sizes, k, **tile)
    sums, centres = (
        sums.double(),
        nn.functional.pad(queries.flatten(0, 1).double(), (0, 1), value=1),
    )
    cross = sums[:, :, 3].T @ centres
    upper, lower = [sums[:, :, :3].sum(0), cross], [cross.T, k * centres.T @ centres]
    return torch.cat([torch.cat(upper, 1), torch.cat(lower, 1)])


class FirstLayer(Function):
    """Leaky ReLU of each ball's largest (p - q, q, 1) @ `weight` (7, c): (frames, queries, c)."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, queries: Tensor, xyz: Tensor, index: Tensor) -> Tensor:
        out = weight.new_empty(*queries.shape[:2], weight.shape[1])
        winner = torch.empty_like(out, dtype=torch.int32)
        ctx.sizes = *_sizes(queries, xyz), weight.shape[1]
        ctx.grid = _blocks(ctx.sizes[0], BALLS), _blocks(weight.shape[1], CHANNELS)
        ctx.tile = {"SLOPE": SLOPE, "BALLS": BALLS, "CHANNELS": CHANNELS}
        tensors = queries, xyz, index, weight.contiguous(), out, winner
        launch("first_layer", ctx.grid, *tensors, *ctx.sizes, K=index.shape[2], **ctx.tile)
        ctx.save_for_backward(queries, xyz, out, winner)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        d_weight = d_out.new_empty(ctx.grid[0], 7, d_out.shape[2])
        tensors = *ctx.saved_tensors, d_out.contiguous(), d_weight
        launch("first_layer_backward", ctx.grid, *tensors, *ctx.sizes, **ctx.tile)
        return d_weight.sum(0), None, None, None


def _sizes(queries: Tensor, xyz: Tensor) -> tuple[int, int, int]:
    """The balls in all, the balls in a frame, and the points in a frame."""
    return len(queries) * queries.shape[1], queries.shape[1], xyz.shape[1]


def _power_of_2(n: int) -> int:
    """The least that holds `n`, and is at least 2."""
    return 1 << max(n - 1, 1).bit_length()


def _blocks(n: int, size: int) -> int:
    return -(-n // size)
