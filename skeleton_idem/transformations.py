"""What is done to a clip before the encoder sees it (Section 3.2).

Clips are (n, frames, joints, 3), in metres. Each clip gets its own draw.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from skeleton_idem.share import Share, Whole


@dataclass
class Transformations:
    """Each clip is either sheared or jittered, and then gets noise.

    Args:
        shear: Limit of the off-diagonal entries of the shear matrix.
        jitter_chance: Share of the clips that are jittered, and not sheared.
        jitter_joints: Share of the joints that are jittered. The paper's is 15 of 25.
        noise: Standard deviation of the Gaussian noise, in metres.
    """

    shear: float = 1.0
    jitter_chance: float = 0.5
    jitter_joints: float = 0.6
    noise: float = 0.005

    def __post_init__(self) -> None:
        if not (0 <= self.jitter_chance <= 1 and 0 <= self.jitter_joints <= 1):
            raise ValueError("jitter_chance and jitter_joints must be from 0 to 1")
        if not (0 <= self.shear < 10 and 0 <= self.noise < 10):
            raise ValueError("shear and noise must be at least 0 and under 10")

    def apply(self, clips: Tensor, share: Share | None = None) -> Tensor:
        share = share or Whole(len(clips))
        jittered = jitter(clips, round(self.jitter_joints * clips.shape[2]), share)
        chosen = _toss(clips, self.jitter_chance, share)
        clips = torch.where(chosen, jittered, shear(clips, self.shear, share))
        return clips + self.noise * noise_like(clips, share)


def shear(clips: Tensor, limit: float, share: Share) -> Tensor:
    """Eq. 25."""
    matrices = limit * _random_matrices(clips, share)
    matrices.diagonal(dim1=-2, dim2=-1).fill_(1)
    return clips @ matrices


def jitter(clips: Tensor, count: int, share: Share) -> Tensor:
    """Zero `count` random joints or, as often, multiply them by one random matrix."""
    lots = share.own(torch.rand(share.total, 1, clips.shape[2], 1, device=clips.device))
    matrices = _random_matrices(clips, share) * _toss(clips, 0.5, share)
    return torch.where(lots.argsort(2) < count, clips @ matrices, clips)


def choose_visible(n: int, tokens: int, mask_ratio: float, device: torch.device) -> Tensor:
    """Eq. 26 as the indices (n, visible) of the tokens that stay. At least one does."""
    hidden = min(math.ceil(round(mask_ratio * tokens, 6)), tokens - 1)
    return torch.rand(n, tokens, device=device).argsort(1)[:, hidden:]


def noise_like(rows: Tensor, share: Share) -> Tensor:
    """Standard Gaussian noise in the shape of `rows` (n, ...)."""
    return share.own(rows.new_empty(share.total, *rows.shape[1:]).normal_())


def _random_matrices(clips: Tensor, share: Share) -> Tensor:
    """(n, 1, 3, 3), uniform within 1."""
    return share.own(clips.new_empty(share.total, 1, 3, 3).uniform_(-1, 1))


def _toss(clips: Tensor, chance: float, share: Share) -> Tensor:
    """(n, 1, 1, 1), true with this chance."""
    return share.own(torch.rand(share.total, 1, 1, 1, device=clips.device)) < chance
