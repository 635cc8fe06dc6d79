"""The signatures of a skeleton recording. See `datamodules.signatures`."""

import numpy as np

from datamodules.signatures import evenly_spaced, make_signature
from datamodules.skeletons.tracks import seen_joints

TOLERANCE = 5e-3  # in units of a body's radius. Rounding to millimetres stays within it
BY_POSES = 3  # keeps these signatures from matching the two kinds that depth has


def signatures_of_tracks(xyz: np.ndarray) -> list[np.ndarray]:
    """Return a recording's signature, in a list that is empty if no frame has a joint.

    Args:
        xyz: (tracks, frames, joints, 3), in any unit and axes, and any order of people and joints.
    """
    seen = seen_joints(xyz, centred=True)
    occupied = np.flatnonzero(seen.any((0, 2)))
    if not len(occupied):
        return []

    poses = [xyz[:, frame][seen[:, frame]].astype(float) for frame in evenly_spaced(occupied, 6)]
    centres = np.array([pose.mean(0) for pose in poses])
    steps = np.linalg.norm(centres - np.roll(centres, 1, 0), axis=1)
    radii = [np.linalg.norm(pose - pose.mean(0), axis=1) for pose in poses]
    shapes = np.array([(radius.mean(), radius.std(), radius.max()) for radius in radii])

    measurements = np.c_[shapes, steps].ravel() / (shapes[:, 0].mean() or 1)
    return [make_signature([BY_POSES, len(occupied)], measurements, TOLERANCE)]
