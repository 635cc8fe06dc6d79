"""A recording of depth maps or of point clouds, in any of its formats."""

import math
import struct
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import IO

import numpy as np

from datamodules.errors import InputError
from datamodules.formats.arrays import read_matlab, read_npy, read_npy_header
from datamodules.formats.csv_rows import TABLE_SUFFIXES, split_table
from datamodules.formats.frames import (
    FRAME_SUFFIXES,
    Frames,
    LazyFrames,
    is_one_frame,
    is_organised,
    read_frame_folder,
)
from datamodules.formats.source import (
    MAX_BYTES,
    MAX_LONG_BYTES,
    MAX_LONG_FRAMES,
    CustomReaders,
    Source,
    opened,
    require_byte_count,
    require_frame_count,
)
from datamodules.formats.tables import read_point_table
from datamodules.formats.workbook import WORKBOOK_SUFFIXES, read_any_table
from datamodules.sensor import Camera, Pinhole

BIN_HEADER = struct.Struct("<3I")  # frames, width and height
MSR_CAMERA = Camera(320, 240)
NPZ_NAMES = ("point_clouds", "data")
LAZY_SUFFIXES = (".bin", ".npy")  # these are read a frame at a time, and so may be very large


@dataclass(frozen=True)
class DepthReader:
    """Reads recordings of depth maps or of point clouds, as their files hold them.

    Args:
        camera: The camera of the depth maps. A file whose frames have another size is refused.
        custom_readers: A user's readers, which take precedence over the built-in ones.
        frame_pattern: A regular expression for the names of the frames in a folder.
        columns: What the columns of a table without a header are, as in "frame x y z".
        unit: Metres in one unit of depth. Pictures of floats in metres are converted to it, unless
            it is None.
    """

    camera: Camera = field(default_factory=Camera)
    custom_readers: CustomReaders = field(default_factory=dict)
    frame_pattern: str | None = None
    columns: str | None = None
    unit: float | None = None

    @property
    def suffixes(self) -> list[str]:
        """The suffixes of the files that can hold a whole recording."""
        return [*ARRAY_READERS, *TABLE_SUFFIXES, *WORKBOOK_SUFFIXES, *self.custom_readers]

    @property
    def array_suffixes(self) -> list[str]:
        """The `suffixes` without those of tables, which may as well be notes or labels."""
        return [*ARRAY_READERS, *self.custom_readers]

    def is_recording(self, source: Source) -> bool:
        """Return whether `source` is a file of many frames, or a folder of single ones."""
        if source.is_folder:
            return self._is_frame_folder(source)
        if source.suffix in self.array_suffixes:
            return True
        return source.suffix in self.suffixes and self._is_point_table(source)

    @contextmanager
    def open(self, source: Source) -> Iterator[Frames]:
        """Open a recording. Its frames may be lazy, so use them only within the block.

        Raises:
            InputError: The file is damaged, or is no recording. The message does not name it.
        """
        if source.is_folder:
            yield read_frame_folder(source, self.frame_pattern, self.unit)
            return

        if source.suffix in FRAME_SUFFIXES and source.suffix not in self.suffixes:
            raise InputError("it holds one frame. Give the folder, with a file for each")

        is_custom = source.suffix in self.custom_readers
        is_lazy = source.suffix in LAZY_SUFFIXES and not is_custom
        with opened(source, self.suffixes, MAX_LONG_BYTES if is_lazy else MAX_BYTES) as file:
            if is_custom:
                yield self.custom_readers[source.suffix](file)
            elif source.suffix in ARRAY_READERS:
                yield ARRAY_READERS[source.suffix](file, source.size, self.camera)
            else:
                clouds, times = read_point_table(read_any_table(file, source.suffix), self.columns)
                yield LazyFrames(range(len(clouds)), clouds.__getitem__, times)

    def _is_frame_folder(self, folder: Source) -> bool:
        """Return whether the folder's files are the frames of one recording."""
        array_suffixes = self.array_suffixes
        files = [file for file in folder.files() if not file.stem.startswith(".")]
        arrays = [file for file in files if file.suffix in array_suffixes]
        others = [file for file in files if file.suffix not in array_suffixes]
        frame_count = sum(file.suffix in FRAME_SUFFIXES for file in others)
        if not arrays:
            return frame_count > 1
        if is_one_frame(max(arrays, key=lambda file: file.size)):
            return True
        # A folder of whole recordings may hold a preview picture or two of each.
        return frame_count > 2 * len(arrays)

    def _is_point_table(self, source: Source) -> bool:
        """Return whether a table has a row for each point, with a column for its frame or time."""
        try:
            with opened(source, self.suffixes) as file:
                columns = split_table(read_any_table(file, source.suffix), self.columns).columns
        except InputError:
            return False
        has_frames = "frame" in columns.keys or "time" in columns.keys
        return has_frames and len(columns.joints) == 1 and "joint" not in columns.keys


