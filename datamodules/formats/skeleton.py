"""One skeleton recording, in any of its formats. The public data sets' and arrays are read here."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from datamodules.errors import InputError
from datamodules.formats.arrays import read_matlab, read_npy
from datamodules.formats.assembly import MAX_BODIES, JointRows, Metadata, Tracks, assemble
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
    read_numbers,
)
from datamodules.formats.mocap import is_vicon, read_bvh, read_c3d, read_trc, read_vicon
from datamodules.formats.pose_tools import is_pose_json, pose_files, read_pose_files, read_pose_json
from datamodules.formats.pyskl import is_pyskl, read_pyskl_entry
from datamodules.formats.source import (
    MAX_JOINTS,
    PYSKL_SUFFIXES,
    CustomReaders,
    Source,
    opened,
    require_frame_count,
)
from datamodules.formats.tables import read_joint_table
from datamodules.formats.workbook import WORKBOOK_SUFFIXES, may_hold_coordinates, read_any_table

MAX_PEOPLE_IN_ARRAY = 10  # an array that seems to have more has its axes in another order
EXPECTED_SHAPES = "(frames, joints, 3) or (people, frames, joints, 3)"

TITLE_LINES = 10  # in which a table shows that it is Vicon's

KINECT_V1_JOINTS = 20
KINECT_V2_JOINTS = 25
MSR_COLUMNS = 4  # x, y, z and a confidence, with a row for each joint
PKU_COLUMNS = 2 * KINECT_V2_JOINTS * 3  # two people, with a row for each frame
PKU_NAME = re.compile(r"(\d+|A\d+N\d+)-[LMR]", re.IGNORECASE)
NTU_BODY_VALUES = 10  # the tracking id comes first
NTU_JOINT_VALUES = 12  # x, y and z come first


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
        tables = [*TABLE_SUFFIXES, *WORKBOOK_SUFFIXES]
        return [*ROW_READERS, ".npy", *PYSKL_SUFFIXES, *tables, *self.custom_readers]

    def is_recording(self, source: Source) -> bool:
        """Return whether `source` may be a recording: a file, or a folder of single frames."""
        if source.is_folder:
            return bool(self._pose_files(source))
        if source.suffix in CONTENT_TESTS and source.suffix not in self.custom_readers:
            return CONTENT_TESTS[source.suffix](source)
        return source.suffix in self.suffixes

    def read(self, source: Source) -> Tracks:
        """Read a file in any of the formats.

        Raises:
            InputError: The file is damaged, or is no recording. The message does not name it.
        """
        rows = self.read_rows(source)
        if source.suffix == ".skeleton":  # its phantoms are told from people track by track
            return assemble(rows, max_ids=MAX_BODIES)
        return assemble(rows)

    def read_rows(self, source: Source) -> JointRows:
        """Read a file in any of the formats, as far as its rows."""
        if source.is_folder:
            # A run of Ultralytics has its frames in a folder called labels.
            labels = [each for each in source.files() if each.is_folder and each.stem == "labels"]
            files = self._pose_files(source)
            return read_pose_files(self._pose_files(labels[0]) if labels and not files else files)
        if source.suffix in PYSKL_SUFFIXES and source.suffix not in self.custom_readers:
            return read_pyskl_entry(source)

        with opened(source, self.suffixes) as file:
            if source.suffix in self.custom_readers:
                return self._array_rows(self.custom_readers[source.suffix](file))
            if source.suffix == ".npy":
                return self._array_rows(read_npy(file))
            if source.suffix in ROW_READERS:
                return ROW_READERS[source.suffix](file)
            return self._read_table(file, source)

    def from_array(self, joints: ArrayLike) -> Tracks:
        """Return the tracks in an array.

        Args:
            joints: (frames, joints, values), (people, frames, joints, values), or a table with a
                row for each frame. A joint's values are x and y, perhaps z, and perhaps then a
                score, unless `columns` has as many other words in brackets.
        """
        return assemble(self._array_rows(joints))

    def _array_rows(self, joints: ArrayLike) -> JointRows:
        """Return the rows of an array that `from_array` accepts."""
        try:
            array = np.asarray(joints)
        except ValueError as error:
            raise InputError(
                "its frames or bodies differ in shape. Fill unseen joints with NaN"
            ) from error
        if array.dtype.kind not in "uif":
            raise InputError(f"it holds {array.dtype} values, not {EXPECTED_SHAPES} numbers")

        values, is_bare = array, False
        if array.ndim == 2 and array.size:
            values, is_bare = self._joints_of_table(array), not self.columns
        elif array.ndim in (3, 4) and (words := self._words_for(array)):
            size = array.shape[-1]
            columns = columns_from_setting(" ".join(words), size)
            values = gather_joints(array.reshape(-1, size), columns, range(size))
            values = values.reshape(*array.shape[:-1], values.shape[-1])
        elif array.shape[-1:] == (3,):
            is_bare = True
        else:
            raise InputError(f"it is {array.shape}, not {EXPECTED_SHAPES}")

        people = values[None] if values.ndim == 3 else values
        if people.ndim != 4 or len(people) > min(people.shape[1], MAX_PEOPLE_IN_ARRAY):
            raise InputError(f"it is {array.shape}, not {EXPECTED_SHAPES}")
        if people.shape[2] > MAX_JOINTS:
            raise InputError(
                f"it has {people.shape[2]:,} points a frame: a point cloud, not a skeleton"
            )
        scores = people[..., 3] if people.shape[3] > 3 else None
        return JointRows.of_array(people[..., :3], scores=scores)._replace(is_bare=is_bare)

    def _joints_of_table(self, rows: np.ndarray) -> np.ndarray:
        """Convert a table (frames, columns) to (frames, joints, 3 or 4)."""
        width = rows.shape[1]
        if self.columns:
            columns = columns_from_setting(self.columns, width)
        else:
            columns = columns_from_values(rows[:100], self.joints)
        return gather_joints(rows, columns, range(width))

    def _words_for(self, array: np.ndarray) -> list[str] | None:
        """Return what a joint's values (..., values) are, if that is stated or evident.

        Three values of which nothing is stated give None: the third may be z or a score.
        """
        size = array.shape[-1]
        stated = parse_columns_setting(self.columns).repeated if self.columns else []
        if stated and len(stated) == size:
            return stated
        ends_in_score = size == 4 and not ((array[..., 3] < 0) | (array[..., 3] > 2)).any()
        return list(JOINT_VALUES[:size]) if size == 2 or ends_in_score else None

    def _pose_files(self, folder: Source) -> list[Source]:
        """Return a folder's files of single frames, unless the user has said what they are."""
        suffixes = {".json"} if self.columns else {".json", ".txt"}
        return pose_files(folder, suffixes - self.custom_readers.keys())

    def _read_table(self, file: IO[bytes], source: Source) -> JointRows:
        """Read any table. Those of MSR Action3D and PKU-MMD are known by their name or width."""
        remaining = read_any_table(file, source.suffix, keep_gaps=True)
        first = list(islice(remaining, TITLE_LINES))
        lines = chain(first, remaining)
        if is_vicon(first):
            return read_vicon(line for line in lines if any(line.cells))

        stem = source.stem
        words = " ".join(first[0].cells).split() if first else []
        is_undescribed = not self.columns and all(map(NUMBER.fullmatch, words))
        width = len(words) if is_undescribed else None
        may_be_msr = self.joints in (0, KINECT_V1_JOINTS)
        if "skeleton3d" in stem.lower() or (width == MSR_COLUMNS and may_be_msr):
            return _msr_rows(read_numbers(lines, MSR_COLUMNS))
        if width == PKU_COLUMNS and (self.joints == KINECT_V2_JOINTS or PKU_NAME.fullmatch(stem)):
            return _pku_rows(read_numbers(lines, PKU_COLUMNS))
        return read_joint_table(lines, self.columns, self.joints)


