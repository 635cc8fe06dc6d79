"""P4Transformer (Fan, Yang and Kankanhalli, CVPR 2021) and their PST-Transformer (TPAMI 2023)."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, max_pool2d, pad

from motion_pde.baselines.layers import Pool, Search
from motion_pde.ops.matmul import attend
from motion_pde.ops.plain import take
from motion_pde.tokens import Tokens


class Tubes(Search):
    """A token for each anchor of every second frame, from its neighbours in three frames."""

    def __init__(self, width: int, anchors: int, radius: float, neighbours: int) -> None:
        super().__init__()
        self.anchors, self.ball = anchors, (radius, neighbours)
        self.project = nn.Linear(4, width, bias=False)

    def forward(self, clips: Tensor) -> Tokens:
        centres = torch.arange(0, clips.shape[1], 2, device=clips.device)
        middle = clips[:, centres].flatten(0, 1)
        anchors, offsets = take(middle, self.sample(middle, self.anchors)), []
        for dt in (-1, 0, 1):
            xyz = clips[:, (centres + dt).clamp(0, clips.shape[1] - 1)].flatten(0, 1)
            near = take(xyz, self.neighbours(anchors, xyz, *self.ball))
            offsets.append(pad(near - anchors[:, :, None], (0, 1), value=dt))
        features = self._maximum(torch.cat(offsets, 2))
        return Tokens(*(part.unflatten(0, (clips.shape[0], -1)) for part in (features, anchors)))

    def _maximum(self, rows: Tensor) -> Tensor:
        """`project(rows).amax(2)` for (frames, anchors, k, 4). Only the winners get a gradient."""
        k = rows.shape[2]
        with torch.no_grad():
            _, winners = max_pool2d(self.project(rows).movedim(3, 1), (1, k), return_indices=True)
        return (rows.take_along_dim(winners.transpose(1, 2) % k, 2) * self.project.weight).sum(3)


class Block(nn.Module):
    """A pre-norm block. If it is `relative`, each head also learns from where it attends."""

    def __init__(self, width: int, heads: int, hidden: int, relative: bool) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.displacement = nn.Linear(3, width // heads, bias=False) if relative else None
        self.merge = nn.Linear(width, width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
        )

    def forward(self, tokens: Tensor, xyz: Tensor) -> Tensor:
        """`tokens` (batch, n, width), which stand at `xyz` (batch, n, 3), to the same."""
        parts = self.project(tokens).unflatten(2, (3, self.heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        # Attention's weights sum to 1, so the mean displacement needs no tensor of all pairs.
        place = self.displacement(xyz)[:, None] if self.displacement else 0
        mixed = attend(queries, keys, values + place) - place
        tokens = tokens + gelu(self.merge(mixed.transpose(1, 2).flatten(2)))
        return tokens + self.mix(tokens)


class P4Transformer(nn.Module):
    """A transformer over tubes, each marked with its place and its time.

    Args:
        scaled_time: Mark time from -0.5 to 0.5. The release counts frames from 1, which swamps the
            places, so that a short training learns little.
    """

    relative: ClassVar[bool] = False

    def __init__(
        self,
        width: int = 1024,
        depth: int = 5,
        heads: int = 8,
        hidden: int = 2048,
        anchors: int = 64,
        radius: float = 0.7,
        neighbours: int = 32,
        scaled_time: bool = False,
    ) -> None:
        super().__init__()
        if scaled_time and self.relative:
            raise ValueError("scaled_time does not apply to a network that marks no time")
        self.scaled_time = scaled_time
        self.width, self.hidden = width, hidden
        self.tubes = Tubes(width, anchors, radius, neighbours)
        self.position = None if self.relative else nn.Linear(4, width)
        self.blocks = nn.ModuleList(
            Block(width, heads, hidden, self.relative) for _ in range(depth)
        )

    def forward(self, clips: Tensor) -> Tokens:
        tokens, xyz = self.tubes(clips)
        if self.position:
            time = torch.ones_like(xyz[..., :1]).cumsum(1)
            if self.scaled_time:
                time = (time - (xyz.shape[1] + 1) / 2) / max(xyz.shape[1] - 1, 1)
            tokens = tokens + self.position(torch.cat([xyz, time], 3))
        tokens = tokens.flatten(1, 2)
        for block in self.blocks:
            tokens = block(tokens, xyz.flatten(1, 2))
        return Tokens(tokens.unflatten(1, xyz.shape[1:3]), xyz)

    def neck(self) -> nn.Module:
        hidden = nn.Linear(self.width, self.hidden)
        return nn.Sequential(Pool(), nn.LayerNorm(self.width), hidden, nn.GELU())


class PSTTransformer(P4Transformer):
    """The same, with displacements inside attention in place of the marks."""

    relative = True
