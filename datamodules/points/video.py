"""A recording as a sequence of point clouds, whether it is in memory or in the cache."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from datamodules.description import Camera
from datamodules.points.sampling import back_project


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

    def points(self, frame: int, chosen: np.ndarray) -> np.ndarray:
        """The `chosen` points of one frame, counted row by row, as float32 (3, chosen)."""
        camera, (top, left) = self.camera, self.corner.tolist()
        centre = camera.cx - left, camera.cy - top
        return back_project(
            self.values[frame], chosen, *map(float, (*centre, camera.fx, camera.fy))
        )


@dataclass
class PointVideo:
    """Point clouds that lie on no pixel grid.

    Attributes:
        values: (all points, 3) float32, frame after frame.
        counts: (frames,), the points in each frame.
    """

    values: Any
    counts: np.ndarray

    def points(self, frame: int, chosen: np.ndarray) -> np.ndarray:
        """The `chosen` points of one frame, as float32 (3, chosen)."""
        start, count = self.counts[:frame].sum(), self.counts[frame]
        return np.ascontiguousarray(self.values[start : start + count][chosen].T)


Video = DepthVideo | PointVideo
