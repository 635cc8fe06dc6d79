"""3DInAction (Ben-Shabat, Shrout and Gould, CVPR 2024)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu

from motion_pde.baselines.layers import MLP, Search, nearest
from motion_pde.ops.norm import BatchNorm
from motion_pde.ops.plain import squared_distances, take
from motion_pde.tokens import Tokens

JITTER = 0.005  # of a track's next query, in training, so that two tracks that meet can part
LINKING_ROUNDS = 8


class AlongTime(nn.Module):
    """A convolution that keeps the number of frames, with batch normalisation and ReLU."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.padding = (kernel - 1) // 2, kernel // 2
        self.convolution, self.norm = nn.Conv1d(width, width, kernel), BatchNorm(width)

    def forward(self, rows: Tensor) -> Tensor:
        """(n, time, c) to the same."""
        mixed = self.convolution(pad(rows.mT, self.padding)).mT
        return relu(self.norm(mixed.flatten(0, 1))).unflatten(0, rows.shape[:2])


class Patches(Search):
    """Follows small patches through the clip. `InAction` says how, by whether they are `linked`."""

    def __init__(
        self,
        widths: Sequence[int],
        tracks: int,
        neighbours: int,
        radius: float,
        kernel: int,
        linked: bool = False,
    ) -> None:
        super().__init__()
        self.tracks, self.ball, self.linked = tracks, (neighbours, radius), linked
        self.mlp, self.along = MLP(widths, bias=True), AlongTime(widths[-1], kernel)

    def forward(self, features: Tensor, xyz: Tensor) -> Tokens:
        """`features` (batch, time, n, c) at `xyz` (batch, time, n, 3)."""
        shape, count = xyz.shape[:2], min(self.tracks, xyz.shape[2])
        follow = self._link if self.linked else self._follow_both_ways
        index = follow(xyz, count).flatten(0, 1)
        near, own = (
            take(each.flatten(0, 1), index).unflatten(0, shape) for each in (xyz, features)
        )
        centres = near[:, :, :, 0]  # (batch, time, tracks, 3)
        pooled = self.mlp(torch.cat([own, near - centres[:, :1, :, None]], 4)).max(3).values
        tracks = self.along(pooled.transpose(1, 2).flatten(0, 1))
        return Tokens(tracks.unflatten(0, (shape[0], -1)).transpose(1, 2), centres)

    def _link(self, xyz: Tensor, count: int) -> Tensor:
        """The indices (batch, time, count, k) of patches around each frame's own centres."""
        shape, frames = xyz.shape[:2], xyz.flatten(0, 1)
        centres = frames
        if count < xyz.shape[2]:  # otherwise they are the last module's tracks, and stay in order
            centres = take(frames, self.sample(frames, count)).unflatten(0, shape)
            centres = in_tracks(centres).flatten(0, 1)
        return nearest(centres, frames, *self.ball).unflatten(0, shape)

    def _follow_both_ways(self, xyz: Tensor, count: int) -> Tensor:
        """As `_follow`, with half of the tracks from the first frame and half from the last."""
        halves = [self._follow(xyz, count - count // 2)]
        if count > 1:
            halves.append(self._follow(xyz.flip(1), count // 2).flip(1))
        return torch.cat(halves, 2)

    def _follow(self, xyz: Tensor, count: int) -> Tensor:
        """The indices (batch, time, count, k) of each track's points in each frame."""
        queries, found = take(xyz[:, 0], self.sample(xyz[:, 0], count)), []
        for frame in xyz.unbind(1):
            found.append(nearest(queries, frame, *self.ball))
            queries = take(frame, found[-1][..., 0])
            queries = queries + JITTER * torch.randn_like(queries) if self.training else queries
        return torch.stack(found, 1)


def in_tracks(centres: Tensor) -> Tensor:
    """`centres` (batch, time, n, 3), with each frame's in the order that continues the last's."""
    if centres.shape[1] == 1:
        return centres
    earlier, later = centres[:, :-1].flatten(0, 1), centres[:, 1:].flatten(0, 1)
    successors = paired(earlier, later).unflatten(0, (centres.shape[0], -1))

    orders = [successors[:, 0]]
    for successor in successors[:, 1:].unbind(1):
        orders.append(successor.gather(1, orders[-1]))
    ordered = take(later, torch.stack(orders, 1).flatten(0, 1))
    return torch.cat([centres[:, :1], ordered.unflatten(0, (centres.shape[0], -1))], 1)


@torch.no_grad()
def paired(earlier: Tensor, later: Tensor) -> Tensor:
    """For each of the points `earlier` (frames, n, 3), the index (frames, n) of its own in `later`.

    In each round, the free points that are each other's nearest pair off. The few that are left
    after the last are paired in the order of their indices.
    """
    squares = squared_distances(earlier, later)
    rows = torch.arange(squares.shape[1], device=squares.device)
    partners = torch.zeros_like(squares[..., 0], dtype=torch.long)
    is_free = torch.ones_like(partners, dtype=torch.bool)
    is_later_free = torch.ones_like(is_free)
    for _ in range(LINKING_ROUNDS):
        squares = squares.masked_fill(~(is_free[:, :, None] & is_later_free[:, None]), math.inf)
        forth, back = squares.argmin(2), squares.argmin(1)
        pairs_off = is_free & is_later_free.gather(1, forth) & (back.gather(1, forth) == rows)
        partners = torch.where(pairs_off, forth, partners)
        is_later_free = is_later_free & ~(
            pairs_off.gather(1, back) & (forth.gather(1, back) == rows)
        )
        is_free = is_free & ~pairs_off

    rank, later_rank = is_free.long().cumsum(1), is_later_free.long().cumsum(1) * is_later_free
    left_over = (rank[:, :, None] == later_rank[:, None]).float().argmax(2)
    return torch.where(is_free, left_over, partners)


class Neck(nn.Module):
    """Two steps on each frame, a residual convolution along time, and the maximum over time."""

    def __init__(self, unit: int, kernel: int) -> None:
        super().__init__()
        self.mlp, self.along = (
            MLP([16 * unit, 8 * unit, 4 * unit], bias=True),
            AlongTime(4 * unit, kernel),
        )

    def forward(self, features: Tensor) -> Tensor:
        """(batch, time, tracks, c) to (batch, c / 4)."""
        frames = self.mlp(features.max(2).values)
        return (frames + self.along(frames)).amax(1)


class InAction(nn.Module):
    """Three modules of patches, which are followed through the clip.

    Args:
        kernel: The neck's, along time.
        narrowing: Divides every width.
        linked: Sample each frame's centres afresh, and link them one to one with the last frame's.
            In the paper a track moves on to its nearest point. In a sparse cloud such tracks slide
            off a moving limb, and run together.
    """

    def __init__(
        self,
        tracks: Sequence[int] = (512, 128),
        neighbours: int = 16,
        kernel: int = 24,
        narrowing: int = 1,
        linked: bool = False,
    ) -> None:
        super().__init__()
        self.unit, self.kernel = (unit := 64 // narrowing), kernel
        first, later = tracks
        modules = (
            ([3, unit, unit, 2 * unit], first, 0.2, 7),
            ([3 + 2 * unit, 2 * unit, 2 * unit, 4 * unit], later, 0.4, 3),
            ([3 + 4 * unit, 4 * unit, 8 * unit, 16 * unit], later, math.inf, 3),
        )
        self.layers = nn.ModuleList(
            Patches(widths, count, neighbours, radius, along, linked)
            for widths, count, radius, along in modules
        )

    def forward(self, clips: Tensor) -> Tokens:
        tokens = Tokens(clips[..., :0], clips)
        for layer in self.layers:
            tokens = layer(*tokens)
        return tokens

    def neck(self) -> nn.Module:
        return Neck(self.unit, self.kernel)
