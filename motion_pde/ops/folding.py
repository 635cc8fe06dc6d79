"""One step on raw points is linear up to its activation, normalisation included.

A neighbour p of query q is described by the seven numbers (p - q, q, 1). The step's batch
statistics follow from their moments, so they can be folded into its weights before any neighbour
is visited.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from motion_pde.ops.plain import Balls, SharedMLP


def can_fold(mlp: SharedMLP, features: Tensor | None) -> bool:
    return features is None and len(mlp.linears) == 1


def fold(mlp: SharedMLP, balls: Balls, moments: Callable[[], Tensor]) -> Tensor:
    """The step before its activation, as one weight (7, c) on the seven numbers.

    Args:
        moments: gives their outer products (7, 7), summed in float64 over all padded balls.
    """
    [(weight, norm)] = mlp.steps()
    on_offset, on_point = weight.double().T.chunk(2)
    weight = torch.cat([on_offset / balls.radius + on_point, on_point])
    products = (moments() if norm.training else weight.new_zeros(7, 7))[:, :6] @ weight
    sums = torch.stack([products[6], (products[:6] * weight).sum(0)])
    scale, shift = norm.as_affine(sums, balls.index.numel())
    return torch.cat([weight * scale, shift[None]])
