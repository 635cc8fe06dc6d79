"""What every format must satisfy. Sizes are checked from headers, before anything is allocated."""

import numpy as np

from datamodules.description import Camera
from datamodules.errors import InputError
from datamodules.points.video import DepthVideo

MAX_FRAMES = 3000
MAX_BYTES = 2**30


def check_bytes(size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError(f"it claims {size:,} bytes, and the limit is {limit:,}")


def check_frames(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise InputError(f"it claims {frames:,} frames, and the limit is {MAX_FRAMES:,}")
    if frames <= 0:
        raise InputError("it has no frames")


def check_shape(frames: int, height: int, width: int, camera: Camera) -> None:
    if (height, width) != (camera.height, camera.width):
        raise InputError(
            f"it claims frames of {width} x {height} pixels, "
            f"and the camera's are {camera.width} x {camera.height}"
        )
    check_frames(frames)


def depth_video(depth: np.ndarray, camera: Camera) -> DepthVideo:
    """From depth maps (frames, height, width) of any numeric type. NaN and 0 are background."""
    if depth.dtype.kind == "f":
        depth = np.nan_to_num(depth, nan=0, posinf=0, neginf=0)
    if depth.dtype.kind not in "uif" or (depth.dtype.kind == "f" and (depth % 1).any()):
        raise InputError("depth must be in whole numbers, such as millimetres")
    low, high = depth.min(), depth.max()
    if low < 0 or high > np.iinfo(np.uint16).max:
        raise InputError(f"its depth runs from {low} to {high}, outside 0 to 65535")
    if high == 0:
        raise InputError("no frame has any points")
    return DepthVideo.crop(depth, camera)
