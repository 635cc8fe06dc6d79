"""Motion capture: markers from TRC, C3D and Vicon's CSV, and joints from BVH.

These files name their points and state their rate, and all but BVH their unit. Few state reliably
which axis points up, so the floor shows it: a laboratory has its origin there.
"""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from io import TextIOWrapper
from itertools import dropwhile, islice, pairwise, takewhile
from typing import IO, Any, cast, get_args

import numpy as np
from scipy.spatial.transform import Rotation

from datamodules.errors import InputError
from datamodules.formats.assembly import JointRows, Metadata
from datamodules.formats.csv_rows import BLOCK_LINES, NUMBER, Line, parse_numbers, read_lines
from datamodules.formats.source import MAX_LONG_FRAMES, require_byte_count, require_frame_count
from datamodules.formats.times import to_seconds
from datamodules.sensor import AXES_WITH_UP, Axis

METRES_IN_UNIT = {
    "mm|millimet(er|re)s?": 0.001,
    "cm|centimet(er|re)s?": 0.01,
    "dm|decimet(er|re)s?": 0.1,
    "m|met(er|re)s?": 1.0,
    "in|inch(es)?": 0.0254,
    "ft|foot|feet": 0.3048,
}
UNLABELLED_MARKER = re.compile(r"(.*:)?(\*|(unlabell?ed|unnamed)[ _:]*|u_)\d+", re.IGNORECASE)
FLOOR_BAND = (-0.05, 0.1)  # where a body's lowest point lies if it is on the floor, in body sizes