def encode_bin(depth: np.ndarray) -> bytes:
    """Return the bytes of an MSR Action3D `.bin` file of `depth` (frames, height, width)."""
    frames, height, width = depth.shape
    return BIN_HEADER.pack(frames, width, height) + depth.astype("<u4").tobytes()


def is_in_msr_format(source: Source) -> bool:
    """Return whether a `.bin`, `.mat` or `.npz` file is like MSR Action3D's in name or content."""
    readers = ARRAY_READERS | {".mat": partial(_read_mat, names=["depth"])}
    if source.is_folder or source.suffix not in (".bin", ".mat", ".npz"):
        return False
    if source.stem.endswith("_sdepth"):
        return True
    try:
        with opened(source, list(readers), MAX_LONG_BYTES) as file:
            frames = readers[source.suffix](file, source.size, MSR_CAMERA)
            return len(frames) > 0 and frames[0].shape == (MSR_CAMERA.height, MSR_CAMERA.width)
    except InputError:
        return False


def _read_bin(file: IO[bytes], size: int, camera: Camera) -> Frames:
    """Read MSR Action3D's `.bin`: a header, and then (frames, height, width), all as uint32."""
    if size < BIN_HEADER.size:
        raise InputError(f"truncated: {size} bytes do not hold a header")
    header = file.read(BIN_HEADER.size)
    frames, width, height = BIN_HEADER.unpack(header)
    try:
        camera.fitted(width, height)
        require_frame_count(frames, MAX_LONG_FRAMES)
    except InputError as error:
        as_floats = abs(np.frombuffer(header, "<f4"))
        if size % 4 == 0 and 1e-6 < np.median(as_floats) < 1e5:
            raise InputError(
                "it holds bare float32 values, as a lidar's cloud does, and not MSR Action3D's "
                "depth. Save the points (points, 3) as .npy, or give it a reader of your own"
            ) from error
        raise InputError(f"not the header of a depth recording: {error}") from error

    expected = BIN_HEADER.size + 4 * frames * height * width
    if size != expected:
        fault = "truncated" if size < expected else "too long"
        raise InputError(f"{fault}: {frames} frames take {expected:,} bytes, and it has {size:,}")
    return _lazy_array(file, (frames, height, width), np.dtype("<u4"))


def _read_mat(
    file: IO[bytes], size: int, camera: Camera, names: Sequence[str] = ("depth", "d_depth")
) -> Frames:
    """Read the MATLAB depth maps of MSR Action3D and UTD-MHAD, stored (height, width, frames)."""

    def require_shape(shape: tuple[int, ...]) -> None:
        if len(shape) not in (2, 3):
            raise InputError(f"its depth has shape {shape}, not (height, width, frames)")
        height, width = shape[:2]
        frames = math.prod(shape[2:])  # MATLAB drops the last axis of a single frame
        camera.fitted(width, height)
        require_frame_count(frames)
        require_byte_count(2 * frames * height * width)

    depth = read_matlab(file, names, "depth maps", require_shape)
    height, width = depth.shape[:2]
    return np.ascontiguousarray(depth.reshape(height, width, -1).transpose(2, 0, 1))


