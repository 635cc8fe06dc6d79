"""A light head that sees the order of the frames. It is no part of the paper."""

import torch
from torch import Tensor, nn

from motion_pde.ops.norm import BatchNorm

SPAN = 3  # frames that the convolution sees


class TemporalHead(nn.Module):
    """The paper's maximum over all tokens, beside the maximum of a convolution along time.

    Args:
        width: Channels of the encoder's tokens.
        channels: Channels of the convolution.
    """

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.width = width + channels
        self.convolution = nn.Linear(SPAN * width, channels, bias=False)
        self.norm = BatchNorm(channels)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, time, place, c) to (batch, c + channels)."""
        frames = features.max(2).values
        padded = nn.functional.pad(frames, (0, 0, SPAN // 2, SPAN // 2))
        spans = padded.unfold(1, SPAN, 1).flatten(2)  # (batch, time, c * SPAN)
        changes = nn.functional.leaky_relu(self.norm(self.convolution(spans.flatten(0, 1))), 0.2)
        return torch.cat([frames, changes.unflatten(0, frames.shape[:2])], 2).max(1).values
