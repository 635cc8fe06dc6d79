"""Which way is up in a recording, judged from the floor and from the shape of the body.

This cannot tell left from right, nor a camera on its side from someone who lies down.
"""

from collections.abc import Sequence

import numpy as np

from datamodules.scene.axes import DIRECTIONS, NAMED, matrix_of, name_of
from datamodules.scene.grid import grid_of_cloud
from datamodules.scene.people import MIN_ROOM_POINTS, PeopleFinder
from datamodules.scene.planes import find_patches, tolerance_of

MIN_BODY_HEIGHT = 1.1  # metres. A hand and its forearm may look like a body on its head
MIN_BUST_HEIGHT = 0.55  # metres, for a head and a chest
SURE_UPRIGHTNESS = 0.4  # someone who stands has an uprightness of about 1
HALF_TURN = np.diag([-1, -1, 1]).astype(np.float32)  # about the line of sight


def corrected_axes(clouds: Sequence[np.ndarray], axes: str, metres: float) -> str | None:
    """Return a recording's true axes if `axes` put it head down or out of view, or else None.

    Args:
        clouds: A few of its frames, each finite and (n, 3), as the file holds them.
        axes: The axes that they are said to have. The handedness is taken on trust.
        metres: Metres in one unit of a coordinate.
    """
    given = matrix_of(axes)
    clouds = [cloud * np.float32(metres) for cloud in clouds if len(cloud)]
    if not clouds:
        return None

    def uprightness(matrix: np.ndarray) -> float:
        views = [cloud @ matrix for cloud in clouds]
        opinions = [score for score in map(_uprightness, views) if score != 0]
        by_body = float(np.median(opinions)) if opinions else 0.0
        if abs(by_body) > SURE_UPRIGHTNESS:
            return by_body
        return float(np.median([_uprightness_by_head(view) for view in views]))

    ahead = _direction_of(np.concatenate(clouds))
    if ahead is None or (ahead @ given)[2] == 1:
        return name_of(given @ HALF_TURN) if uprightness(given) < -SURE_UPRIGHTNESS else None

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


def _uprightness(cloud: np.ndarray) -> float:
    """Return a positive score if -y is up in a frame (n, 3), a negative one if y is, or else 0."""
    kept = PeopleFinder().in_cloud(cloud)
    if kept.sum() < MIN_ROOM_POINTS / 2:
        return 0
    body = cloud[kept]
    if not kept.all() and (floor := _floor_normal(cloud, body)) is not None:
        return -floor[1] if abs(floor[1]) > 0.7 else max(_uprightness_by_body(body), 0)
    return _uprightness_by_body(body)


def _floor_normal(room: np.ndarray, body: np.ndarray) -> np.ndarray | None:
    """Return the normal (3,) of the one vast plane in `room` (n, 3) that `body` (m, 3) touches."""
    grid = grid_of_cloud(room, None)
    patches, (_, _, cell, x, y) = find_patches(grid, tolerance_of(grid.inverse_depth)), grid.layout
    normals = []
    for level, down, across in patches.planes[patches.vast]:
        plane = np.array([across, down, level * cell - across * x - down * y]) / cell
        heights = (1 - body @ plane) / np.linalg.norm(plane)
        if abs(np.quantile(heights, 0.002)) < 0.08 and np.mean(room @ plane > 1.1) < 0.01:
            normals.append(-plane / np.linalg.norm(plane))
    return normals[0] if normals and all(each @ normals[0] > 0.9 for each in normals) else None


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


def _uprightness_by_head(cloud: np.ndarray) -> float:
    """Return 1 if a frame (n, 3) has a head on shoulders only at its top, or -1 at its bottom.

    That also serves for people who stand side by side, or whose legs are out of the picture.
    """
    body = cloud[PeopleFinder().in_cloud(cloud)]
    if len(body) < MIN_ROOM_POINTS / 2:
        return 0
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
