"""From a table's rows to a recording: which frame, person and joint each row belongs to.

Tables number their rows loosely. Counters restart, wrap and repeat, cells are blank, and any column
may be what tells two people apart. This is where that is settled, for joints and for points.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from natsort import index_natsorted

from datamodules.errors import InputError
from datamodules.formats.assembly import (
    FAR,
    JointRows,
    Metadata,
    in_time_order,
    numbered_by_appearance,
    pose_distances,
)
from datamodules.formats.csv_header import are_numbered, is_person_name, key_of, without_face
from datamodules.formats.csv_rows import MISSING, KeyColumn, Line, Table, read_table
from datamodules.formats.source import (
    MAX_JOINTS,
    MAX_LONG_FRAMES,
    require_byte_count,
    require_frame_count,
)
from datamodules.formats.times import DAY, parse_date, to_seconds

BODY_PART = re.compile(r"(?i)(pose|body|face)([ _]landmarks)?")  # beside hands, in MediaPipe's rows
MIN_RISING_SHARE = 0.7  # of a counter's steps. With fewer, its rows are just out of order
# Two rows of one frame are two bodies if they are this far apart, by both measures.
APART_IN_STEPS, APART_IN_RADII = 2.5, 0.5


class Clouds(NamedTuple):
    """A cloud (points, 3) for each of the `frames`, and their rising `times` in seconds if any."""

    frames: list[np.ndarray]
    times: np.ndarray | None = None


def read_joint_table(lines: Iterable[Line], setting: str | None, joint_count: int = 0) -> JointRows:
    """Read a table that has a row for each frame, body or joint.

    Args:
        lines: All the table's rows, including any header.
        setting: The setting `data.dataset.columns`, which serves if the table has no header.
        joint_count: The number of joints that is expected, or 0 if that is unknown.
    """
    table = _with_ambiguous_keys_resolved(read_table(lines, setting, joint_count))
    table = _with_running_clock(table)
    table, joints = _joints_of_rows(table, joint_count)
    counter = _counter_of(table, joints)
    people = _people_of_rows(table, counter, joints)
    series = _combined(people, joints)
    numbers = _numbers_of_rows(counter, series, people, joints)

    bodies = numbered_by_appearance(_combined(numbers, people, _occurrences(numbers, series)))
    firsts = np.unique(bodies, return_index=True)[1]
    values = _by_body(table.values, bodies, joints)
    coordinates, scores = values[..., :3], values[..., 3] if values.shape[2] > 3 else None

    repeats = _repeats(coordinates, numbers[firsts], people[firsts], has_ids=bool(people.any()))
    frames, times = _frames_and_times(table, counter, numbers[firsts], repeats, firsts)
    rows = JointRows(
        coordinates,
        frames,
        people[firsts],
        scores,
        times,
        metadata=Metadata(table.names, table.columns.unit),
        labels=_labels_of(table),
        is_bare=table.columns.are_guessed,
    )
    return _with_row_per_individual(rows, table.columns.individuals)


def read_point_table(lines: Iterable[Line], setting: str | None) -> Clouds:
    """Read a table that has a row for each point. With neither frames nor times it is one cloud."""
    # In a radar's table, a column v is a velocity and not a visibility score.
    table = _with_running_clock(read_table(lines, setting, has_scores=False))
    if table.values.shape[1] > 1 or "joint" in table.keys:
        raise InputError("it is a table of a skeleton's joints, and not of points")
    if len(labels := _labels_of(table)) > 1:
        raise InputError(
            f"its label column has {len(labels)} values. Move them into labels.csv, as a row "
            "with start and end for each action"
        )

    points = table.values[:, 0]
    counter = table.keys.get("frame") or table.keys.get("time")
    if counter is None:
        return Clouds([points])

    one_series = np.zeros(len(points), int)
    numbers = _continued(_filled(_numbers_in(counter), forwards=True), one_series)
    frames, times = _frames_and_times(table, counter, numbers, one_series, np.arange(len(points)))
    frames, times = in_time_order(frames, times, int(frames.max()) + 1)
    ends = np.bincount(frames).cumsum()
    return Clouds(np.split(points[frames.argsort(kind="stable")], ends[:-1]), times)


# Joints, people and labels


def _with_ambiguous_keys_resolved(table: Table) -> Table:
    """Return the table with a column "name" or "id" taken as the joint or the body.

    Such a column is dropped if it only counts the rows, or says the same as another key.
    """
    ambiguous = [table.keys[key] for key in ("name", "id") if key in table.keys]
    keys = {key: column for key, column in table.keys.items() if key not in ("name", "id")}
    for column in ambiguous:
        counts_rows = len(column.values) == len(column.indices)
        is_redundant = any(np.array_equal(column.indices, other.indices) for other in keys.values())
        if not counts_rows and not is_redundant:
            is_joint = table.values.shape[1] == 1 and "joint" not in keys
            keys.setdefault("joint" if is_joint else "body", column)
    return table._replace(keys=keys)


def _joints_of_rows(table: Table, joint_count: int) -> tuple[Table, np.ndarray]:
    """Return the table with its joints' names, and each row's joint (rows,).

    That joint is 0 if a row holds a whole body. The rows of a face's mesh are dropped.
    """
    if "joint" not in table.keys:
        if table.values.shape[1] > 1:
            return table, np.zeros(len(table.values), int)
        return table, _joints_by_order(table, joint_count)

    column = _with_body_part(table)
    order = list(range(len(column.values)))
    if are_numbered(column.values):
        order = index_natsorted(column.values)
    kept = [order[index] for index in without_face([column.values[index] for index in order])]
    names = [column.values[index] for index in kept]

    joint_of_value = np.full(len(order), -1)
    joint_of_value[kept] = range(len(kept))
    joints = joint_of_value[column.indices]
    table = table.of_rows(joints >= 0)._replace(names=None if are_numbered(names) else names)
    return table, joints[joints >= 0]


def _with_body_part(table: Table) -> KeyColumn:
    """Return the joint column, with the part before each value if a column names pose or face."""
    joints = table.keys["joint"]
    for parts in table.others:
        if len(parts.values) > 1 and any(map(BODY_PART.fullmatch, parts.values)):
            indices = numbered_by_appearance(_combined(parts.indices, joints.indices))
            names = [
                f"{parts.values[parts.indices[row]]}_{joints.values[joints.indices[row]]}"
                for row in np.unique(indices, return_index=True)[1]
            ]
            return KeyColumn(joints.name, names, indices)
    return joints


def _joints_by_order(table: Table, joint_count: int) -> np.ndarray:
    """Return the joint (rows,) of each row of one point, if every body has equally many rows."""
    counter = table.keys.get("frame") or table.keys.get("time")
    if counter is not None:
        bodies = [table.keys[key].indices for key in ("body",) if key in table.keys]
        groups = _combined(counter.indices, *bodies)
        sizes = np.bincount(groups)
        count = joint_count or int(sizes.min())
        if 1 < count <= MAX_JOINTS and not (sizes % count).any():
            return _occurrences(groups) % count
    raise InputError(
        "it has a row for each point, and no column names the joint, so it is no skeleton"
    )


def _people_of_rows(table: Table, counter: KeyColumn | None, joints: np.ndarray) -> np.ndarray:
    """Return each row's person (rows,), by the body column and any that tells rows apart."""
    people = np.zeros(len(joints), int)
    if "body" in table.keys:
        people = _ids_in(table.keys["body"], table.values)
    if counter is None:
        return people

    moments = _combined(counter.indices, joints)
    clashes = _count_repeats(moments, people)
    # Rows of one time that stand together are simultaneous. Otherwise they may be a second take.
    stand_together = np.count_nonzero(np.diff(counter.indices)) < 1.5 * len(counter.values)
    for column in sorted(table.others, key=lambda column: not is_person_name(column.name)):
        if not clashes:
            break
        # A column of measurements tells rows apart too, but its values do not come again.
        recurs = 2 * len(column.values) <= len(counter.values) or len(column.values) == 2
        if is_person_name(column.name) or (stand_together and recurs):
            told_apart = _combined(people, _ids_in(column, table.values))
            if 4 * (remaining := _count_repeats(moments, told_apart)) < clashes:
                people, clashes = told_apart, remaining
    return numbered_by_appearance(people)


