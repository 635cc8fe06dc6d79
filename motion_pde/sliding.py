"""Motion PointNet on a window that slides along a stream of frames."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from motion_pde.encoder import MotionPointNet

Path = tuple[int, ...]
"""The frames that a slot has stood in, one more for each layer."""


class SlidingEncoder:
    """Remembers each frame's centres and each path's features, as `encode_windows` shares them.

    A window that has moved on by a frame then costs only its last few slots.
    """

    def __init__(self, encoder: MotionPointNet) -> None:
        self.encoder = encoder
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
        queries = torch.stack([self.points[path[-1]][layer + 1] for path in paths])
        xyz = torch.stack([self.points[path[-2]][layer] for path in paths])
        features = torch.stack([self.features[path[:-1]] for path in paths]) if layer else None
        return self.encoder.pool(layer, queries, xyz, features)
