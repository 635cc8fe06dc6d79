"""One skeleton recording, from the raw format of a public data set, an array or a table."""

import math
import re
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from datamodules.errors import InputError
from datamodules.formats.arrays import read_matlab, read_npy
from datamodules.formats.assembly import assemble_bodies
from datamodules.formats.csv_header import (
    JOINT_VALUES,
    columns_from_setting,
    columns_from_values,
    parse_columns_setting,
)
from datamodules.formats.csv_rows import (
    NUMBER,
    TABLE_SUFFIXES,
    gather_joints,
    read_coordinates,
    read_lines,
    read_numbers,
)
from datamodules.formats.source import (
    MAX_JOINTS,
    MAX_LONG_FRAMES,
    CustomReaders,
    Source,
    opened,
    require_frame_count,
)

if TYPE_CHECKING:
    from datamodules.skeletons.layouts import Layout

MAX_BODIES = 200  # over a whole recording. A Kinect follows six at a time
MAX_PEOPLE_IN_ARRAY = 10  # an array that seems to have more has its axes in another order
EXPECTED_SHAPES = "(frames, joints, 3) or (people, frames, joints, 3)"

KINECT_V1_JOINTS = 20
KINECT_V2_JOINTS = 25
MSR_COLUMNS = 4  # x, y, z and a confidence, with a row for each joint
PKU_COLUMNS = 2 * KINECT_V2_JOINTS * 3  # two people, with a row for each frame
PKU_NAME = re.compile(r"(\d+|A\d+N\d+)-[LMR]", re.IGNORECASE)
NTU_BODY_VALUES = 10  # the tracking id comes first
NTU_JOINT_VALUES = 12  # x, y and z come first


class Tracks(NamedTuple):
    """Everything that a tracker took for a body in one recording, before any cleaning.

    Attributes:
        xyz: The joints (tracks, frames, joints, 3). An unseen joint is zero or NaN.
        layout: The name of a known joint layout, the joints' names, or just their number.
        in_slots: Whether a track is only a position in the file, so that bodies may swap tracks.
        labels: The distinct values of a table's label column.
    """

    xyz: np.ndarray
    layout: "Layout"
    in_slots: bool = False
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class SkeletonReader:
    """Reads skeleton recordings, as their files or arrays hold them.

    Args:
        custom_readers: A user's readers, which take precedence over the built-in ones. Each returns
            an array that `from_array` accepts.
        columns: What the columns of a table without a header are, as in "time (x y z score)".
        joints: The number of joints that is expected, or 0 if that is unknown. It only helps to
            recognise tables without a header.
    """

    custom_readers: CustomReaders = field(default_factory=dict)
    columns: str | None = None
    joints: int = 0

    @property
    def suffixes(self) -> list[str]:
        """The suffixes of the files that can hold a recording."""
        return [".skeleton", ".mat", ".npy", *TABLE_SUFFIXES, *self.custom_readers]

    def is_recording(self, source: Source) -> bool:
        """Return whether `source` may be a recording, by its suffix alone."""
        return source.suffix in self.suffixes

    def read(self, source: Source) -> Tracks:
        """Read a file in any of the formats.

        Raises:
            InputError: The file is damaged, or is no recording. The message does not name it.
        """
        with opened(source, self.suffixes) as file:
            if source.suffix in self.custom_readers:
                return self.from_array(self.custom_readers[source.suffix](file))
            if source.suffix == ".npy":
                return self.from_array(read_npy(file))
            if source.suffix == ".skeleton":
                return _read_ntu(file)
            if source.suffix == ".mat":
                return _read_utd(file)
            return self._read_table(file, source.stem)

    def from_array(self, joints: ArrayLike) -> Tracks:
        """Return the tracks in an array.

        Args:
            joints: (frames, joints, values), (people, frames, joints, values), or a table with a
                row for each frame. A joint's values are x and y, perhaps z, and perhaps then a
                score, unless `columns` has as many other words in brackets.
        """
        try:
            array = np.asarray(joints)
        except ValueError as error:
            raise InputError(
                "its frames or bodies differ in shape. Give NaN for the unseen"
            ) from error
        if array.dtype.kind not in "uif":
            raise InputError(f"it holds {array.dtype} values, not {EXPECTED_SHAPES} numbers")

        if array.ndim == 2 and array.size:
            array = self._rows_to_xyz(array)
        elif array.ndim in (3, 4) and array.shape[-1] >= 2:
            array = self._values_to_xyz(array)

        people = array[None] if array.ndim == 3 else array
        is_xyz = people.ndim == 4 and people.shape[3] == 3
        if not is_xyz or len(people) > min(people.shape[1], MAX_PEOPLE_IN_ARRAY):
            raise InputError(f"it is {array.shape}, not {EXPECTED_SHAPES}")
        _, frame_count, joint_count, _ = people.shape
        if joint_count > MAX_JOINTS:
            raise InputError(
                f"it has {joint_count:,} points a frame: a point cloud, not a skeleton"
            )
        require_frame_count(frame_count, MAX_LONG_FRAMES)
        return Tracks(people.astype(np.float32), joint_count, in_slots=True)

    def _rows_to_xyz(self, rows: np.ndarray) -> np.ndarray:
        """Convert a table (frames, columns) to (frames, joints, 3)."""
        width = rows.shape[1]
        if self.columns:
            columns = columns_from_setting(self.columns, width)
        else:
            columns = columns_from_values(rows[:100], self.joints)
        return gather_joints(rows, columns, range(width))

    def _values_to_xyz(self, array: np.ndarray) -> np.ndarray:
        """Convert (..., values) to (..., 3) if the meaning of the values is known or evident."""
        size = array.shape[-1]
        words = parse_columns_setting(self.columns).repeated if self.columns else []
        if len(words) != size:
            ends_in_score = size == 4 and not ((array[..., 3] < 0) | (array[..., 3] > 2)).any()
            if size != 2 and not ends_in_score:
                return array
            words = list(JOINT_VALUES[:size])

        columns = columns_from_setting(" ".join(words), size)
        xyz = gather_joints(array.reshape(-1, size), columns, range(size))
        return xyz.reshape(*array.shape[:-1], 3)

    def _read_table(self, file: IO[bytes], stem: str) -> Tracks:
        """Read any table. Those of MSR Action3D and PKU-MMD are known by their name or width."""
        remaining = read_lines(file, keep_gaps=True)
        first = list(islice(remaining, 1))
        lines = chain(first, remaining)

        words = " ".join(first[0].cells).split() if first else []
        is_undescribed = not self.columns and all(map(NUMBER.fullmatch, words))
        width = len(words) if is_undescribed else None
        may_be_msr = self.joints in (0, KINECT_V1_JOINTS)
        if "skeleton3d" in stem.lower() or (width == MSR_COLUMNS and may_be_msr):
            return _msr_tracks(read_numbers(lines, MSR_COLUMNS))
        if width == PKU_COLUMNS and (self.joints == KINECT_V2_JOINTS or PKU_NAME.fullmatch(stem)):
            return pku_tracks(read_numbers(lines, PKU_COLUMNS))

        rows = read_coordinates(lines, self.columns, self.joints)
        xyz, names = assemble_bodies(rows)
        body_count, _, joint_count, _ = xyz.shape
        if body_count > MAX_BODIES or joint_count > MAX_JOINTS:
            raise InputError(
                f"it has {body_count:,} bodies of {joint_count:,} joints, "
                f"and the limit is {MAX_BODIES} of {MAX_JOINTS}"
            )
        labels = tuple(label for label in rows.labels if label)
        return Tracks(xyz, names or joint_count, labels=labels)


