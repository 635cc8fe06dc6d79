"""Sampling, grouping and pooling of point clouds.

`plain` is the obvious PyTorch code: the definition, the oracle in tests, and the fallback.
`cpu` gives the same results through the Numba loops in `kernels`, and `gpu` through Triton.
"""

from typing import Literal, Protocol

from torch import Tensor

from motion_pde.ops import cpu, gpu, plain
from motion_pde.ops.plain import Balls, SharedMLP

__all__ = ["Balls", "Kernels", "Operations", "SharedMLP", "operations_for"]

Kernels = Literal["auto", "plain"]


class Operations(Protocol):
    """What every implementation offers. `plain` documents each function."""

    def farthest_points(self, xyz: Tensor, count: int) -> Tensor: ...

    def ball_query(self, queries: Tensor, xyz: Tensor, radius: float, k: int) -> Balls: ...

    def pool_balls(
        self, mlp: SharedMLP, balls: Balls, queries: Tensor, xyz: Tensor, features: Tensor | None
    ) -> Tensor: ...


def operations_for(xyz: Tensor, kernels: Kernels = "auto") -> Operations:
    """The fastest implementation for these points. Only `plain` has gradients for coordinates."""
    if kernels == "plain" or xyz.requires_grad:
        return plain
    if xyz.is_cuda:
        return gpu
    return cpu if xyz.is_cpu else plain
