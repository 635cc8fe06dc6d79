"""A recording's rough shape, to tell whether it looks like a person, or like the training data."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from datamodules.errors import InputError

Profile = dict[str, list[float]]
"""The least and the greatest value of each trait, over some training recordings.

That of skeletons also has their bones: see `skeletons.joint_order`.
"""

MIN_SIZE, MAX_SIZE = 0.1, 4.0  # metres, from a hand to two people
MAX_HAND_SIZE = 0.3  # metres. A hand has no way up

# A recording is too unlike a profile only where `benchmarks/cameras.py` finds about half of the
# labels wrong. A long or dense recording does no harm, nor does a slim body.
ENOUGH_FRAMES, ENOUGH_POINTS = 4, 64  # however many the training recordings had
TOLERANCE_BELOW = 5  # the factor by which frames and points may be fewer than in training
TOLERANCE_ABOVE = {"width_ratio": 4, "depth_ratio": 3}
MAX_LEAN = 1.25  # radians from the vertical. No network takes a standing body that lies flatter
TRAITS = ("frames", "points", "width_ratio", "depth_ratio")


class ShapeStatistics(NamedTuple):
    """A recording's length, and the extents of one of its frames.

    Attributes:
        frames: The length, at the model's frame rate.
        points: The number of points or joints in the frame.
        width, height, depth: In metres, without stray points.
    """

    frames: int
    points: int
    width: float
    height: float
    depth: float

    @classmethod
    def of(cls, frames: int, points: np.ndarray, unit: float) -> Self:
        """Measure one frame's `points` (n, 3), whose `unit` is so many metres."""
        low, high = np.quantile(points, (0.01, 0.99), axis=0)
        width, height, depth = (unit * (high - low)).tolist()
        return cls(frames, len(points), width, height, depth)

    @property
    def traits(self) -> dict[str, float]:
        """The values that a `Profile` bounds. None of them depends on the unit."""
        height = self.height or 1e-9
        return {
            "frames": self.frames,
            "points": self.points,
            "width_ratio": self.width / height,
            "depth_ratio": self.depth / height,
        }

    def require_like(self, profile: Profile, lean: float) -> None:
        """Refuse a recording so far outside the `profile` that its label would be worthless.

        Args:
            lean: The radians by which a body may lean, however upright those in training were.
        """
        if fault := self._too_little(profile) or self._other_posture(profile, lean):
            raise InputError(fault)

    def warnings(self) -> list[str]:
        """Return what suggests a wrong unit or wrong axes, if this is a typical recording."""
        size = max(self.width, self.height, self.depth)
        extents = f"{self.width:.3g} m wide, {self.height:.3g} m tall and {self.depth:.3g} m deep"
        if not MIN_SIZE <= size <= MAX_SIZE:
            return [f"a typical frame is {extents}. Check --data.dataset.unit"]
        if self.height < size and size > MAX_HAND_SIZE:
            return [
                f"a typical frame is {extents}. For someone who stands, check --data.dataset.up"
            ]
        return []

    def _too_little(self, profile: Profile) -> str:
        """Return why there are too few frames, points or dimensions, or "" if there are not."""
        frames, points = (profile.get(trait, [0])[0] for trait in ("frames", "points"))
        if self.frames < min(frames / TOLERANCE_BELOW, ENOUGH_FRAMES):
            return (
                f"it is too short for a label: it lasts {self.frames} of the model's frames, and "
                f"the shortest training recording lasted {frames:.0f}. Give the whole action, and "
                "check --data.dataset.frame_rate"
            )
        if self.points < min(points / TOLERANCE_BELOW, ENOUGH_POINTS):
            return (
                f"the body has only {self.points} points, and the model has learned from "
                f"{points:,.0f} or more. Record from nearer or at a higher resolution, and check "
                "that --data.dataset.depth_range and box do not cut the body off"
            )

        shallowest, deepest = profile.get("depth_ratio", [0, math.inf])
        if shallowest and not self.depth:
            return "it is 2D, and the model has learned from 3D. Give z too, or train a model on 2D"
        if self.depth and not deepest:
            return "it is 3D, and the model has learned from 2D. Give only x and y"
        return ""

    def _other_posture(self, profile: Profile, lean: float) -> str:
        """Return why the body does not stand as those in training did, or "" if it does."""
        for trait, extent in (("width_ratio", "wide"), ("depth_ratio", "deep")):
            ratio, trained = self.traits[trait], profile.get(trait, [math.inf])[-1]
            if ratio > max(TOLERANCE_ABOVE[trait] * trained, math.tan(min(lean, MAX_LEAN))):
                return (
                    f"the body does not stand upright in the picture, as those in training did: it "
                    f"is {ratio:.1f} times as {extent} as it is tall. If another axis points up, "
                    "pass --data.dataset.axes. If the camera is steeply tilted or the person lies "
                    "down, train on such recordings"
                )
        return ""


def profile_of(shapes: Sequence[ShapeStatistics]) -> Profile:
    """Return the range of each trait over the shapes of some recordings."""
    profile = {}
    for trait in TRAITS:
        values = [shape.traits[trait] for shape in shapes]
        profile[trait] = [round(min(values), 2), round(max(values), 2)]
    return profile