def pku_tracks(rows: np.ndarray) -> Tracks:
    """Return the two tracks in `rows` (frames, 150) of a PKU-MMD video."""
    require_frame_count(len(rows), MAX_LONG_FRAMES)
    xyz = rows.reshape(-1, 2, KINECT_V2_JOINTS, 3).swapaxes(0, 1)
    return Tracks(xyz, "kinect_v2", in_slots=True)


def _msr_tracks(rows: np.ndarray) -> Tracks:
    """Return the one track in `rows` (20 * frames, 4) of an MSR Action3D recording."""
    confidences = rows[:, 3]
    if not ((confidences >= 0) & (confidences <= 1)).all():
        raise InputError("nothing says what its 4 columns are. See --data.dataset.columns")
    if len(rows) % KINECT_V1_JOINTS:
        raise InputError(f"truncated: its {len(rows)} rows are not frames of 20 joints")
    require_frame_count(len(rows) // KINECT_V1_JOINTS)
    return Tracks(rows[:, :3].reshape(1, -1, KINECT_V1_JOINTS, 3), "msr")


def _read_utd(file: IO[bytes]) -> Tracks:
    """Read UTD-MHAD's MATLAB variable `d_skel`, which is stored (20, 3, frames)."""

    def require_shape(shape: tuple[int, ...]) -> None:
        if shape[:2] != (KINECT_V1_JOINTS, 3) or len(shape) > 3:
            raise InputError(f"its skeleton has shape {shape}, not (20, 3, frames)")
        require_frame_count(math.prod(shape[2:]))  # MATLAB drops the last axis of a single frame

    joints = read_matlab(file, ("d_skel",), "a skeleton", require_shape)
    return Tracks(joints.reshape(1, KINECT_V1_JOINTS, 3, -1).transpose(0, 3, 1, 2), "utd")


def _read_ntu(file: IO[bytes]) -> Tracks:
    """Read NTU RGB+D's `.skeleton` text.

    It begins with the number of frames. Each frame has the number of its bodies, and then for each
    body a line about it, the number of its joints, and a line for each joint.
    """
    words = file.read().decode("utf-8-sig").split()
    frame_count = int(words[0])
    if frame_count != 0:  # the data set has recordings without frames, which count as empty
        require_frame_count(frame_count)

    body_length = NTU_BODY_VALUES + 1 + KINECT_V2_JOINTS * NTU_JOINT_VALUES
    track_shape = (frame_count, KINECT_V2_JOINTS, 3)
    tracks: dict[str, np.ndarray] = {}  # by the id as text, because 64-bit ids collide as floats
    position = 1
    for frame in range(frame_count):
        body_count = int(words[position]) if position < len(words) else 0
        start = position + 1
        position = start + body_count * body_length
        if not start <= position <= len(words):
            raise InputError(f"truncated: it ends in frame {frame + 1} of {frame_count}")

        for offset in range(start, position, body_length):
            body = words[offset : offset + body_length]
            tracking_id, joint_values = body[0], body[NTU_BODY_VALUES + 1 :]
            if body[NTU_BODY_VALUES] != str(KINECT_V2_JOINTS):
                raise InputError(f"a body in frame {frame + 1} does not have 25 joints")
            if tracking_id not in tracks:
                if len(tracks) == MAX_BODIES:
                    raise InputError(f"it has more than the limit of {MAX_BODIES} bodies")
                tracks[tracking_id] = np.zeros(track_shape, np.float32)
            by_axis = [joint_values[axis::NTU_JOINT_VALUES] for axis in range(3)]
            tracks[tracking_id][frame].T[:] = by_axis

    if position < len(words):
        raise InputError(f"too long: it goes on after its {frame_count} frames")
    return Tracks(np.array(list(tracks.values())).reshape(len(tracks), *track_shape), "kinect_v2")
