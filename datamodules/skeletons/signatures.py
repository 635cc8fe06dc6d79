"""The signatures of a skeleton recording. See `datamodules.signatures`."""

import numpy as np

from datamodules.signatures import (
    encode_frames,
    evenly_spaced,
    make_frame_signatures,
    make_signature,
)
from datamodules.skeletons.tracks import seen_joints

TOLERANCE = 5e-3  # in units of a body's radius. Rounding to millimetres stays within it
BY_POSES = 3  # keeps these signatures from matching the two kinds that depth has

MIN_JOINTS = 5  # fewer have so few shapes that two recordings pass through the same ones
FRAME_GAIN = 120  # for a body's radius. Rounding a person to millimetres then moves a joint by 0.07
BODIES_AT_ONCE = 512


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


def frame_signatures_of_tracks(xyz: np.ndarray) -> str:
    """Return the encoded frame signatures of a recording: one for each body in each frame.

    Args:
        xyz: (tracks, frames, joints, 3), in any unit and axes, and any order of people and joints.
    """
    bodies = xyz.reshape(-1, *xyz.shape[2:])
    signatures: list[int] = []
    for start in range(0, len(bodies), BODIES_AT_ONCE):
        poses = bodies[start : start + BODIES_AT_ONCE]
        seen = seen_joints(poses, centred=True)
        usable = seen.sum(1) >= MIN_JOINTS
        measurements = FRAME_GAIN * _along_own_axes(poses[usable], seen[usable])
        signatures += make_frame_signatures(measurements, seen[usable]).tolist()
    return encode_frames(signatures)


def _along_own_axes(poses: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return how far each joint lies from its body's centre along the body's principal axes.

    Args:
        poses: (bodies, joints, 3).
        seen: (bodies, joints), the joints that count.

    Returns:
        (bodies, joints, 3), in units of the body's radius. An axis has no sign, and nor have these.
    """
    is_seen, counts = seen[..., None], seen.sum(1)[:, None, None]
    placed = np.where(is_seen, poses, 0).astype(float)
    centred = (placed - placed.sum(1, keepdims=True) / counts) * is_seen

    variances, axes = np.linalg.eigh(centred.mT @ centred / counts)
    radii = np.sqrt(variances.sum(1))[:, None, None]
    return abs(centred @ axes) / np.where(radii, radii, 1)