def _read_npz(file: IO[bytes], size: int, camera: Camera) -> Frames:
    """Read the `.npz` that the field's scripts write, with an array (points, 3) for each frame."""
    with zipfile.ZipFile(file) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        name = next((name for name in NPZ_NAMES if name in members), None)
        if name is None:
            raise InputError(f"not point clouds: it holds {list(members)}, not 'point_clouds'")
        require_byte_count(members[name].file_size)
        with archive.open(members[name]) as member:
            shape = read_npy_header(member).shape
            require_frame_count(shape[0] if shape else 0)
            member.seek(0)
            stored = read_npy(member)
    require_frame_count(len(stored))  # a pickle need not agree with its header

    clouds = []
    for frame in stored:
        if frame.dtype.kind not in "uif" or (frame.size and frame.shape[1:] != (3,)):
            raise InputError(f"a frame is {frame.dtype} {frame.shape}, not numbers (points, 3)")
        cloud = frame.reshape(-1, 3)
        clouds.append(cloud[np.isfinite(cloud).all(1)])

    if camera.width and camera.height:
        depth = _recover_depth_maps(clouds, camera.fitted(camera.width, camera.height))
        if depth is not None:
            return depth
    return clouds


def _read_npy(file: IO[bytes], size: int, camera: Camera) -> Frames:
    """Read an array of (frames, height, width) or (frames, points, 3), or a ragged one."""
    shape, fortran_order, dtype = read_npy_header(file)
    if not dtype.hasobject and (len(shape) < 3 or is_organised(shape)):
        raise InputError(f"it is {shape}, not (frames, height, width) or (frames, points, 3)")
    if dtype.hasobject or fortran_order:  # its frames do not lie one after another
        file.seek(0)
        return read_npy(file)

    frames = _lazy_array(file, shape, dtype)
    if size < file.tell() + math.prod(shape) * dtype.itemsize:
        raise InputError(f"truncated: {size:,} bytes do not hold an array of {shape}")
    return frames


ARRAY_READERS: dict[str, Callable[[IO[bytes], int, Camera], Frames]] = {
    ".bin": _read_bin,
    ".mat": _read_mat,
    ".npz": _read_npz,
    ".npy": _read_npy,
}
"""The built-in readers by suffix. Each takes the open file, its size in bytes and the camera."""


def _lazy_array(file: IO[bytes], shape: Sequence[int], dtype: np.dtype) -> LazyFrames:
    """Return the frames of a C-ordered array (frames, ...) that starts at the file's position."""
    start = file.tell()
    frame_size = math.prod(shape[1:]) * dtype.itemsize
    require_byte_count(frame_size)

    # A span's first frame is read several times, and each step back in a zip inflates it anew.
    @lru_cache(maxsize=1)
    def read(index: int) -> np.ndarray:
        file.seek(start + index * frame_size)
        return np.frombuffer(file.read(frame_size), dtype).reshape(shape[1:])

    return LazyFrames(range(shape[0]), read)


def _recover_depth_maps(clouds: list[np.ndarray], camera: Pinhole) -> np.ndarray | None:
    """Return the depth maps (frames, height, width) from which `clouds` were computed.

    Depth maps take a tenth of the space in the cache, and give the same samples as the recording's
    `.bin` file would. The result is None unless every point lies exactly on a pixel of its own.
    """
    depth = np.zeros((len(clouds), camera.height, camera.width), np.uint16)
    for frame, cloud in zip(depth, clouds, strict=True):
        x, y, z = cloud.T.astype(np.float64)
        if (z < 1).any():
            return None

        exact = np.stack([y * camera.fy / z + camera.cy, x * camera.fx / z + camera.cx, z])
        rounded = exact.round()
        inside = (rounded >= 0) & (rounded < [[camera.height], [camera.width], [2**16]])
        if not inside.all() or (abs(exact - rounded) > 1e-3).any():
            return None

        rows, columns, values = rounded.astype(np.intp)
        frame[rows, columns] = values
        if np.count_nonzero(frame) != len(cloud):
            return None
    return depth
