"""A recording as a sequence of point clouds, whether it is in memory or in the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from datamodules.description import Camera

Pick = Callable[[int], np.ndarray | slice]
"""Chooses among a frame's points, given how many it has."""


def every_point(count: int) -> slice:
    return slice(count)


@dataclass
class DepthVideo:
    """Depth maps, cropped to the box that holds all their points.

    Attributes:
        values: (frames, rows, columns) uint16, zero where there is no point.
        counts: (frames,), the points in each frame.
        corner: (2,), the row and column at which the box begins.
    """

    values: Any
    counts: np.ndarray
    corner: np.ndarray
    camera: Camera

    @classmethod
    def crop(cls, depth: np.ndarray, camera: Camera) -> Self:
        """From whole depth maps (frames, height, width) with at least one point."""
        rows, columns = np.nonzero(depth.max(0))
        top, left = rows.min(), columns.min()
        box = depth[:, top : rows.max() + 1, left : columns.max() + 1].astype("<u2", order="C")
        return cls(box, np.count_nonzero(box, axis=(1, 2)), np.array([top, left]), camera)

    def points(self, frame: int, pick: Pick = every_point) -> np.ndarray:
        """The chosen points of one frame, as float32 (3, points)."""
        depth, camera = self.values[frame], self.camera
        pixels = np.flatnonzero(depth != 0)
        pixels = pixels[pick(len(pixels))]
        rows = pixels // depth.shape[1]
        xyz = np.empty((3, len(pixels)), np.float32)
        xyz[2] = z = depth.take(pixels)
        xyz[0] = (pixels - rows * depth.shape[1] + self.corner[1] - camera.cx) * z / camera.fx
        xyz[1] = (rows + self.corner[0] - camera.cy) * z / camera.fy
        return xyz


@dataclass
class PointVideo:
    """Point clouds that lie on no pixel grid.

    Attributes:
        values: (all points, 3) float32, frame after frame.
        counts: (frames,), the points in each frame.
    """

    values: Any
    counts: np.ndarray

    def points(self, frame: int, pick: Pick = every_point) -> np.ndarray:
        """The chosen points of one frame, as float32 (3, points)."""
        start, count = self.counts[:frame].sum(), self.counts[frame]
        return np.ascontiguousarray(self.values[start : start + count][pick(count)].T)


Video = DepthVideo | PointVideo
