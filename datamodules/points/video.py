"""A recording as a sequence of point clouds, whether it is in memory or in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Protocol, Self

import numpy as np

from datamodules.compiling import jit
from datamodules.scene.rest import Sphere, resting_frame
from datamodules.sensor import Pinhole


class Rest(NamedTuple):
    """The `frame` in which the body is at rest, with its `centre` (3, 1) and `radius` there."""

    frame: int
    centre: np.ndarray
    radius: float


class Video(Protocol):
    """Point clouds in a camera's axes.

    Attributes:
        counts: (frames,), the points in each frame.
        rest: What the recording is centred and scaled by, if that has been worked out.
    """

    counts: np.ndarray
    rest: Rest | None

    def cloud(self, frame: int) -> np.ndarray:
        """Return all the points of one frame, as float32 (3, points)."""

    def points(self, frame: int, chosen: np.ndarray) -> np.ndarray:
        """Return the `chosen` points of one frame, as float32 (3, chosen)."""


@dataclass
class DepthVideo:
    """Depth maps, cropped to the box that holds all their points.

    Attributes:
        values: (frames, rows, columns) uint16, zero where there is no point.
        counts: (frames,), the points in each frame.
        corner: (2,), the row and column at which the box begins.
        persons: Shaped like `values`, the number of the person at each point. None is person 1.
        first_frame: The frame of the raw recording at which the video begins.
    """

    values: np.ndarray
    counts: np.ndarray
    corner: np.ndarray
    camera: Pinhole
    rest: Rest | None = None
    persons: np.ndarray | None = None
    first_frame: int = 0

    @classmethod
    def crop(
        cls,
        maps: Sequence[np.ndarray],
        camera: Pinhole,
        persons: Sequence[np.ndarray] | None = None,
    ) -> Self:
        """Return whole uint16 depth maps (height, width), and their `persons`, as a video."""
        anywhere = reduce(np.maximum, maps)
        rows = np.flatnonzero(anywhere.any(1)).tolist() or [0]
        columns = np.flatnonzero(anywhere.any(0)).tolist() or [0]
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]

        values = np.array([depth[box] for depth in maps], "<u2")
        counts = np.count_nonzero(values, axis=(1, 2))
        numbers = None if persons is None else np.array([each[box] for each in persons])
        return cls(values, counts, np.array([rows[0], columns[0]]), camera, persons=numbers)

    @property
    def people(self) -> list[int]:
        """The numbers of everyone in the video, in ascending order."""
        return _people_in(self)

    def persons_in(self, frame: int) -> np.ndarray:
        """Return the number of the person at each point of a frame's `cloud`, (points,)."""
        if self.persons is None:
            return np.ones(self.counts[frame], np.uint16)
        return self.persons[frame][self.values[frame] > 0]

    def of_person(self, person: int) -> Self:
        """Return the points of one person alone, with every frame in its place."""
        values = self.values * ((1 if self.persons is None else self.persons) == person)
        return replace(self, values=values, counts=np.count_nonzero(values, (1, 2)), rest=None)

    def during(self, frames: slice, rest: Rest | None) -> Self:
        """Return some consecutive `frames`, in which the body has this `rest`."""
        return replace(
            self,
            values=self.values[frames],
            counts=self.counts[frames],
            rest=rest,
            persons=None if self.persons is None else self.persons[frames],
            first_frame=self.first_frame + frames.start,
        )

    def cloud(self, frame: int) -> np.ndarray:
        """Return all the points of one frame, as float32 (3, points)."""
        return self.points(frame, np.arange(self.counts[frame], dtype=np.uint32))

    def points(self, frame: int, chosen: np.ndarray) -> np.ndarray:
        """Return the `chosen` points of one frame, counted row by row, as float32 (3, chosen)."""
        camera = self.camera
        top, left = self.corner.tolist()
        cx, cy = float(camera.cx - left), float(camera.cy - top)
        return back_project(self.values[frame], chosen, cx, cy, float(camera.fx), float(camera.fy))


