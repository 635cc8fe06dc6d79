"""The axes of a cloud: where its x, y and z point, as seen from behind the camera."""

import re

import numpy as np

DIRECTIONS = {
    "right": (1, 0, 0),
    "left": (-1, 0, 0),
    "down": (0, 1, 0),
    "up": (0, -1, 0),
    "forward": (0, 0, 1),
    "back": (0, 0, -1),
}
NAMED = {  # where several cameras have the same axes, messages suggest the first
    "opencv": "right-down-forward",
    "azure-kinect": "right-down-forward",
    "realsense": "right-down-forward",
    "ros-optical": "right-down-forward",
    "kinect": "left-up-forward",  # v1 and v2
    "realsense-ply": "right-up-back",
    "opengl": "right-up-back",
    "arkit": "right-up-back",
    "ros": "forward-left-up",
    "blender": "right-forward-up",
    "unity": "right-up-forward",
    "unreal": "forward-right-up",
}


def matrix_of(axes: str) -> np.ndarray:
    """Return the matrix (3, 3) that turns points (n, 3) to x right, y down and z forward.

    Args:
        axes: One of `NAMED`, or three directions such as "right-up-back".
    """
    words = re.findall(r"[^\s,-]+", NAMED.get(axes.lower(), axes.lower()))
    matrix = np.array([DIRECTIONS.get(word, (0, 0, 0)) for word in words], np.float32)
    if len(words) != 3 or not np.linalg.det(matrix):
        raise ValueError(
            f"axes must be one of {', '.join(NAMED)}, or say where x, y and z point, with one each "
            f"of right or left, up or down, and forward or back, as in right-up-back. Not {axes!r}"
        )
    return matrix


def turned(points: np.ndarray, axes: str) -> np.ndarray:
    """Return `points` (n, 3), which have these `axes`, with x right, y down and z forward."""
    matrix = matrix_of(axes)
    return points if (matrix == np.eye(3)).all() else points @ matrix


def name_of(matrix: np.ndarray) -> str:
    """Return the axes that `matrix_of` turns into `matrix` (3, 3), as a camera's name if any."""
    word = {direction: word for word, direction in DIRECTIONS.items()}
    axes = "-".join(word[tuple(row)] for row in matrix.astype(int).tolist())
    return next((name for name, named in NAMED.items() if named == axes), axes)
