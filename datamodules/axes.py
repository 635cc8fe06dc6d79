"""Turning coordinates so that a chosen axis points up."""

from typing import Literal

import numpy as np

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


def upright(xyz: np.ndarray, up: Axis, wanted: Literal["y", "-y"]) -> np.ndarray:
    """`xyz` (..., 3), rotated so that its axis `up` becomes `wanted`. Nothing is mirrored.

    The axis that points away from the camera stays z or, where z is up, was y.
    """
    if up == wanted:
        return xyz
    y = np.eye(3)["xyz".index(up[-1])] * (1 if ("-" in up) == ("-" in wanted) else -1)
    z = np.eye(3)[1 if "z" in up else 2]
    return xyz @ np.stack([np.cross(y, z), y, z], 1).astype(np.float32)
