"""A recording's rough shape, to tell whether it looks like a person, or like the training data."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

Profile = dict[str, list[float]]
"""The least and the greatest value of each trait, over some training recordings."""

TOLERANCE = 1.5  # how many times beyond a profile a trait may be
IN_WORDS = {
    "frames": "length in frames",
    "points": "number of points in a frame",
    "width_ratio": "width for its height",
    "depth_ratio": "depth for its height",
}


class Outline(NamedTuple):
    """`points` is the count in a frame. The extents are in metres, and leave out stray points.

    `reach` is from the centre to the farthest point, stray or not.
    """

    frames: int
    points: int
    width: float
    height: float
    depth: float
    reach: float

    @classmethod
    def of(cls, frames: int, points: np.ndarray, metres: float) -> Self:
        """From one frame's `points` (n, 3), in a unit of so many `metres`."""
        low, high = np.quantile(points, (0.01, 0.99), axis=0)
        reach = np.linalg.norm(points - points.mean(0), axis=1).max()
        return cls(frames, len(points), *(metres * np.append(high - low, reach)).tolist())

    @property
    def size(self) -> float:
        return max(self.width, self.height, self.depth)

    @property
    def has_strays(self) -> bool:
        """A clip is scaled by its farthest point, so one far from the body shrinks the body."""
        return self.reach > 1.2 * self.size

    @property
    def traits(self) -> dict[str, float]:
        """None of them depends on the unit."""
        height = self.height or 1e-9
        return {
            "frames": self.frames,
            "points": self.points,
            "width_ratio": self.width / height,
            "depth_ratio": self.depth / height,
        }

    def oddities(self, profile: Profile) -> list[str]:
        """The traits that lie far outside the `profile`, in words. More points are no harm."""
        odd = ["stray points lie far from the body"] * self.has_strays
        for name, value in self.traits.items():
            (low, high), counted = profile.get(name, (value, value)), name == "points"
            if value < low / TOLERANCE ** (4 if counted else 1) or (
                value > high * TOLERANCE and not counted
            ):
                odd.append(f"its {IN_WORDS[name]} is {value:.4g}, and was {low:.4g} to {high:.4g}")
        return odd


def profile_of(outlines: Sequence[Outline]) -> Profile:
    traits = [outline.traits for outline in outlines]
    return {
        name: [round(extreme(each[name] for each in traits), 2) for extreme in (min, max)]
        for name in traits[0]
    }
