"""One point cloud, as a `.ply` or a `.pcd` file."""

import re
from io import BytesIO
from typing import IO

import numpy as np

from datamodules.errors import InputError
from datamodules.formats.limits import check_bytes

HEADER_BYTES = 2**16


def read_ply(file: IO[bytes]) -> np.ndarray:
    """The vertices (points, 3)."""
    from trimesh.exchange.ply import load_ply

    if not (count := _claimed(content := file.read(), rb"^element vertex +(\d+)")):
        return np.zeros((0, 3))
    return _whole(
        load_ply(BytesIO(content), fix_texture=False, skip_materials=True)["vertices"], count
    )


def read_pcd(file: IO[bytes]) -> np.ndarray:
    """The fields x, y and z (points, 3)."""
    from pypcd4 import PointCloud

    count = _claimed(content := file.read(), rb"^POINTS +(\d+)")
    rows = PointCloud.from_fileobj(BytesIO(content)).pc_data.reshape(-1)
    return _whole(np.stack([rows[axis] for axis in "xyz"], 1), count)


def _claimed(content: bytes, pattern: bytes) -> int:
    if not (match := re.search(pattern, content[:HEADER_BYTES], re.MULTILINE)):
        raise InputError("its header does not say how many points it has")
    check_bytes(12 * int(match[1]))
    return int(match[1])


def _whole(points: np.ndarray, count: int) -> np.ndarray:
    if points.shape != (count, 3) or points.dtype.hasobject:
        raise InputError(f"truncated: it does not hold the {count:,} points that it claims")
    return points
