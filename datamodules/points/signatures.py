"""The signatures of a recording of depth maps or of point clouds. See `datamodules.signatures`."""

from collections.abc import Callable, Sequence

import numpy as np

from datamodules.points.raw import is_cloud, measured, points_of
from datamodules.points.video import Video
from datamodules.scene.axes import turned
from datamodules.sensor import Camera
from datamodules.signatures import (
    encode_frames,
    evenly_spaced,
    make_frame_signatures,
    make_signature,
)

MIN_DISTINCT_COUNTS = 4  # with so many different point counts, the counts tell recordings apart
DEPTH_TOLERANCE = 1e-3  # in units of the depth's spread
SPHERE_TOLERANCE = 2e-4  # in units of the cloud's radius
BY_DEPTH, BY_SPHERES = 1, 2  # keep the two kinds of signature from matching each other

MIN_POINTS = 8  # fewer have too few shapes to tell a frame by
FRAME_GAIN = 20  # rounding a person to millimetres then moves a measurement by about 0.1
# Points are counted by their distance from the centre, in standard deviations.
BINS, BIN_WIDTH = 4096, 1 / 512
FREQUENCIES = np.arange(2, 18)
WAVES = np.cos(np.outer(BIN_WIDTH * np.arange(BINS), FREQUENCIES)) / FREQUENCIES
FLAT = 1e-8  # a variance below this share of the greatest comes from floating point alone


def signatures_of_frames(frames: Sequence[np.ndarray], axes: str) -> list[np.ndarray]:
    """Return the signatures of raw frames, before anything is cut away.

    Args:
        frames: Depth maps (height, width) or clouds (points, 3).
        axes: Where the frames' x, y and z point.
    """
    counts = [
        len(frame) if is_cloud(frame) else np.count_nonzero(frame)
        for frame in map(measured, frames)
    ]
    camera = Camera()  # so that the signature does not depend on how the camera is described
    return _signatures(np.array(counts), lambda at: turned(points_of(frames[at], camera), axes))


def signatures_of_video(video: Video) -> list[np.ndarray]:
    """Return the signatures of a cleaned recording."""
    return _signatures(video.counts, lambda at: video.cloud(at).T.astype(float))


def frame_signatures_of(frames: Sequence[np.ndarray]) -> str:
    """Return the encoded signature of each raw depth map (height, width) or cloud (points, 3)."""
    clouds = (_up_to_camera(measured(frame)) for frame in frames)
    profiles = [_radial_profile(cloud) for cloud in clouds if cloud.shape[1] >= MIN_POINTS]
    measurements = FRAME_GAIN * np.reshape(profiles, (-1, 1, len(FREQUENCIES)))
    return encode_frames(make_frame_signatures(measurements, np.ones((len(profiles), 1), bool)))


def _up_to_camera(frame: np.ndarray) -> np.ndarray:
    """Return a frame's points (3, n), but for the linear map that a camera's intrinsics make."""
    if is_cloud(frame):
        return np.array(frame.T, float, order="C")
    pixels = np.flatnonzero(frame != 0)
    rows, depths = pixels // frame.shape[1], frame.ravel()[pixels].astype(float)
    return np.stack([(pixels - rows * frame.shape[1]) * depths, rows * depths, depths])


def _radial_profile(cloud: np.ndarray) -> np.ndarray:
    """Return a measurement for each of the `FREQUENCIES` of how a cloud (3, n) is spread.

    They rest on each point's Mahalanobis distance from the centre, which no linear map changes: no
    unit, axes or camera. They are scaled so that noise in the points moves them alike for any n.
    """
    count = cloud.shape[1]
    centred = cloud - cloud.mean(1, keepdims=True)
    covariance = centred @ centred.T / count

    # The axes are brought to one scale first, since a pixel's column is not a length.
    spreads = np.sqrt(covariance.diagonal())
    scales = np.outer(spreads, spreads).clip(np.finfo(float).tiny)
    precision = np.linalg.pinv(covariance / scales, FLAT, hermitian=True) / scales
    squares = np.einsum("in,in->n", precision @ centred, centred)

    bins = (np.sqrt(squares.clip(0)) / BIN_WIDTH).astype(int).clip(max=BINS - 1)
    return np.bincount(bins, minlength=BINS) @ WAVES / np.sqrt(count)


def _signatures(counts: np.ndarray, cloud_at: Callable[[int], np.ndarray]) -> list[np.ndarray]:
    """Return a recording's signature, in a list that is empty if no frame has a point.

    Args:
        counts: The number of points in each frame (frames,).
        cloud_at: Returns the points (n, 3) of a frame.
    """
    occupied = np.flatnonzero(counts)
    if not len(occupied):
        return []
    exact = counts[occupied].tolist()

    # A real camera's counts vary. Depth alone is then enough, and needs no axes or intrinsics.
    if len(set(exact)) >= MIN_DISTINCT_COUNTS:
        clouds = [cloud_at(frame) for frame in evenly_spaced(occupied, 12)]
        axis = abs(clouds[0].mean(0)).argmax()
        depths = np.array([(abs(cloud[:, axis].mean()), cloud[:, axis].std()) for cloud in clouds])
        spread = depths[:, 1].mean()
        if spread:
            from_first = depths - (depths[0, 0], 0)
            measurements = from_first.ravel() / spread
            return [make_signature([BY_DEPTH, *exact], measurements, DEPTH_TOLERANCE)]

    clouds = [cloud_at(frame) for frame in evenly_spaced(occupied, 6)]
    spheres = np.array([(*cloud.mean(0), np.sqrt(cloud.var(0).sum())) for cloud in clouds])
    radius = spheres[:, 3].mean() or abs(spheres).max()
    return [make_signature([BY_SPHERES, *exact], spheres.ravel() / radius, SPHERE_TOLERANCE)]
