"""PointNet++ (Qi, Yi, Su and Guibas, NeurIPS 2017) and MeteorNet (Liu, Yan and Bohg, ICCV 2019).

In both, `narrowing` divides every width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from motion_pde.baselines.layers import MLP, Pool, Search
from motion_pde.ops.plain import take
from motion_pde.tokens import Tokens


class PointNet2(Search):
    """Single-scale PointNet++ on each frame alone. It gives one token a frame."""

    def __init__(self, centres: Sequence[int] = (512, 128), narrowing: int = 1) -> None:
        super().__init__()
        self.layers = [*zip(centres, [(0.2, 32), (0.4, 64)], strict=True)]
        self.unit = unit = 64 // narrowing
        self.local = nn.ModuleList(
            [MLP([3, unit, unit, 2 * unit]), MLP([3 + 2 * unit, 2 * unit, 2 * unit, 4 * unit])]
        )
        self.whole = MLP([3 + 4 * unit, 4 * unit, 8 * unit, 16 * unit])

    def forward(self, clips: Tensor) -> Tokens:
        xyz = clips.flatten(0, 1)
        features = xyz[..., :0]
        for mlp, (count, ball) in zip(self.local, self.layers, strict=True):
            centres = take(xyz, self.sample(xyz, count))
            index = self.neighbours(centres, xyz, *ball)
            rows = torch.cat([take(xyz, index) - centres[:, :, None], take(features, index)], 3)
            xyz, features = centres, mlp(rows).max(2).values
        features = self.whole(torch.cat([xyz, features], 2)).amax(1, keepdim=True)
        parts = features, xyz.mean(1, keepdim=True)
        return Tokens(*(part.unflatten(0, clips.shape[:2]) for part in parts))

    def neck(self) -> nn.Module:
        return nn.Sequential(Pool(), MLP([16 * self.unit, 8 * self.unit, 4 * self.unit]))


class MeteorNet(Search):
    """All frames as one cloud, whose balls widen with the gap in time. Its tokens have one time."""

    def __init__(
        self,
        centres: Sequence[int] = (1024, 512, 128),
        radius: float = 0.5,
        neighbours: int = 32,
        narrowing: int = 1,
    ) -> None:
        super().__init__()
        self.centres, self.radius, self.k = centres, radius, neighbours
        self.mlps, self.width, self.hidden = nn.ModuleList(), 0, 512 // narrowing
        for layer in range(len(centres)):
            unit = 32 * 2**layer // narrowing
            self.mlps.append(MLP([4 + self.width, unit, unit, 2 * unit]))
            self.width = 2 * unit

    def forward(self, clips: Tensor) -> Tokens:
        # Frames take turns in the cloud, so that a ball's first points come from all of them.
        time = torch.ones_like(clips[..., :1]).cumsum(1) - 1
        cloud = torch.cat([clips, time], 3).transpose(1, 2).flatten(1, 2)
        features, longest = cloud[..., :0], max(clips.shape[1] - 1, 1)
        for layer, (mlp, count) in enumerate(zip(self.mlps, self.centres, strict=True)):
            centres = take(cloud, self.sample(cloud[..., :3], count))
            index = self._meteor(centres, cloud, self.radius * 2**layer, longest)
            near = take(cloud, index)
            rows = [near[..., :3] - centres[:, :, None, :3], near[..., 3:], take(features, index)]
            cloud, features = centres, mlp(torch.cat(rows, 3)).max(2).values
        return Tokens(features[:, None], cloud[:, None, :, :3])

    def _meteor(self, centres: Tensor, cloud: Tensor, radius: float, longest: int) -> Tensor:
        """Indices (batch, centres, k) within `radius`, which the `longest` gap widens by a fifth.

        They are picked from twice as many in the widest ball. Both inputs are (batch, any, 4).
        """
        index = self.neighbours(centres[..., :3], cloud[..., :3], 1.2 * radius, 2 * self.k)
        apart = take(cloud, index) - centres[:, :, None]
        outside = apart[..., :3].norm(dim=3) >= radius * (1 + 0.2 * apart[..., 3].abs() / longest)
        outside, order = outside.int().sort(dim=2, stable=True)
        index = index.gather(2, order[..., : self.k])
        return torch.where(outside[..., : self.k] > 0, index[..., :1], index)

    def neck(self) -> nn.Module:
        return nn.Sequential(nn.Flatten(), MLP([self.centres[-1] * self.width, self.hidden]))