@dataclass
class PointVideo:
    """Point clouds that lie on no pixel grid.

    Attributes:
        values: (all points, 3) float32, frame after frame.
        counts: (frames,), the points in each frame.
        persons: (all points,), the number of the person at each point. None is person 1.
        first_frame: The frame of the raw recording at which the video begins.
    """

    values: np.ndarray
    counts: np.ndarray
    rest: Rest | None = None
    persons: np.ndarray | None = None
    first_frame: int = 0

    @property
    def people(self) -> list[int]:
        """The numbers of everyone in the video, in ascending order."""
        return _people_in(self)

    def persons_in(self, frame: int) -> np.ndarray:
        """Return the number of the person at each point of a frame's `cloud`, (points,)."""
        if self.persons is None:
            return np.ones(self.counts[frame], np.uint16)
        start = self.counts[:frame].sum()
        return self.persons[start : start + self.counts[frame]]

    def of_person(self, person: int) -> Self:
        """Return the points of one person alone, with every frame in its place."""
        persons = np.ones(len(self.values), np.uint16) if self.persons is None else self.persons
        kept = persons == person
        frames = np.repeat(np.arange(len(self.counts)), self.counts)
        counts = np.bincount(frames[kept], minlength=len(self.counts))
        return replace(
            self, values=self.values[kept], counts=counts, rest=None, persons=persons[kept]
        )

    def during(self, frames: slice, rest: Rest | None) -> Self:
        """Return some consecutive `frames`, in which the body has this `rest`."""
        start, end = self.counts[: frames.start].sum(), self.counts[: frames.stop].sum()
        return replace(
            self,
            values=self.values[start:end],
            counts=self.counts[frames],
            rest=rest,
            persons=None if self.persons is None else self.persons[start:end],
            first_frame=self.first_frame + frames.start,
        )

    def cloud(self, frame: int) -> np.ndarray:
        """Return all the points of one frame, as float32 (3, points)."""
        return self.points(frame, np.arange(self.counts[frame]))

    def points(self, frame: int, chosen: np.ndarray) -> np.ndarray:
        """Return the `chosen` points of one frame, as float32 (3, chosen)."""
        start, count = self.counts[:frame].sum(), self.counts[frame]
        return np.ascontiguousarray(self.values[start : start + count][chosen].T)


class JoinedVideo:
    """Videos of one frame each, as one `Video`. Points are made only when they are asked for."""

    def __init__(self, frames: Sequence[Video], rest: Rest | None = None) -> None:
        self._frames = frames
        self.counts = np.array([frame.counts[0] for frame in frames])
        self.rest = rest

    def cloud(self, frame: int) -> np.ndarray:
        """Return all the points of one frame, as float32 (3, points)."""
        return self._frames[frame].cloud(0)

    def points(self, frame: int, chosen: np.ndarray) -> np.ndarray:
        """Return the `chosen` points of one frame, as float32 (3, chosen)."""
        return self._frames[frame].points(0, chosen)


def spheres_of(video: Video) -> list[Sphere]:
    """Return the sphere around the points of each frame."""
    return [Sphere.of(video.cloud(frame)) for frame in range(len(video.counts))]


def rest_of(video: Video) -> Rest:
    """Return the body at rest, by which `recording` normalisation goes. The video remembers it."""
    if video.rest is None:
        spheres = spheres_of(video)
        frame = resting_frame(spheres)
        video.rest = Rest(frame, spheres[frame].centre, spheres[frame].radius)
    return video.rest


def _people_in(video: DepthVideo | PointVideo) -> list[int]:
    people: set[int] = set()
    for frame in range(len(video.counts)):
        people.update(np.flatnonzero(np.bincount(video.persons_in(frame))).tolist())
    return sorted(people - {0})


@jit
def back_project(
    depth: np.ndarray, chosen: np.ndarray, cx: float, cy: float, fx: float, fy: float
) -> np.ndarray:
    """Return the `chosen` non-zero pixels of `depth` (rows, columns), as float32 (3, chosen)."""
    pixels, found = np.empty(depth.size + 1, np.uint32), np.uint32(0)
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            pixels[found] = row << 16 | column
            found = np.uint32(found + (depth[row, column] != 0))

    xyz = np.empty((3, len(chosen)), np.float32)
    for i in range(len(chosen)):
        row, column = pixels[chosen[i]] >> 16, pixels[chosen[i]] & 0xFFFF
        z = depth[row, column]
        xyz[0, i], xyz[1, i], xyz[2, i] = (column - cx) * z / fx, (row - cy) * z / fy, z
    return xyz
