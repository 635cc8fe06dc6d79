"""The parts that the encoder and the generator share."""

import torch
from torch import Tensor, nn

STEP_CHANNELS = 64


def to_patches(clips: Tensor, patch: int) -> Tensor:
    """(n, frames, joints, 3) to (n, frames / patch, joints, patch * 3)."""
    return clips.unflatten(1, (-1, patch)).transpose(2, 3).flatten(3)


def from_patches(patches: Tensor) -> Tensor:
    """The inverse of `to_patches`."""
    return patches.unflatten(3, (-1, 3)).transpose(2, 3).flatten(1, 2)


def embed_steps(steps: Tensor, dtype: torch.dtype) -> Tensor:
    """Diffusion steps (n,) as sines and cosines (n, STEP_CHANNELS)."""
    frequencies = torch.logspace(0, -4, STEP_CHANNELS // 2, dtype=dtype, device=steps.device)
    angles = steps[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], 1)


class Embedding(nn.Module):
    """Eq. 27-28: a token for each patch of each joint, marked with its joint and its time."""

    def __init__(self, times: int, joints: int, patch: int, width: int) -> None:
        super().__init__()
        self.patch, self.project = patch, nn.Linear(3 * patch, width)
        self.time = nn.Parameter(0.5 * torch.randn(times, 1, width))
        self.joint = nn.Parameter(0.5 * torch.randn(joints, width))

    def forward(self, clips: Tensor) -> Tensor:
        """(n, frames, joints, 3) to (n, times * joints, width)."""
        tokens = self.project(to_patches(clips, self.patch)) + (self.time + self.joint)
        return tokens.flatten(1, 2)


class Attention(nn.Module):
    """Multi-head self-attention over (n, tokens, width)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.project(tokens).unflatten(2, (3, self.heads, -1))
        # On a CPU, the gradient of attention is many times slower in bfloat16.
        dtype = torch.promote_types(parts.dtype, torch.float32) if parts.is_cpu else None
        queries, keys, values = (part.transpose(1, 2) for part in parts.to(dtype=dtype).unbind(2))
        with torch.autocast("cpu", enabled=False):
            mixed = nn.functional.scaled_dot_product_attention(queries, keys, values)
        return self.merge(mixed.transpose(1, 2).flatten(2))


def feed_forward(width: int, expansion: int) -> nn.Module:
    hidden = expansion * width
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