def _ids_in(column: KeyColumn, values: np.ndarray) -> np.ndarray:
    """Return the people (rows,) that a column names, however it spells them.

    A row with neither a name nor `values` is a frame of nobody, and adds no person.
    """
    spellings = [unicodedata.normalize("NFKC", cell).casefold() for cell in column.values]
    names = [re.sub(r"\.0*$", "", spelling) for spelling in spellings]
    ids = np.unique(names, return_inverse=True)[1][column.indices]

    is_nobody = np.isin(names, MISSING)[column.indices] & ~np.nan_to_num(values).any((1, 2))
    if not is_nobody.all():
        ids[is_nobody] = ids[~is_nobody][0]
    return numbered_by_appearance(ids)


def _labels_of(table: Table) -> tuple[str, ...]:
    """Return the distinct values of the label column that has the most."""
    columns = [column for column in table.others if key_of(column.name) == "label"]
    if "label" in table.keys:
        columns.append(table.keys["label"])
    return max((tuple(filter(None, column.values)) for column in columns), key=len, default=())


def _by_body(values: np.ndarray, bodies: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Return a table's `values` as (bodies, joints, values), given each row's body and joint."""
    if not joints.any():
        return values
    shape = (int(bodies.max()) + 1, int(joints.max()) + 1, values.shape[2])
    require_byte_count(4 * shape[0] * shape[1] * shape[2])
    by_body = np.full(shape, np.nan, np.float32)
    by_body[bodies, joints] = values[:, 0]
    return by_body


def _with_row_per_individual(rows: JointRows, count: int) -> JointRows:
    """Split rows that each hold the joints of `count` individuals, one after another."""
    if count == 1:
        return rows
    total = len(rows.frames) * count
    return rows._replace(
        coordinates=rows.coordinates.reshape(total, -1, 3),
        frames=rows.frames.repeat(count),
        people=np.arange(total) % count,
        scores=None if rows.scores is None else rows.scores.reshape(total, -1),
        times=None if rows.times is None else rows.times.repeat(count),
    )


# Frames and times


def _with_running_clock(table: Table) -> Table:
    """Return the table with the first of its time columns that changes as its time, if any does."""
    keys = dict(table.keys)
    clocks = [keys.pop("time")] if "time" in keys else []
    clocks += [column for column in table.others if key_of(column.name) == "time"]
    if running := [column for column in clocks if len(column.values) > 1]:
        keys["time"] = running[0]
    elif clocks and "frame" not in keys and "body" in keys:  # the people of a single frame
        keys["time"] = clocks[0]
    return table._replace(keys=keys)


def _counter_of(table: Table, joints: np.ndarray) -> KeyColumn | None:
    """Return the column whose value the rows of one frame share, if there is one."""
    frames, times = table.keys.get("frame"), table.keys.get("time")
    if frames and (len(frames.values) > 1 or not times):
        return frames
    # If each joint has a time of its own, the times say nothing about frames.
    if times and joints.any() and 2 * len(times.values) > len(joints) + 1:
        return None
    return times


def _numbers_of_rows(
    counter: KeyColumn | None, series: np.ndarray, people: np.ndarray, joints: np.ndarray
) -> np.ndarray:
    """Return a number (rows,) that rises from frame to frame: the counter's, or by row order.

    Args:
        series: A number (rows,) for each row's person and joint together.
    """
    if counter is None:
        if people.any():
            raise InputError(
                "it has a row for each body, and no column `frame` to say which rows go together"
            )
        # Each frame begins with the same joint. With a row for each frame, that is every row.
        return np.cumsum(joints == joints[0]).astype(float)

    numbers = _numbers_in(counter)
    if np.isnan(numbers).any():  # a blank goes with the neighbour whose frame lacks such a row
        fillings = [_filled(numbers, forwards) for forwards in (True, False)]
        numbers = min(fillings, key=lambda filled: _count_repeats(filled, series))
    return _continued(numbers, series)


def _numbers_in(column: KeyColumn) -> np.ndarray:
    """Return a column of frames or times as numbers (rows,), with NaN for its blanks.

    Dates and times of day become seconds, and the names of files their rank in natural order.
    """
    cells = {index: cell for index, cell in enumerate(column.values) if cell.lower() not in MISSING}
    numbers = np.full(len(column.values), np.nan)
    texts = [cell for cell in cells.values() if _number(cell) is None]
    if not texts:
        numbers[list(cells)] = [_number(cell) for cell in cells.values()]
        return np.where(np.isfinite(numbers), numbers, np.nan)[column.indices]

    dates = [parse_date(cell) for cell in cells.values()] if len(texts) == len(cells) else [None]
    if None not in dates:
        numbers[list(cells)] = dates
        known = np.isfinite(numbers)
        if numbers[known].max() < DAY:  # past midnight
            numbers[known] = np.unwrap(numbers[known], period=DAY)
    elif len(texts) == len(cells) and key_of(column.name) != "time":
        numbers[list(cells)] = np.argsort(index_natsorted(texts))
    else:
        odd = next((text for text in texts if parse_date(text) is None), texts[0])
        raise InputError(
            f"its column {column.name} holds {odd}, which is neither a frame number nor a time"
        )
    return numbers[column.indices]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _filled(numbers: np.ndarray, forwards: bool) -> np.ndarray:
    """Return `numbers` (rows,) with each NaN replaced by the number before it, or after it."""
    known = np.flatnonzero(~np.isnan(numbers))
    if not len(known):
        return np.zeros(len(numbers))
    rows = np.arange(len(numbers))
    nearest = (
        np.searchsorted(known, rows, "right") - 1 if forwards else np.searchsorted(known, rows)
    )
    return numbers[known[nearest.clip(0, len(known) - 1)]]


def _continued(numbers: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return a counter or a clock (rows,) as if it had gone on wherever it restarts or wraps.

    Args:
        series: A number (rows,) for each row's person and joint. A counter that goes back for
            another of those has not restarted.
    """
    steps = np.diff(numbers)
    descents = np.flatnonzero(steps < 0) + 1
    if not len(descents) or (steps > 0).sum() < MIN_RISING_SHARE * np.count_nonzero(steps):
        return numbers

    step = np.median(steps[steps > 0])
    continued, offset = numbers.copy(), 0.0
    runs = [slice(*ends) for ends in pairwise([0, *descents, len(numbers)])]
    for before, after in pairwise(runs):
        if series[after.start] not in series[before]:
            offset = 0 if numbers[after.start] <= numbers[0] else offset
        elif _restarts(numbers[before], numbers[after], step):
            offset += numbers[before][-1] + step - numbers[after][0]
        continued[after] += offset
    return continued


def _restarts(before: np.ndarray, after: np.ndarray, step: float) -> bool:
    """Return whether a counter that goes back between two sorted runs of rows has begun anew.

    If it has not, the later rows were only written late, and fit in among the earlier ones.
    """
    if before[-1] - after[0] < 1.5 * step:
        return False
    if after[-1] < before[0]:  # a counter wraps to 0 or 1
        return bool(after[0] <= 1.5 * step and before[0] - after[-1] > 1.5 * step)

    overlapping = after[(after >= before[0]) & (after <= before[-1])]
    later = np.searchsorted(before, overlapping)
    room = before[later] - before[(later - 1).clip(0)]
    collides = before[later] == overlapping
    if len(np.unique(overlapping)) > 2:  # a clock's readings do not recur, but fall between others
        collides |= room < 1.5 * step
    return bool(2 * collides.sum() > len(overlapping))


def _repeats(
    coordinates: np.ndarray, numbers: np.ndarray, people: np.ndarray, has_ids: bool
) -> np.ndarray:
    """Return for each body (bodies,) how many earlier frames of its person had the same number.

    A second row of one number and one person is that person's next frame, unless it is far from the
    first. It is then someone else, to whom a tracker has given the same name.

    Args:
        coordinates: (bodies, joints, 3).
        numbers, people: (bodies,).
        has_ids: Whether a column names several people. Without one, a second person is refused.
    """
    order = np.lexsort((numbers, people))
    has_same_person = np.diff(people[order]) == 0
    is_repeat = has_same_person & (np.diff(numbers[order]) == 0)
    if not is_repeat.any():
        return np.zeros(len(numbers), int)

    poses = coordinates[order]
    distances = pose_distances(poses[1:], poses[:-1])
    # Where two people take turns, a person's next row is the next but one.
    to_next_frame = np.fmin(distances, np.r_[FAR, pose_distances(poses[2:], poses[:-2])])
    steps = to_next_frame[has_same_person & ~is_repeat & (to_next_frame < FAR)]
    sizes = np.ma.masked_invalid(poses).var(1).sum(1) ** 0.5
    limit = max(
        APART_IN_STEPS * (np.median(steps) if len(steps) else 0),
        APART_IN_RADII * np.ma.median(sizes),
    )
    is_other = is_repeat & (distances > limit) & (distances < FAR)
    if 4 * is_other.sum() > len(numbers) and not has_ids:
        raise InputError("a frame has several rows. Add a column body that tells the people apart")

    counts = np.r_[0, np.cumsum(is_repeat & ~is_other)]
    repeats = np.empty(len(numbers), int)
    repeats[order] = counts - np.maximum.accumulate(np.where(np.r_[False, is_repeat], 0, counts))
    return repeats


def _frames_and_times(
    table: Table,
    counter: KeyColumn | None,
    numbers: np.ndarray,
    repeats: np.ndarray,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the frame (n,) from 0 of some `rows` (n,) of a table, and their seconds if known.

    Args:
        numbers: The rows' continued values (n,) of the `counter`.
        repeats: How many earlier frames (n,) have the same number as a row's.
    """
    moments = _combined(numbers, repeats)
    firsts = np.unique(moments, return_index=True)[1]
    clock = table.keys.get("time")
    if clock is None:
        return _counted(numbers[firsts])[moments], None

    readings = numbers[firsts] if clock is counter else _numbers_in(clock)[rows[firsts]]
    if clock is not counter:
        known = ~np.isnan(readings)
        readings[known] = _continued(readings[known], np.zeros(known.sum(), int))
    has_dates = any(_number(cell) is None and parse_date(cell) for cell in clock.values[:3])
    seconds = to_seconds(readings, "seconds" if has_dates else clock.name)
    if seconds is None:
        return _counted(numbers[firsts])[moments], None
    return moments if clock is counter else _counted(numbers[firsts])[moments], seconds[moments]


def _counted(numbers: np.ndarray) -> np.ndarray:
    """Return the frames (n,) from 0 that have these sorted `numbers` (n,), some of which repeat.

    If the numbers rise in even steps, one that is skipped leaves an empty frame.
    """
    ranks = np.arange(len(numbers))
    steps = np.diff(np.unique(numbers))
    step = np.quantile(steps, 0.25, method="lower") if len(steps) else 0
    if step < 1 or (steps % step).any():
        return ranks
    require_frame_count(int(np.ptp(numbers) / step) + 1, MAX_LONG_FRAMES)
    frames = ((numbers - numbers[0]) / step).astype(int)
    return np.maximum.accumulate(frames - ranks) + ranks


def _combined(*columns: np.ndarray) -> np.ndarray:
    """Return the rank (rows,) of each row's values in these columns, among the distinct ones."""
    ranks = np.zeros(len(columns[0]), int)
    for column in columns:
        values, indices = np.unique(column, return_inverse=True)
        ranks = np.unique(ranks * len(values) + indices, return_inverse=True)[1]
    return ranks


def _occurrences(*columns: np.ndarray) -> np.ndarray:
    """Return for each row (rows,) how many earlier rows have its values in these columns."""
    groups = _combined(*columns)
    order = groups.argsort(kind="stable")
    occurrences = np.empty(len(groups), int)
    occurrences[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return occurrences


def _count_repeats(*columns: np.ndarray) -> int:
    """Return how many rows have the same values in these columns as an earlier row."""
    return len(columns[0]) - int(_combined(*columns).max()) - 1