VICON_SECTIONS = ("devices", "events", "joints", "model outputs", "segments", "trajectories")
C3D_MODEL_OUTPUTS = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")
BVH_STATEMENT = re.compile(
    r"(?:ROOT|JOINT)\s+(?P<name>[^{]*?)\s*\{"
    r"|End\s+Site[^}]*\}"
    r"|OFFSET(?P<offset>(?:\s+[^\s}]+){3})"
    r"|CHANNELS\s+\d+(?P<channels>(?:\s+[XYZ]\w+)*)"
    r"|(?P<close>\})",
    re.IGNORECASE,
)
BVH_MOTION = re.compile(r"MOTION\s+Frames\s*:\s*(\d+)\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)
ADULT_METRES = 1.7


def read_trc(file: IO[bytes]) -> JointRows:
    """Read a TRC file: two rows of facts, two of names, and then a row for each frame."""
    lines = dropwhile(lambda line: _first_word(line) != "datarate", read_lines(file))
    header = list(islice(lines, 4))
    if len(header) < 4 or not _first_word(header[2]).startswith("frame"):
        raise InputError("it lacks a TRC header, with the rows DataRate and Frame#")
    keys, values, titles, axes = ([cell.strip() for cell in line.cells] for line in header)
    facts = dict(zip(map(str.lower, keys), values, strict=False))
    names = [title for title in titles[2:] if title]
    if not re.fullmatch("(XYZ)+", "".join(axis[:1] for axis in axes).upper()):
        raise InputError(f"line {header[3].number} does not give each marker's X, Y and Z in turn")

    width = 2 + 3 * len(names)
    body = list(lines)
    if len(body) < _number(facts, "numframes"):
        raise InputError(f"truncated: it has {len(body):,} of its {facts['numframes']} frames")
    # Between tabs an unseen marker leaves empty cells, which a row may omit at its end.
    table = _read_table(body, width, may_end_early="" in titles[2:4] or len(names) == 1)

    rows = _marker_rows(
        table[:, 2:].reshape(len(table), -1, 3),
        names,
        Metadata(unit=_metres_in(facts.get("units", "")), frame_rate=_number(facts, "datarate")),
        usual_up="y",
    )
    times = to_seconds(table[:, 1].astype(float))  # some converters leave the column at 0
    return rows if times is None else rows._replace(times=times[rows.frames])


def is_vicon(first_lines: Sequence[Line]) -> bool:
    """Return whether a table begins as Vicon Nexus exports it: a section's title, and its rate."""
    return any(
        _is_section_title(title) and NUMBER.fullmatch(" ".join(rate.cells).strip())
        for title, rate in pairwise(first_lines)
    )


def read_vicon(lines: Iterable[Line]) -> JointRows:
    """Read the section Trajectories of Vicon Nexus' table, among those of force plates and models.

    It has a title, the rate, the markers' names, the axes, the units, and a row for each frame.
    """
    remaining = dropwhile(lambda line: _first_word(line) != "trajectories", lines)
    header = list(islice(remaining, 5))
    if len(header) < 5:
        raise InputError("it is Vicon's export without the markers. Export Trajectories too")
    _, rate, titles, axes, units = ([cell.strip() for cell in line.cells] for line in header)

    # Velocities and accelerations have the axes X' and X''.
    starts = [column for column, axis in enumerate(axes) if axis.upper() == "X"]
    if not starts or not all(column < len(titles) and titles[column] for column in starts):
        raise InputError(f"lines {header[2].number} and {header[3].number} name no markers' X")
    body = takewhile(lambda line: not _is_section_title(line), remaining)
    table = _read_table(list(body), starts[-1] + 3, may_end_early=True, may_go_on=True)

    rows = _marker_rows(
        np.stack([table[:, column : column + 3] for column in starts], 1),
        [titles[column] for column in starts],
        Metadata(unit=_metres_in(units[starts[0]]), frame_rate=float(rate[0].replace(",", "."))),
        usual_up="z",
    )
    if np.isnan(table[:, 0]).any() or len(np.unique(table[:, 0])) < len(table):
        raise InputError("not every row of its trajectories has a frame number of its own")
    frames = (table[:, 0] - table[:, 0].min()).astype(int)
    return rows._replace(frames=frames[rows.frames], frame_count=int(frames.max()) + 1)


def read_c3d(file: IO[bytes]) -> JointRows:
    """Read the markers of a C3D file, without its analogue channels and its model's outputs."""
    reader = _open_c3d(file)

    def texts(parameter: str) -> list[str]:
        found = reader.get(f"POINT:{parameter}")
        if found is None or not found.bytes:
            return []
        values = found.string_array if found.dimensions else [found.string_value]
        return [str(value).strip(" \0") for value in values]

    count = int(reader.point_used)
    if not count:
        raise InputError("it has no markers")
    require_frame_count(reader.frame_count, MAX_LONG_FRAMES)
    points = np.array([points for _, points, _ in reader.read_frames()])
    if len(points) < reader.frame_count:
        raise InputError(f"truncated: it has {len(points):,} of its {reader.frame_count:,} frames")
    xyz = np.where(points[..., 3:4] < 0, np.nan, points[..., :3])  # the fourth is the residual

    labels = dict(enumerate(texts("LABELS") + texts("LABELS2")))
    names = [labels.get(index) or f"*{index}" for index in range(count)]
    outputs = {name for kind in C3D_MODEL_OUTPUTS for name in texts(kind)}
    markers = [index for index, name in enumerate(names) if name not in outputs]

    screen_up = "".join(texts("Y_SCREEN")).lower().removeprefix("+")
    return _marker_rows(
        xyz[:, markers],
        [names[index] for index in markers],
        Metadata(unit=_metres_in("".join(texts("UNITS")[:1])), frame_rate=float(reader.point_rate)),
        usual_up="z",
        stated_up=cast(Axis, screen_up) if screen_up in get_args(Axis) else None,
    )


def read_bvh(file: IO[bytes]) -> JointRows:
    """Read a BVH file as the places of its joints, without the end sites. Each root is a person."""
    hierarchy, *motion = BVH_MOTION.split(TextIOWrapper(file, "utf-8-sig").read(), maxsplit=1)
    joints = _parse_hierarchy(hierarchy)
    if not joints or not motion:
        raise InputError(
            "truncated, or not a BVH file: it needs a ROOT, and MOTION with its Frames"
        )
    frame_count, frame_time = int(motion[0]), float(motion[1])
    require_frame_count(frame_count, MAX_LONG_FRAMES)
    require_byte_count(8 * 12 * frame_count * len(joints))  # a place and a rotation matrix for each
    if not frame_time > 0:
        raise InputError(f"its Frame Time is {motion[1]}, and must be above 0")

    values = np.array(motion[2].split(), float)
    width = sum(len(joint.channels) for joint in joints)
    if len(values) != frame_count * width:
        fault = "truncated" if len(values) < frame_count * width else "too long"
        raise InputError(
            f"{fault}: {frame_count:,} frames of {width} channels are not {len(values):,} values"
        )

    xyz = _forward_kinematics(joints, values.reshape(frame_count, width))
    xyz[~xyz.any(-1)] = np.finfo(np.float32).tiny  # at exactly 0, a joint would count as unseen
    # BVH has no unit, so the body is taken to be an adult's.
    first = xyz[:, [joint.root == 0 for joint in joints]]
    unit = ADULT_METRES / (_extents(first).max() or ADULT_METRES)
    names = [f"{joint.root}:{joint.name.rpartition(':')[2]}" for joint in joints]
    return _marker_rows(xyz, names, Metadata(unit=unit, frame_rate=1 / frame_time), usual_up="y")


# What all four formats share


def _marker_rows(
    xyz: np.ndarray,
    names: Sequence[str],
    metadata: Metadata,
    usual_up: Axis,
    stated_up: Axis | None = None,
) -> JointRows:
    """Return the rows of the people whose markers are `xyz` (frames, markers, 3).

    Args:
        names: The markers' names, which may begin with their subject, as in Anna:LASI.
        metadata: The file's unit and rate.
        usual_up: The axis that points up in most files of this format.
        stated_up: The axis that the file says to show as up.
    """
    subjects = _subjects(names)
    layout = list(dict.fromkeys(name for markers in subjects for name in markers))

    require_byte_count(12 * len(subjects) * len(xyz) * len(layout))
    people = np.full((len(subjects), len(xyz), len(layout), 3), np.nan, np.float32)
    for person, markers in zip(people, subjects, strict=True):
        person[:, [layout.index(name) for name in markers]] = xyz[:, list(markers.values())]

    axes = AXES_WITH_UP[_up_axis(people[0], usual_up, stated_up)]
    is_named = not all(map(UNLABELLED_MARKER.fullmatch, layout))
    stated = metadata._replace(layout=layout if is_named else None, axes=axes)
    return JointRows.of_array(people, stated)._replace(in_slots=False)


def _subjects(names: Sequence[str]) -> list[dict[str, int]]:
    """Return, for each person, the index of each of their markers by its name.

    Unlabelled markers are reflections, as a rule, and a subject that shares few markers with the
    fullest is a prop. Both are left out.
    """
    labelled = {name for name in names if not UNLABELLED_MARKER.fullmatch(name)} or set(names)
    subjects: dict[str, dict[str, int]] = defaultdict(dict)
    occurrences: Counter[str] = Counter()  # old C3D files cut names to four letters
    for index, name in enumerate(names):
        occurrences[name] += 1
        subject, _, marker = name.rpartition(":")
        if name in labelled:
            unique = marker if occurrences[name] == 1 else f"{marker} ({occurrences[name]})"
            subjects[subject][unique] = index
    if not subjects:
        raise InputError("it has no markers")

    fullest = max(subjects.values(), key=len).keys()
    return [each for each in subjects.values() if 2 * len(fullest & each.keys()) > len(fullest)]


def _up_axis(body: np.ndarray, usual: Axis, stated: Axis | None) -> Axis:
    """Return the axis that points up, which is y or z wherever a `body` stands on the floor of it.

    Args:
        body: (frames, markers, 3).
        usual: The answer if nothing shows or states another.
        stated: What the file says. Libraries write +Y there whatever the markers show.
    """
    body = np.where(body.any(-1, keepdims=True), body, np.nan)
    body = body[~np.isnan(body).all(1).any(1)]
    if not len(body) or stated not in (None, "y"):
        return stated or usual

    extents = _extents(body)
    lowest = np.median(np.nanmin(body, 1), 0) / (extents.max() or 1)
    _, is_on_y, is_on_z = (FLOOR_BAND[0] < lowest) & (lowest < FLOOR_BAND[1])
    if is_on_y and is_on_z:
        return stated or ("y" if extents[1] > extents[2] else "z")
    if is_on_y or is_on_z:
        return "y" if is_on_y else "z"
    return stated or usual


def _extents(body: np.ndarray) -> np.ndarray:
    """Return the typical size (3,) of a body (frames, markers, 3) along each axis."""
    return np.median(np.nanmax(body, 1) - np.nanmin(body, 1), 0)


def _metres_in(unit: str) -> float | None:
    """Return the length of the unit that a file names, or None if it names none."""
    if not unit:
        return None
    for pattern, metres in METRES_IN_UNIT.items():
        if re.fullmatch(pattern, unit, re.IGNORECASE):
            return metres
    raise InputError(f"its unit is {unit}, and not a length such as mm or m")


# The tables of TRC and Vicon


def _first_word(line: Line) -> str:
    return line.cells[0].strip().lower()


def _is_section_title(line: Line) -> bool:
    title = " ".join(line.cells).strip().lower()
    return title in VICON_SECTIONS


def _number(facts: dict[str, str], key: str) -> float:
    """Return one of the numbers in a TRC header."""
    if not NUMBER.fullmatch(facts.get(key, "")):
        raise InputError(f"its header has no number under {key}")
    return float(facts[key].replace(",", "."))


def _read_table(
    lines: Sequence[Line], width: int, may_end_early: bool, may_go_on: bool = False
) -> np.ndarray:
    """Return the first `width` columns of a frame's rows as (frames, width), NaN where empty.

    Args:
        may_end_early: Whether a row may omit whole markers at its end.
        may_go_on: Whether a row may have any further values. Whole markers that have no name may
            always follow.
    """
    require_frame_count(len(lines), MAX_LONG_FRAMES)
    require_byte_count(4 * len(lines) * width)
    for number, cells in lines:
        lacking = width - len(cells)
        is_cut = lacking > 0 and (not may_end_early or (lacking % 3 and cells[-1].strip()))
        further = sum(1 for cell in cells[width:] if cell.strip())
        if is_cut or (further % 3 and not may_go_on):
            raise InputError(f"line {number} has {len(cells)} values, not {width}")
        cells.extend([""] * lacking)

    starts = range(0, len(lines), BLOCK_LINES)
    blocks = [parse_numbers(lines[start : start + BLOCK_LINES], range(width)) for start in starts]
    return np.concatenate(blocks)


# C3D


def _open_c3d(file: IO[bytes]) -> Any:
    """Return the library's reader of a C3D file, which has read the header and the parameters."""
    import c3d

    class MarkerReader(c3d.Reader):
        """A reader that only steps over the analogue channels, whose parameters are often wrong."""

        @property
        def analog_rate(self) -> float:
            return np.float64(self.point_rate) * int(self.header.analog_per_frame)

        def get_analog_transform(self) -> tuple[int, int]:
            return 1, 0

    # It warns of missing descriptions, and of truncation, which is checked here.
    warnings.filterwarnings("ignore", module="c3d")
    return MarkerReader(file)


# BVH. No library with wheels reads position channels below the root, or from an open file.


@dataclass
class _BvhJoint:
    """One joint of a BVH hierarchy.

    Attributes:
        parent: The index of its parent among all joints, or None for a root.
        root: Which of the file's roots it hangs from, from 0.
        offset: Its place in its parent's frame, (3,).
        channels: What its values in each frame are, such as zrotation, in lower case.
    """

    name: str
    parent: int | None
    root: int
    offset: np.ndarray = field(default_factory=lambda: np.zeros(3))
    channels: list[str] = field(default_factory=list)


def _parse_hierarchy(text: str) -> list[_BvhJoint]:
    """Return the joints of a BVH hierarchy in the order of the file, where parents come first."""
    joints: list[_BvhJoint] = []
    open_joints: list[int] = []
    for statement in BVH_STATEMENT.finditer(text):
        if statement["name"] is not None:
            parent = open_joints[-1] if open_joints else None
            root = joints[-1].root + (parent is None) if joints else 0
            open_joints.append(len(joints))
            joints.append(_BvhJoint(statement["name"], parent, root))
        elif not open_joints:
            raise InputError("its hierarchy closes more braces than it opens")
        elif statement["offset"]:
            joints[open_joints[-1]].offset = np.array(statement["offset"].split(), float)
        elif statement["channels"]:
            joints[open_joints[-1]].channels = statement["channels"].lower().split()
        elif statement["close"]:
            open_joints.pop()

    if open_joints:
        raise InputError(f"truncated: its hierarchy does not close {joints[open_joints[-1]].name}")
    return joints


def _forward_kinematics(joints: Sequence[_BvhJoint], motion: np.ndarray) -> np.ndarray:
    """Return the joints' places (frames, joints, 3), given their channels (frames, channels)."""
    columns = iter(motion.T)
    places: list[np.ndarray] = []
    rotations: list[np.ndarray] = []
    for joint in joints:
        place, rotation = _local_transform(joint, columns, len(motion))
        if joint.parent is not None:
            above = rotations[joint.parent]
            place = places[joint.parent] + (above @ place[..., None])[..., 0]
            rotation = above @ rotation
        places.append(place)
        rotations.append(rotation)
    return np.stack(places, 1)


def _local_transform(
    joint: _BvhJoint, columns: Iterator[np.ndarray], frame_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a joint's place (frames, 3) and rotation (frames, 3, 3) in its parent's frame.

    Args:
        columns: The values (frames,) of each channel. Those of this joint are taken from it.
    """
    place = np.tile(joint.offset, (frame_count, 1))
    rotation = np.tile(np.eye(3), (frame_count, 1, 1))
    is_positioned = np.zeros(3, bool)
    for channel, values in zip(joint.channels, columns, strict=False):
        axis, kind = "xyz".index(channel[0]), channel[1:]
        if kind == "position":
            place[:, axis], is_positioned[axis] = values, True
        elif kind == "rotation":
            turn = Rotation.from_rotvec(values[:, None] * np.eye(3)[axis], degrees=True)
            rotation = rotation @ turn.as_matrix()
        else:
            raise InputError(f"{joint.name} has the channel {channel}, not a position or rotation")

    # Most programs write the whole place in the position channels, and some only its change.
    offset = joint.offset * is_positioned
    if 2 * np.median(place, 0) @ offset < offset @ offset:
        place += offset
    return place, rotation
