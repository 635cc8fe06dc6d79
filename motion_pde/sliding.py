"""Motion PointNet on a window that slides along a stream of frames."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from motion_pde.encoder import MotionPointNet
from motion_pde.ops import operations_for
from motion_pde.ops.norm import BatchNorm
from motion_pde.ops.plain import SLOPE

Path = tuple[int, ...]
"""The frames that a slot has stood in, one more for each layer."""


class SlidingEncoder:
    """Remembers each frame's centres and each path's features, as `encode_windows` shares them.

    A window that has moved on by a frame then costs only its last few slots.
    """

    def __init__(self, encoder: MotionPointNet) -> None:
        self.encoder = encoder.eval()
        self.steps = [[_folded(*step) for step in mlp.steps()] for mlp in encoder.layers]  # type: ignore[operator]
        self.points: dict[int, list[Tensor]] = {}  # a frame's cloud, then each layer's centres
        self.features: dict[Path, Tensor] = {}

    def encode(self, window: Sequence[int], clouds: Callable[[list[int]], Tensor]) -> Tensor:
        """The features (1, time, place, channel) of the frames with the numbers `window`.

        Args:
            clouds: gives the points (frames, points, 3) of the frames that are new.
        """
        depth = len(self.encoder.layers)
        if new := sorted({*window} - {*self.points}):
            levels = [clouds(new)]
            for layer in range(depth):
                levels.append(self.encoder.sample(layer, levels[-1]))
            self.points |= {frame: [level[i] for level in levels] for i, frame in enumerate(new)}
        padded = [*window, *[window[-1]] * depth]  # the last frame queries itself
        for layer in range(depth):
            paths = [tuple(padded[slot : slot + layer + 2]) for slot in range(len(window))]
            if missing := sorted({*paths} - {*self.features}):
                self.features.update(zip(missing, self._pool(layer, missing), strict=True))
        return torch.stack([self.features[path] for path in paths])[None]

    def forget(self, before: int) -> None:
        """Drop everything that depends on a frame `before` this one."""
        self.points = {frame: kept for frame, kept in self.points.items() if frame >= before}
        self.features = {path: kept for path, kept in self.features.items() if path[0] >= before}

    def _pool(self, layer: int, paths: Sequence[Path]) -> Tensor:
        """Eq. 4, as (paths, centres, channel). For so few balls, fewer calls beat the kernels."""
        queries = torch.stack([self.points[path[-1]][layer + 1] for path in paths])
        xyz = torch.stack([self.points[path[-2]][layer] for path in paths])
        features = torch.stack([self.features[path[:-1]] for path in paths]) if layer else xyz
        shape = self.encoder.settings
        radius, k = shape.radii[layer], shape.neighbours[layer]
        balls = operations_for(xyz, shape.kernels).ball_query(queries, xyz, radius, k)
        counts = balls.count.clamp(min=1)
        distinct = torch.arange(k) < counts[..., None]
        (path, query, _), point = distinct.nonzero(as_tuple=True), balls.index[distinct]
        offsets = (xyz[path, point] - queries[path, query]) / radius
        rows = torch.cat([offsets, features[path, point]], 1)
        for weight, bias in self.steps[layer]:
            rows = leaky_relu(torch.addmm(bias, rows, weight), SLOPE, inplace=True)
        ball = (path * counts.shape[1] + query)[:, None].expand_as(rows)
        pooled = rows.new_empty(counts.numel(), rows.shape[1])
        pooled.scatter_reduce_(0, ball, rows, "amax", include_self=False)
        return pooled.unflatten(0, counts.shape)


@torch.no_grad()
def _folded(weight: Tensor, norm: BatchNorm) -> tuple[Tensor, Tensor]:
    """A step's `weight` (out, in) and its normalisation, as a weight (in, out) and a bias."""
    scale, shift = norm.as_affine(torch.empty(0), 0)
    return (weight.T * scale).contiguous(), shift
