"""The signatures of a recording of depth maps or of point clouds. See `datamodules.signatures`."""

from collections.abc import Callable, Sequence

import numpy as np

from datamodules.points.cleaning import is_cloud, measured, points_of
from datamodules.points.video import Video
from datamodules.scene.axes import turned
from datamodules.sensor import Camera
from datamodules.signatures import evenly_spaced, make_signature

MIN_DISTINCT_COUNTS = 4  # with so many different point counts, the counts tell recordings apart
DEPTH_TOLERANCE = 1e-3  # in units of the depth's spread
SPHERE_TOLERANCE = 2e-4  # in units of the cloud's radius
BY_DEPTH, BY_SPHERES = 1, 2  # keep the two kinds of signature from matching each other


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
