"""A light head that sees the order of the frames. It is no part of the paper."""

import torch
from torch import Tensor, nn

from motion_pde.ops.norm import BatchNorm

SPAN = 3  # frames that the convolution sees


class TemporalHead(nn.Module):
    """The paper's maximum over all tokens, beside the maximum of a convolution along time.

    Both are normalised over the batch, which must hold at least two clips in training.

    Args:
        width: Channels of the encoder's tokens.
        channels: Channels of the convolution.
    """

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.width = width + channels
        self.convolution = nn.Linear(SPAN * width, channels, bias=False)
        self.norm, self.last_norm = BatchNorm(channels), BatchNorm(self.width)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, time, place, c) to (batch, c + channels)."""
        frames = features.max(2).values
        padded = nn.functional.pad(frames, (0, 0, SPAN // 2, SPAN // 2))
        spans = padded.unfold(1, SPAN, 1).flatten(2)  # (batch, time, c * SPAN)
        changes = nn.functional.leaky_relu(self.norm(self.convolution(spans.flatten(0, 1))), 0.2)
        both = torch.cat([frames, changes.unflatten(0, frames.shape[:2])], 2)
        return self.last_norm(both.max(1).values)
