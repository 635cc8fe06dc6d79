"""Mirror images, by which a model takes either hand and any camera.

A mirror image keeps its label. That would merge two classes which are each other's mirror image,
such as raising the left arm and the right. So such *mirror pairs* are first found in the training
clips, and keep their side.

A skeleton network is trained on mirrored clips. A point cloud encoder learns much less well that
way, so its `Network` looks at both images of a clip instead.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from datamodules.spacing import even_indices

CELLS, REACH = 7, 2.0  # along each axis of a grid, which reaches so many of a clip's radii
BLUR = 0.4  # radii
FRAMES, MAX_POINTS = 16, 512  # of a clip, that are counted in the grid
PHASES = 4  # of a movement
RANGE_WEIGHT, POSE_WEIGHT = 2.0, 0.3  # beside the phases
FACING_ANGLES = np.radians(np.arange(-45, 46, 5))
FACING_POINTS = 10_000

MIN_GAIN = 0.1  # the share of two classes' squared distance that mirroring one must remove
MAX_REMAINDER = 0.7  # of their distance. Real pairs keep up to 0.6, and other classes from 0.75
LONE_NOISE = 0.1  # the squared distance from its class's mean that a class's only clip is given


@dataclass(frozen=True)
class SkeletonMirror:
    """Mirrors half of the training clips of skeletons.

    Attributes:
        opposites: The index of the joint that takes each one's place.
        kept_labels: The labels whose clips are never mirrored.
    """

    opposites: Sequence[int]
    kept_labels: Collection[int]

    def at_random(self, clips: Any, label: int, rng: np.random.Generator) -> Any:
        """Return an example's `clips`, or as often their `image`."""
        if rng.random() < 0.5 or label in self.kept_labels:
            return clips
        return self.image(clips)

    def image(self, clips: Any) -> Any:
        """Return the mirror image of an array or a tensor (..., joints, 3).

        It may hold the joints of several bodies, one after another.
        """
        firsts = range(0, clips.shape[-2], len(self.opposites))
        image = clips[..., [first + joint for first in firsts for joint in self.opposites], :]
        image[..., 0] *= -1
        return image


def find_mirror_pairs(clips_by_label: Mapping[int, Iterable[np.ndarray]]) -> list[tuple[int, int]]:
    """Return the pairs of labels whose classes differ by little more than a reflection.

    Two classes are a pair if mirroring one removes most of the distance between their mean
    movements. Whatever the scatter of their clips explains does not count as distance.

    Args:
        clips_by_label: Some clips (bodies, time, points or joints, 3) of each class.
    """
    labels = sorted(clips_by_label)
    if len(labels) < 2:
        return []
    classes = [[_standard_points(clip) for clip in clips_by_label[label]] for label in labels]

    # A camera that stands to one side sees a pair reflected in the body's plane, and not its own.
    angles = {0.0, _facing([clip for clips in classes for clip in clips])}
    matches = [match for angle in angles for match in _matches(classes, angle)]

    # A class has only one mirror image, so the closest matches come first.
    pairs: list[tuple[int, int]] = []
    for _, first, second in sorted(matches):
        pair = labels[first], labels[second]
        if not any(set(pair) & set(other) for other in pairs):
            pairs.append(pair)
    return sorted(pairs)


def _matches(classes: Sequence[Sequence[np.ndarray]], angle: float) -> list[tuple[float, int, int]]:
    """Return the classes that mirroring makes alike, as their squared distance and their indices.

    Args:
        classes: The clips (time, n, 3) of each class.
        angle: By which the clips are first turned about the vertical.
    """
    means, noises = [], []
    for clips in classes:
        movements = np.array([_movement(_grid(clip, angle)) for clip in clips])
        means.append(movements.mean(0))
        noises.append(movements.var(0).sum() / (len(clips) - 1) if len(clips) > 1 else LONE_NOISE)

    recorded = np.reshape(means, (len(classes), -1))
    reflected = np.flip(means, 1).reshape(recorded.shape)
    before, after = (cdist(each, recorded, "sqeuclidean") for each in (recorded, reflected))
    gain, remainder = before - after, (after - np.add.outer(noises, noises)).clip(0)
    is_alike = (gain > MIN_GAIN * before) & (remainder < MAX_REMAINDER**2 * (remainder + gain))
    return [(after[a, b], a, b) for a, b in np.argwhere(np.triu(is_alike))]


def _facing(clips: Sequence[np.ndarray]) -> float:
    """Return the angle by which to turn `clips` (time, n, 3) to make them most symmetrical."""
    points = np.concatenate([clip.reshape(-1, 3) for clip in clips])
    sample = np.random.default_rng(0).choice(points, (1, FACING_POINTS))

    def asymmetry(angle: float) -> float:
        [grid] = _grid(sample, angle)
        return float(np.linalg.norm(grid - grid[::-1]))

    return float(min(FACING_ANGLES, key=asymmetry))


def _standard_points(clip: np.ndarray) -> np.ndarray:
    """Return a clip (bodies, time, n, 3) as one cloud a frame, centred and with a radius of 1."""
    frames = even_indices(clip.shape[1], FRAMES)
    points = np.concatenate(clip[:, frames, :MAX_POINTS], 1)
    points = points - np.median(points.mean(1), 0)
    return points / (np.sqrt(np.square(points).sum(2).mean()) or 1)


def _grid(points: np.ndarray, angle: float) -> np.ndarray:
    """Return how `points` (time, n, 3) fill a grid, once they are turned about the vertical.

    The result is (time, cells along x, the other cells). Reversing those along x mirrors it.
    """
    turned = (points @ Rotation.from_euler("y", angle).as_matrix()).clip(-REACH, REACH)
    offsets = turned[..., None] - np.linspace(-REACH, REACH, CELLS)
    x, y, z = np.moveaxis(np.exp(-np.square(offsets / BLUR) / 2), 2, 0)  # (time, n, cells) each
    y_and_z = (y[..., None] * z[..., None, :]).reshape(*y.shape[:2], -1)
    return np.sqrt(x.mT @ y_and_z)


def _movement(grids: np.ndarray) -> np.ndarray:
    """Return where and when `grids` (time, cells along x, d) change, with a length of 1."""
    pose = grids.mean(0)
    phases = [phase.mean(0) - pose for phase in np.split(grids, PHASES)]
    movement = np.hstack([*phases, RANGE_WEIGHT * grids.std(0), POSE_WEIGHT * pose])
    return movement / np.linalg.norm(movement)
