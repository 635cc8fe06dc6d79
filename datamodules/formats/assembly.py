"""From rows of coordinates to a recording: skeletons over time, or a cloud for each frame.

Nothing here depends on a file format. A reader supplies `CoordinateRows`, whose key columns say
which frame, body and joint each row belongs to.
"""

import math
from typing import NamedTuple

import numpy as np
from natsort import index_natsorted

from datamodules.errors import InputError
from datamodules.formats.csv_header import are_numbered
from datamodules.formats.source import MAX_LONG_FRAMES, require_byte_count, require_frame_count


class KeyColumn(NamedTuple):
    """A column that identifies something, such as each row's frame or body.

    Attributes:
        values: The column's distinct values, in order of first appearance.
        indices: The index in `values` of each row's value, (rows,).
    """

    values: list[str]
    indices: np.ndarray


class CoordinateRows(NamedTuple):
    """Rows of coordinates, each of which is a frame, a body, a joint or a point.

    Attributes:
        xyz: (rows, joints in a row, 3). An unseen joint is NaN, and z is 0 for 2D keypoints.
        names: The names of the joints in a row, or None if they have none.
        keys: Any of the columns "frame", "time", "body", "joint", "label", "name" and "id".
    """

    xyz: np.ndarray
    names: list[str] | None
    keys: dict[str, KeyColumn]

    @property
    def labels(self) -> list[str]:
        """The distinct values of the label column, if there is one."""
        return self.keys["label"].values if "label" in self.keys else []


def assemble_bodies(rows: CoordinateRows) -> tuple[np.ndarray, list[str] | None]:
    """Arrange rows by body, frame and joint.

    Returns:
        The joints (bodies, frames, joints, 3), which are NaN where unseen, and their names if they
        have any.
    """
    keys = _resolve_ambiguous_keys(rows)
    row_count, joints_in_row, _ = rows.xyz.shape
    if "joint" not in keys and joints_in_row == 1:
        raise InputError("it has a point a row and no column that names the joint: no skeleton")

    constant = KeyColumn([""], np.zeros(row_count, int))
    bodies = keys.get("body", constant)
    joints = keys.get("joint", constant)
    names = rows.names
    if "joint" in keys and are_numbered(joints.values):
        joints, names = _in_natural_order(joints), None
    elif "joint" in keys:
        names = joints.values

    frames = _skeleton_frames(keys, bodies, joints)
    frame_count = int(frames.max()) + 1
    require_frame_count(frame_count, MAX_LONG_FRAMES)

    cells = (bodies.indices * len(joints.values) + joints.indices) * frame_count + frames
    if len(np.unique(cells)) < row_count:
        raise InputError("a frame stands in several rows. Add a column body that tells them apart")

    shape = (len(bodies.values), frame_count, len(joints.values), joints_in_row, 3)
    require_byte_count(4 * math.prod(shape))
    xyz = np.full(shape, np.nan, np.float32)
    xyz[bodies.indices, frames, joints.indices] = rows.xyz
    return xyz.reshape(len(bodies.values), frame_count, -1, 3), names


def assemble_clouds(rows: CoordinateRows) -> list[np.ndarray]:
    """Group rows of single points into a cloud (points, 3) for each frame.

    Rows that have neither a frame nor a time are one cloud.
    """
    if rows.xyz.shape[1] > 1 or "joint" in rows.keys:
        raise InputError("it is a table of a skeleton's joints, and not of points")
    if len(rows.labels) > 1:
        raise InputError(
            f"its label column has {len(rows.labels)} values. Move them into labels.csv, as a row "
            "with start and end for each action"
        )

    points = rows.xyz[:, 0]
    if "frame" not in rows.keys and "time" not in rows.keys:
        return [points]
    frames = _frame_indices(rows.keys)
    ends = np.bincount(frames).cumsum()
    return np.split(points[frames.argsort(kind="stable")], ends[:-1])


def _resolve_ambiguous_keys(rows: CoordinateRows) -> dict[str, KeyColumn]:
    """Return the keys with a column "name" or "id" taken as the joint or the body.

    Such a column is dropped if it only counts the rows, or says the same as another key.
    """
    ambiguous = [rows.keys[key] for key in ("name", "id") if key in rows.keys]
    keys = {key: column for key, column in rows.keys.items() if key not in ("name", "id")}
    for column in ambiguous:
        counts_rows = len(column.values) == len(column.indices)
        is_redundant = any(np.array_equal(column.indices, other.indices) for other in keys.values())
        if not counts_rows and not is_redundant:
            is_joint = rows.xyz.shape[1] == 1 and "joint" not in keys
            keys.setdefault("joint" if is_joint else "body", column)
    return keys


def _in_natural_order(column: KeyColumn) -> KeyColumn:
    """Return the same column with its values sorted as people count: 2 comes before 10."""
    order = index_natsorted(column.values)
    return KeyColumn([column.values[index] for index in order], np.argsort(order)[column.indices])


def _skeleton_frames(
    keys: dict[str, KeyColumn], bodies: KeyColumn, joints: KeyColumn
) -> np.ndarray:
    """Return each row's frame (rows,), from 0: by a column if one says it, or else by order."""
    row_count = len(bodies.indices)
    has_several_bodies = len(bodies.values) > 1
    has_row_per_frame = not has_several_bodies and len(joints.values) == 1

    if "frame" in keys:
        return _frame_indices(keys)
    if "time" in keys and not has_row_per_frame:
        # If each joint has a time of its own, the times say nothing about frames.
        are_shared = 2 * len(keys["time"].values) <= row_count + len(bodies.values)
        if are_shared or "joint" not in keys:
            return _frame_indices(keys)

    if has_several_bodies:
        raise InputError("it has a row for each body, and no column frame to say which go together")
    # Each frame begins with the same joint. With a row for each frame, that is every row.
    return np.cumsum(joints.indices == joints.indices[0]) - 1


def _frame_indices(keys: dict[str, KeyColumn]) -> np.ndarray:
    """Return each row's frame (rows,), from 0, in the order of the column "frame" or "time".

    If the frames are numbered in even steps, a number that is skipped leaves an empty frame.
    """
    is_numbered = "frame" in keys
    column = keys["frame"] if is_numbered else keys["time"]
    try:
        numbers = np.array([float(value.replace(",", ".")) for value in column.values])
    except ValueError:  # file names are sorted, and times of day stay in the order of the rows
        return _in_natural_order(column).indices if is_numbered else column.indices

    if is_numbered and len(numbers) > 1:
        step = np.median(np.diff(np.sort(numbers)))
        if step >= 1:
            counted = (numbers - numbers.min()) / step
            if (counted % 1 == 0).all():
                require_frame_count(int(counted.max()) + 1, MAX_LONG_FRAMES)
                return counted.astype(int)[column.indices]

    ranks = np.argsort(np.argsort(numbers))
    return ranks[column.indices]
