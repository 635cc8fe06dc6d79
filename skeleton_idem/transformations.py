"""What is done to a clip before the encoder sees it (Section 3.2).

Clips are (n, frames, joints, 3), in metres. Each clip gets its own draw.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

GREATEST_WARP = 0.15


@dataclass
class Transformations:
    """Each clip is warped in time and turned, either sheared or jittered, and then gets noise.

    Args:
        shear: Limit of the off-diagonal entries of the shear matrix.
        jitter_chance: Share of the clips that are jittered, and not sheared.
        jitter_joints: Share of the joints that are jittered. The paper's is 15 of 25.
        noise: Standard deviation of the Gaussian noise, in metres.
        warp: Limit of each shift in time, as a share of the clip. The paper has none.
        yaw: Limit of a turn about the vertical axis, in radians. The paper has none.
    """

    shear: float = 1.0
    jitter_chance: float = 0.5
    jitter_joints: float = 0.6
    noise: float = 0.005
    warp: float = 0.0
    yaw: float = 0.0

    def __post_init__(self) -> None:
        if not (0 <= self.jitter_chance <= 1 and 0 <= self.jitter_joints <= 1):
            raise ValueError("jitter_chance and jitter_joints must be from 0 to 1")
        if not all(0 <= limit < 10 for limit in (self.shear, self.noise, self.yaw)):
            raise ValueError("shear, noise and yaw must be at least 0 and under 10")
        if not 0 <= self.warp <= GREATEST_WARP:
            raise ValueError(f"warp must be from 0 to {GREATEST_WARP}, or time could run backwards")

    def apply(self, clips: Tensor) -> Tensor:
        clips = warp(clips, self.warp) if self.warp else clips
        clips = turn(clips, self.yaw) if self.yaw else clips
        jittered = jitter(clips, round(self.jitter_joints * clips.shape[2]))
        clips = torch.where(_toss(clips, self.jitter_chance), jittered, shear(clips, self.shear))
        return clips + self.noise * torch.randn_like(clips)


def warp(clips: Tensor, limit: float) -> Tensor:
    """Move the start and the end by up to `limit`, and vary the speed smoothly between them.

    Before its first frame and after its last, a clip holds its pose.
    """
    n, frames = clips.shape[:2]
    start, end, bend, wave = clips.new_empty(4, n, 1).uniform_(-limit, limit)
    times = torch.linspace(0, 1, frames, dtype=clips.dtype, device=clips.device)
    times = times + bend * (math.pi * times).sin() + wave / 2 * (2 * math.pi * times).sin()
    places = (frames - 1) * start.lerp(1 + end, times).clamp(0, 1)[..., None, None]
    before, after = (clips.take_along_dim(at.long(), 1) for at in (places.floor(), places.ceil()))
    return before.lerp(after, places.frac())


def turn(clips: Tensor, limit: float) -> Tensor:
    """Rotate about y, as if the camera stood elsewhere."""
    angles = clips.new_empty(len(clips), 1, 1).uniform_(-limit, limit)
    (x, y, z), cos, sin = clips.unbind(3), angles.cos(), angles.sin()
    return torch.stack([cos * x + sin * z, y, cos * z - sin * x], 3)


def shear(clips: Tensor, limit: float) -> Tensor:
    """Eq. 25."""
    matrices = limit * _random_matrices(clips)
    matrices.diagonal(dim1=-2, dim2=-1).fill_(1)
    return clips @ matrices


def jitter(clips: Tensor, count: int) -> Tensor:
    """Zero `count` random joints or, as often, multiply them by one random matrix."""
    scores = torch.rand(len(clips), 1, clips.shape[2], 1, device=clips.device)
    matrices = _random_matrices(clips) * _toss(clips, 0.5)
    return torch.where(scores.argsort(2) < count, clips @ matrices, clips)


def choose_visible(n: int, tokens: int, mask_ratio: float, device: torch.device) -> Tensor:
    """Eq. 26 as the indices (n, visible) of the tokens that stay. At least one does."""
    hidden = min(math.ceil(round(mask_ratio * tokens, 6)), tokens - 1)
    return torch.rand(n, tokens, device=device).argsort(1)[:, hidden:]


def _random_matrices(clips: Tensor) -> Tensor:
    """(n, 1, 3, 3), uniform within 1."""
    return clips.new_empty(len(clips), 1, 3, 3).uniform_(-1, 1)


def _toss(clips: Tensor, chance: float) -> Tensor:
    """(n, 1, 1, 1), true with this chance."""
    return torch.rand(len(clips), 1, 1, 1, device=clips.device) < chance