def pku_tracks(rows: np.ndarray) -> Tracks:
    """Return the two tracks in `rows` (frames, 150) of a PKU-MMD video."""
    return assemble(_pku_rows(rows))


def _pku_rows(rows: np.ndarray) -> JointRows:
    people = rows.reshape(-1, 2, KINECT_V2_JOINTS, 3).swapaxes(0, 1)
    return JointRows.of_array(people, Metadata("kinect_v2"))


def _msr_rows(rows: np.ndarray) -> JointRows:
    """Return the one person in `rows` (20 * frames, 4) of an MSR Action3D recording."""
    confidences = rows[:, 3]
    if not ((confidences >= 0) & (confidences <= 1)).all():
        raise InputError("nothing says what its 4 columns are. See --data.dataset.columns")
    if len(rows) % KINECT_V1_JOINTS:
        raise InputError(f"truncated: its {len(rows)} rows are not frames of 20 joints")
    require_frame_count(len(rows) // KINECT_V1_JOINTS)
    return JointRows.of_array(rows[:, :3].reshape(1, -1, KINECT_V1_JOINTS, 3), Metadata("msr"))


def _read_utd(file: IO[bytes]) -> JointRows:
    """Read UTD-MHAD's MATLAB variable `d_skel`, which is stored (20, 3, frames)."""

    def require_shape(shape: tuple[int, ...]) -> None:
        if shape[:2] != (KINECT_V1_JOINTS, 3) or len(shape) > 3:
            raise InputError(f"its skeleton has shape {shape}, not (20, 3, frames)")
        require_frame_count(math.prod(shape[2:]))  # MATLAB drops the last axis of a single frame

    joints = read_matlab(file, ("d_skel",), "a skeleton", require_shape)
    people = joints.reshape(1, KINECT_V1_JOINTS, 3, -1).transpose(0, 3, 1, 2)
    return JointRows.of_array(people, Metadata("utd"))


def _read_ntu(file: IO[bytes]) -> JointRows:
    """Read NTU RGB+D's `.skeleton` text.

    It begins with the number of frames. Each frame has the number of its bodies, and then for each
    body a line about it, the number of its joints, and a line for each joint.
    """
    words = file.read().decode("utf-8-sig").split()
    frame_count = int(words[0])
    if frame_count != 0:  # the data set has recordings without frames, which count as empty
        require_frame_count(frame_count)

    body_length = NTU_BODY_VALUES + 1 + KINECT_V2_JOINTS * NTU_JOINT_VALUES
    # By frame and id. The id stays text, because 64-bit ids collide as floats.
    bodies: dict[tuple[int, str], list[list[str]]] = {}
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
            by_axis = [joint_values[axis::NTU_JOINT_VALUES] for axis in range(3)]
            bodies[frame, tracking_id] = by_axis

    if position < len(words):
        raise InputError(f"too long: it goes on after its {frame_count} frames")
    coordinates = np.array(list(bodies.values()), np.float32).reshape(-1, 3, KINECT_V2_JOINTS)
    return JointRows(
        coordinates.swapaxes(1, 2),
        frames=np.array([frame for frame, _ in bodies], int),
        people=np.array([tracking_id for _, tracking_id in bodies]),
        frame_count=frame_count,
        metadata=Metadata("kinect_v2"),
    )


ROW_READERS: dict[str, Callable[[IO[bytes]], JointRows]] = {
    ".skeleton": _read_ntu,
    ".mat": _read_utd,
    ".json": read_pose_json,
    ".trc": read_trc,
    ".c3d": read_c3d,
    ".bvh": read_bvh,
}
"""The built-in readers that need nothing but the open file, by suffix."""

CONTENT_TESTS: dict[str, Callable[[Source], bool]] = {
    ".json": is_pose_json,
    **dict.fromkeys(PYSKL_SUFFIXES, is_pyskl),
    **dict.fromkeys(WORKBOOK_SUFFIXES, may_hold_coordinates),
}
"""What tells a recording from settings and notes, for the suffixes that those often have."""
