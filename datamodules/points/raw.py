"""A raw frame: a depth map (height, width) or a cloud (points, 3). Anything else is refused."""

from collections.abc import Sequence

import numpy as np

from datamodules.errors import InputError
from datamodules.formats.frames import is_organised
from datamodules.sensor import Camera, Sensor

MAX_COORDINATE = 1e9
MIN_PIXELS_ACROSS = 16
UNMEASURED = 2**16 - 1  # how some cameras mark a pixel that they could not measure
WIDENING = 257  # multiplying by it turns 8 bits into 16


def as_frame(frame: np.ndarray) -> np.ndarray:
    """Return a raw frame as a depth map or a cloud, either of which has two axes.

    Raises:
        InputError: If it is neither.
    """
    frame = np.asarray(frame)
    if frame.dtype.kind not in "uif":
        raise InputError(f"it holds {frame.dtype} values, not numbers")
    if frame.ndim == 3 and frame.shape[2] in (3, 4) and frame.dtype.itemsize == 1:
        raise InputError(
            "it holds colour pictures. Colourised depth has lost its distances. Save it raw"
        )

    if frame.ndim == 3 and frame.shape[2] == 1:
        frame = frame[..., 0]
    elif is_organised(frame.shape) and frame.dtype.kind == "f":
        frame = frame.reshape(-1, 3)

    if not frame.size:
        return np.zeros((0, 3), np.float32)
    if frame.ndim != 2 or (not is_cloud(frame) and min(frame.shape) < MIN_PIXELS_ACROSS):
        raise InputError(f"a frame is {frame.shape}, not (height, width) or (points, 3)")
    return frame


def is_cloud(frame: np.ndarray) -> bool:
    """Return whether a frame from `as_frame` is a cloud, and not a depth map."""
    return frame.shape[1] == 3


def require_depth(maps: Sequence[np.ndarray], sensor: Sensor) -> None:
    """Refuse maps whose values are too few or too small to be depth in the sensor's unit."""
    highest = max(float(np.max(depth, initial=0, where=depth < np.inf)) for depth in maps)
    if not highest:
        return

    is_small = highest * sensor.gain < 256
    if is_small and any((depth % 1 > 0).any() for depth in maps):
        advice = "If that is metres, pass --data.dataset.unit 1"
        raise InputError(f"its depth reaches only {highest:.3g}. {advice}")

    is_widened = highest % WIDENING == 0 and not any((depth % WIDENING).any() for depth in maps)
    if is_small or is_widened or maps[0].dtype.itemsize == 1:
        raise InputError("its depth has only 8 bits, as a picture for display has. Save it with 16")


def measured(frame: np.ndarray) -> np.ndarray:
    """Return a cloud without its points at NaN or the origin, or a depth map with 0 for those."""
    if is_cloud(frame):
        points = frame[np.isfinite(frame).all(1) & frame.any(1)]
        largest = abs(points).max(initial=0)
        if largest > MAX_COORDINATE:
            raise InputError(
                f"its coordinates reach {largest:.3g}, which is too large for any unit"
            )
        return points
    if frame.dtype.kind == "f":
        return np.nan_to_num(frame.astype(np.float32), nan=0, posinf=0, neginf=0)
    return frame * (frame != UNMEASURED) if frame.max() == UNMEASURED else frame


def has_point(frame: np.ndarray) -> np.ndarray:
    """Return where a `measured` frame has a point: (height, width), or (points,) of a cloud."""
    return np.ones(len(frame), bool) if is_cloud(frame) else frame > 0


def points_of(frame: np.ndarray, camera: Camera) -> np.ndarray:
    """Return all the measured points (n, 3) of a frame, in its own unit and axes."""
    frame = measured(frame)
    if is_cloud(frame):
        return frame.astype(float)

    height, width = frame.shape
    pinhole = camera.fitted(width, height)
    rows, columns = np.nonzero(frame)
    z = frame[rows, columns].astype(float)
    x = (columns - pinhole.cx) * z / pinhole.fx
    y = (rows - pinhole.cy) * z / pinhole.fy
    return np.stack([x, y, z], 1)
