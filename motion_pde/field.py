"""The motion field: how the density of the points changes from frame to frame."""

import math

import torch
from torch import Tensor

from motion_pde.encoder import following

GRID = (10, 10, 7)  # cells along x, y and z
CELLS = math.prod(GRID)
SPACING = 4 / 15  # between two cells. A body at rest has a radius of 1
BLUR = 0.18  # the standard deviation of a cell's Gaussian
POINTS = 512  # the most that are used of a frame, and its whole mass
GAIN = 10  # which brings the changes of a moving body near to unit size


@torch.no_grad()
def motion_field(clips: Tensor) -> Tensor:
    """From `clips` (batch, time, points, 3) to (batch, time, CELLS).

    For each cell of a grid at the clip's mean depth, it is the change of log(1 + mass) until the
    next frame. The last frame has none.
    """
    with torch.autocast(clips.device.type, enabled=False):
        x, y, z = clips[:, :, :: math.ceil(clips.shape[2] / POINTS)].movedim(3, 0).contiguous()
        across, down, deep = map(_weights, (x, y, z - z.mean((1, 2), keepdim=True)), GRID)
        mass = across @ (down[:, :, :, None] * deep[:, :, None]).flatten(2, 3).mT
        state = GAIN * (mass.flatten(2) * (POINTS / x.shape[2])).log1p()
        return following(state) - state


def _weights(coordinates: Tensor, cells: int) -> Tensor:
    """(batch, time, points) to each point's weight in each cell, (batch, time, cells, points)."""
    numbers = torch.arange(cells, dtype=coordinates.dtype, device=coordinates.device)
    centres = SPACING * (numbers - (cells - 1) / 2)
    exponents = (coordinates[:, :, None] - centres[:, None]).square_().mul_(-0.5 / BLUR**2)
    return exponents.clamp_(min=-20).exp_()  # far points would give denormals, which are slow
