"""Which way is up in a recording, judged from the floor and from the shape of the body.

This cannot tell left from right, nor a camera on its side from someone who lies down.
"""

from collections.abc import Sequence

import numpy as np

from datamodules.scene.axes import DIRECTIONS, NAMED, matrix_of, name_of
from datamodules.scene.grid import grid_of_cloud
from datamodules.scene.planes import find_planes

MIN_POINTS = 128  # of a body whose shape is judged
MAX_POINTS = 30_000  # of a frame in which the floor is looked for
MIN_BODY_HEIGHT = 1.1  # metres. A hand and its forearm may look like a body on its head
MIN_BUST_HEIGHT = 0.55  # metres, for a head and a chest
SURE_UPRIGHTNESS = 0.4  # someone who stands has an uprightness of about 1
HALF_TURN = np.diag([-1, -1, 1]).astype(np.float32)  # about the line of sight


def facing_axes(points: np.ndarray, axes: str) -> str:
    """Return `axes`, or the most usual others if those do not put `points` (n, 3) in front."""
    given, ahead = matrix_of(axes), _direction_of(points)
    if ahead is None or (ahead @ given)[2] == 1:
        return axes
    return name_of(_turns_towards(ahead, np.linalg.det(given))[0])


def shown_axes(clouds: Sequence[np.ndarray], bodies: Sequence[np.ndarray], axes: str) -> str | None:
    """Return the axes that a recording shows itself to have, or None if it shows none.

    Args:
        clouds: A few of its frames, each finite and (n, 3), in metres and the file's axes.
        bodies: The points (m, 3) of the people in each of those frames.
        axes: The axes that they are said to have. The handedness is taken on trust.
    """
    given = matrix_of(axes)
    clouds = [cloud[:: len(cloud) // MAX_POINTS + 1] for cloud in clouds]

    def uprightness(matrix: np.ndarray) -> float:
        views = [
            (cloud @ matrix, body @ matrix)
            for cloud, body in zip(clouds, bodies, strict=True)
            if len(body) >= MIN_POINTS
        ]
        scores = [_uprightness(cloud, body) for cloud, body in views]
        opinions = [score for score in scores if score != 0]
        if not opinions or abs(np.median(opinions)) <= SURE_UPRIGHTNESS:
            opinions = [_uprightness_by_head(body) for _, body in views] or [0]
        # Someone who sits or bends may look head down, but not in every frame.
        return float(max(opinions) if max(opinions) > SURE_UPRIGHTNESS else np.median(opinions))

    ahead = _direction_of(np.concatenate(clouds))
    if ahead is None or (ahead @ given)[2] == 1:
        score = uprightness(given)
        if abs(score) <= SURE_UPRIGHTNESS:
            return None
        return axes if score > 0 else name_of(given @ HALF_TURN)

    turns = _turns_towards(ahead, np.linalg.det(given))
    if (ahead @ given)[2] == -1:
        return name_of(
            turns[0] @ HALF_TURN if uprightness(turns[0]) < -SURE_UPRIGHTNESS else turns[0]
        )

    # Off to one side, the origin may be a corner of the room. So a body must stand up for it.
    best = max(turns, key=uprightness)
    return name_of(best) if uprightness(given) < SURE_UPRIGHTNESS < uprightness(best) else None


def _direction_of(points: np.ndarray) -> np.ndarray | None:
    """Return the signed axis (3,) along which `points` (n, 3) lie, or None if there is none."""
    middle = np.median(points, 0)
    axis = np.argmax(abs(middle))
    direction = np.eye(3)[axis] * np.sign(middle[axis])
    depth = points @ direction
    return direction if np.mean(np.linalg.norm(points, axis=1) < 2 * depth) > 0.95 else None


def _turns_towards(ahead: np.ndarray, handedness: float) -> list[np.ndarray]:
    """Return the four matrices (3, 3) that turn `ahead` (3,) into z, common cameras' first."""
    downs = [down for down in np.array([*DIRECTIONS.values()]) if not down @ ahead]
    turns = [np.stack([handedness * np.cross(down, ahead), down, ahead], 1) for down in downs]
    return sorted(
        (turn.astype(np.float32) for turn in turns), key=lambda t: name_of(t) not in NAMED
    )


def _uprightness(cloud: np.ndarray, body: np.ndarray) -> float:
    """Return a positive score if -y is up in a frame (n, 3), a negative one if y is, or else 0.

    The floor is a plane that the `body` (m, 3) touches, and that has nothing behind it.
    """
    grid = grid_of_cloud(cloud)
    ups = []
    for plane in find_planes(grid.picture, grid.layout):
        length = np.linalg.norm(plane.vector)
        heights = (1 - (body - grid.layout.eye) @ plane.vector) / length
        is_beneath = np.mean((cloud - grid.layout.eye) @ plane.vector > 1.1) < 0.01
        if is_beneath and abs(np.quantile(heights, 0.002)) < 0.12 and heights.max() > 0.2:
            ups.append(plane.vector[1] / length if plane.is_level else 0)

    if any(ups):
        return float(max(ups) if max(ups) > 0 else min(ups))
    return max(_uprightness_by_body(body), 0) if ups else _uprightness_by_body(body)


def _uprightness_by_body(body: np.ndarray) -> float:
    """Return the uprightness of a standing `body` (n, 3), or 0 if it has another shape.

    A head has far fewer points than the chest below it, whereas feet have about as many as shins.
    """
    low, high = np.quantile(body, (0.002, 0.998), axis=0)
    width, height, depth = np.ptp(np.quantile(body, (0.02, 0.98), axis=0), axis=0)
    if height < MIN_BODY_HEIGHT or width > 0.7 * height or depth > 0.5 * height:
        return 0
    way_down = (body[:, 1] - low[1]) / (high[1] - low[1])
    head, _, chest, _, shins, _, feet = (
        1 + np.histogram(way_down, (0, 0.12, 0.2, 0.32, 0.68, 0.8, 0.88, 1))[0]
    )
    return float(np.log(chest / head) - np.log(shins / feet) + 10 * (0.5 - way_down.mean()))


def _uprightness_by_head(body: np.ndarray) -> float:
    """Return 1 if a `body` (n, 3) has a head on shoulders only at its top, or -1 at its bottom.

    That also serves for people who stand side by side, or whose legs are out of the picture.
    """
    top, bottom = np.quantile(body[:, 1], (0.002, 0.998))
    if bottom - top < MIN_BUST_HEIGHT:
        return 0

    def is_head(from_the_end: np.ndarray) -> bool:
        head, chest = (body[abs(from_the_end - metres) < 0.08] for metres in (0.11, 0.42))
        if not 10 <= len(head) < len(chest) / 2:
            return False
        above_it = abs(np.median(head, 0) - np.median(chest, 0))[[0, 2]].max() < 0.15
        return bool(above_it and _breadth(head) > 0.09 and _breadth(chest) > 1.7 * _breadth(head))

    return is_head(body[:, 1] - top) - is_head(bottom - body[:, 1])


def _breadth(points: np.ndarray) -> float:
    """Return how many metres of x the `points` (n, 3) fill, without the gaps between them."""
    strips = np.bincount(((points[:, 0] - points[:, 0].min()) / 0.02).astype(int))
    return 0.02 * np.count_nonzero(strips > len(points) / 200)
