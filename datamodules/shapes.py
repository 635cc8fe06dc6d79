"""A recording's rough shape, to tell whether it looks like a person, or like the training data."""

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
ENOUGH_POINTS = 64  # in a frame, however many the training recordings had

# By what factor a trait may lie beyond a profile. A long or dense recording does no harm, nor does
# a slim body.
TOLERANCE_BELOW = {"frames": 5, "points": 5}
TOLERANCE_ABOVE = {"width_ratio": 4, "depth_ratio": 3}
TRAITS_IN_WORDS = {
    "frames": "length in frames",
    "points": "number of points in a frame",
    "width_ratio": "width for its height",
    "depth_ratio": "depth for its height",
}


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

    def require_like(self, profile: Profile) -> None:
        """Refuse a recording so far outside the `profile` that its label would be worthless."""
        faults = []
        for trait, value in self.traits.items():
            if trait not in profile:
                continue
            low, high = profile[trait]
            if _is_far_outside(trait, value, low, high):
                words = TRAITS_IN_WORDS[trait]
                faults.append(f"its {words} is {value:.4g}, and was {low:.4g} to {high:.4g}")
        if not self.depth and profile.get("depth_ratio", [0])[0] > 0:
            faults.append("it is 2D")

        if faults:
            raise InputError(f"it is too unlike the training data for a label: {'; '.join(faults)}")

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


def profile_of(shapes: Sequence[ShapeStatistics]) -> Profile:
    """Return the range of each trait over the shapes of some recordings."""
    profile = {}
    for trait in TRAITS_IN_WORDS:
        values = [shape.traits[trait] for shape in shapes]
        profile[trait] = [round(min(values), 2), round(max(values), 2)]
    return profile


def _is_far_outside(trait: str, value: float, low: float, high: float) -> bool:
    if trait == "points" and value >= ENOUGH_POINTS:
        return False
    if trait in TOLERANCE_BELOW:
        return value < low / TOLERANCE_BELOW[trait]
    return value > high * TOLERANCE_ABOVE[trait]
