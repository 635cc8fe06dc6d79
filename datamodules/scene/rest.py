"""The centre and the scale of a recording: those of the frame in which the person is at rest.

As a rule that is the first frame. Distances here are in radii of the body.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

MIN_BODY_POINTS = 64  # a frame with fewer is specks, and says nothing about the body's size
STRAY = 1.35  # times as far from the centre as all but a fiftieth of the points
PAUSE_FRAMES = 4


class Sphere(NamedTuple):
    """The sphere around the body in one frame.

    Attributes:
        centre: The centroid of the points, (3, 1).
        radius: The distance from the centre to the farthest point.
        points: The number of points.
    """

    centre: np.ndarray
    radius: float
    points: int

    @classmethod
    def of(cls, cloud: np.ndarray) -> Self:
        """Return the sphere of a `cloud` (3, n), leaving out its stray points."""
        if not cloud.size:
            return cls(np.zeros((3, 1), np.float32), 0.0, 0)
        centre = cloud.mean(1, keepdims=True, dtype=np.float64).astype(np.float32)
        squares = np.square(cloud - centre).sum(0)
        most = len(squares) * 49 // 50
        near = squares <= STRAY**2 * np.partition(squares, most)[most]
        if not near.all():
            return cls.of(cloud[:, near])
        return cls(centre, float(np.sqrt(squares.max())), len(squares))

    def is_within(self, tolerances: "Tolerances", other: "Sphere") -> bool:
        """Return whether this sphere differs from `other` by no more than the `tolerances`."""
        offset = abs(self.centre - other.centre)[:, 0]
        return bool(
            (offset <= other.radius * np.array(tolerances[:3])).all()
            and other.radius / tolerances.radius <= self.radius <= other.radius * tolerances.radius
            and other.points / tolerances.points <= self.points <= other.points * tolerances.points
        )


class Tolerances(NamedTuple):
    """How far a sphere's centre may move, and by what factor its radius and points may change."""

    x: float
    y: float
    z: float
    radius: float
    points: float


STILL = Tolerances(0.04, 0.04, 0.04, 1.2, 1.06)
STEADY = Tolerances(0.12, 0.12, 0.12, 1.25, 1.15)  # from one frame to the next few
TYPICAL = Tolerances(0.2, 0.4, 0.3, 1.6, 1.7)  # from the pose at rest to the median of an action
ON_THE_SPOT = Tolerances(0.4, 0.6, 0.9, 2.2, 4)  # from the pose at rest to any other


def resting_frame(spheres: Sequence[Sphere]) -> int:
    """Return the frame by which to normalise a recording, given the sphere of each frame."""
    min_points = min(MIN_BODY_POINTS, max(sphere.points for sphere in spheres))
    frames = [frame for frame, sphere in enumerate(spheres) if sphere.points >= min_points]
    seen = [spheres[frame] for frame in frames]

    def rests(at: int, tolerances: Tolerances, usual: Sphere) -> bool:
        soon = _median(seen[at : at + PAUSE_FRAMES + 1])
        return seen[at].is_within(TYPICAL, usual) and seen[at].is_within(tolerances, soon)

    if rests(0, STEADY, _median(seen)):
        return frames[0]

    # A long walk drags the median along, so look for the place where most time is spent.
    sample = seen[:: len(seen) // 64 + 1]
    clusters = ([other for other in sample if other.is_within(TYPICAL, one)] for one in sample)
    usual = _median(max(clusters, key=len))
    for tolerances in (STILL, STEADY):
        for at, frame in enumerate(frames):
            if seen[at].is_within(TYPICAL, usual) and rests(at, tolerances, usual):
                return frame
    return frames[len(frames) // 2]


def stay_of(spheres: Sequence[Sphere], resting: int) -> slice:
    """Return the frames from when someone has come into the picture until they leave it.

    Where the coming and going take longer than the stay, they are the action, and are kept.
    """
    rest = spheres[resting]
    points = np.array([sphere.points for sphere in spheres])
    first, last = np.flatnonzero(points >= min(MIN_BODY_POINTS, rest.points / 3))[[0, -1]].tolist()
    x, _, z = abs(np.concatenate([s.centre - rest.centre for s in spheres], 1))
    near = (x <= TYPICAL.x * rest.radius) & (z <= TYPICAL.z * rest.radius) & (points > 0)
    start, end = np.flatnonzero(near)[[0, -1]].tolist()
    start = max(start, first) if points[0] < rest.points / 3 else first
    end = min(end, last) if points[-1] < rest.points / 3 else last
    return slice(start, end + 1) if end - start > (last - first) / 2 else slice(first, last + 1)


class SphereFollower:
    """Keeps the `sphere` of a stream. It stays through an action, and follows a walk."""

    def __init__(self) -> None:
        self.sphere: Sphere | None = None
        self._recent: deque[Sphere] = deque(maxlen=10 * PAUSE_FRAMES)
        self._walking = False

    def push(self, latest: Sphere) -> bool:
        """Take the next frame's sphere. Return whether that changes the stream's."""
        held = self.sphere
        if latest.points >= MIN_BODY_POINTS:
            self._recent.append(latest)
        if held is None or held.points < MIN_BODY_POINTS:
            if latest.points > (held.points if held else 0):
                self.sphere = latest
        elif latest.points >= MIN_BODY_POINTS:
            self.sphere = self._following(held)
        return self.sphere is not held

    def _following(self, held: Sphere) -> Sphere:
        """Return the sphere to use from now on, which is `held` unless the person has moved."""
        recent = list(self._recent)

        def still_for(frames: int) -> bool:
            last = recent[-frames:]
            return len(last) == frames and all(each.is_within(STILL, last[0]) for each in last)

        if not any(each.is_within(ON_THE_SPOT, held) for each in recent[-3:]):
            self._walking = True
            return recent[-1]
        if len(recent) == PAUSE_FRAMES + 1 and not held.is_within(STEADY, _median(recent)):
            self._walking = True  # the first frame was no pose at rest
        if self._walking and still_for(PAUSE_FRAMES):
            self._walking = False
            return recent[-PAUSE_FRAMES]
        if recent[-1].is_within(STEADY, held):
            return held
        # Someone who has stepped aside rests there, but a crouch may be half of an action.
        x, y, z = abs(recent[-1].centre - held.centre)[:, 0] / held.radius
        stepped = y < STILL.y and (x > STEADY.x or z > TYPICAL.z)
        return recent[-1] if still_for(3 * PAUSE_FRAMES if stepped else 10 * PAUSE_FRAMES) else held


def _median(spheres: Sequence[Sphere]) -> Sphere:
    """Return the sphere that has the median centre, radius and number of points."""
    centres, radii, points = zip(*spheres, strict=True)
    return Sphere(np.median(centres, 0), float(np.median(radii)), int(np.median(points)))
