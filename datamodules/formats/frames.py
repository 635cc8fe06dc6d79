"""Files that hold one depth map or one cloud, and folders of them that make a recording.

Libraries parse PLY and PCD. The code here checks sizes first, and tidies what real programs
write into the narrower form that those libraries accept.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from io import BytesIO
from typing import IO, Any

import numpy as np
from natsort import natsorted, ns

from datamodules.errors import InputError
from datamodules.formats.arrays import read_npy, read_npy_header
from datamodules.formats.assembly import in_time_order
from datamodules.formats.pictures import PICTURE_READERS, from_metres, is_in_metres
from datamodules.formats.source import (
    MAX_LONG_FRAMES,
    Source,
    opened,
    require_byte_count,
    require_frame_count,
)
from datamodules.formats.times import Clock, times_in_names

MAX_HEADER_BYTES = 2**16
BYTES_PER_POINT = 12
PLY_TYPE_SIZES = {  # every other type has 4 bytes
    **dict.fromkeys(b"char uchar int8 uint8".split(), 1),
    **dict.fromkeys(b"short ushort int16 uint16 float16".split(), 2),
    **dict.fromkeys(b"double float64 int64 uint64".split(), 8),
}

Frames = np.ndarray | Sequence[np.ndarray]
"""The frames of a recording: depth maps (height, width), or clouds (points, 3)."""

CAMERA_RESOLUTIONS = {  # (height, width)
    (240, 320),
    (288, 320),
    (360, 640),
    (424, 512),
    (480, 640),
    (480, 848),
    (576, 640),
    (720, 1280),
    (768, 1024),
    (1080, 1920),
}
TIMESTAMP = re.compile(r"^\d+\.\d+$|\d{6}\.\d")  # in seconds, so that 1.5 sorts after 1.25
SERIES_PREFERENCES = (
    "#",  # numbered files, over a thumbnail
    "depth",  # over colour and infrared
    r"^(?!.*(\(#\)|copy))",  # originals, over "frame (1)" and "frame copy"
)
DEPTH_FOLDER = re.compile(r"\D*depth\D*", re.IGNORECASE)  # within a take's folder
CHOOSE_SERIES = "Name one with --data.dataset.frame_pattern"


@dataclass
class LazyFrames(Sequence[np.ndarray]):
    """Frames that are read on demand, so that a long recording need not fit in memory.

    A slice is again lazy.

    Args:
        indices: The indices in the recording of the frames that this sequence holds.
        read: Returns the frame with an index in the recording.
        times: The rising seconds (frames,) of the frames that it holds, if they have times.
    """

    indices: range
    read: Callable[[int], np.ndarray]
    times: np.ndarray | None = None

    def __post_init__(self) -> None:
        require_frame_count(len(self.indices), MAX_LONG_FRAMES)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            times = None if self.times is None else self.times[index]
            return LazyFrames(self.indices[index], self.read, times)
        return self.read(self.indices[index])


def clock_of(frames: Frames, frame_rate: float) -> Clock:
    """Return when the `frames` were taken: at their times, or else at the `frame_rate`."""
    return Clock(frames.times if isinstance(frames, LazyFrames) else None, len(frames), frame_rate)


def at_rate(frames: Frames, frame_rate: float) -> Frames:
    """Return the nearest of some timed `frames` for each tick, or just them if they are those."""
    clock = clock_of(frames, frame_rate)
    if clock.times is None:
        return frames
    nearest = clock.ticks().nearest.tolist()
    if nearest == list(range(len(frames))):
        return frames

    read = lru_cache(maxsize=1)(frames.__getitem__)  # a slow camera's frame serves several ticks
    return LazyFrames(range(len(nearest)), lambda tick: read(nearest[tick]))


def is_organised(shape: tuple[int, ...]) -> bool:
    """Return whether `shape` is that of one organised cloud, (height, width, 3).

    Only a camera's resolution tells such a cloud from a recording of (frames, points, 3).
    """
    return shape[2:] == (3,) and shape[:2] in CAMERA_RESOLUTIONS


def _read_ply(file: IO[bytes]) -> np.ndarray:
    """Read the vertices (points, 3) of an ASCII or binary PLY file."""
    from trimesh.exchange.ply import load_ply

    content = file.read()
    count = _declared_points(content, rb"^element vertex +(\d+)")
    if count == 0:
        return np.zeros((0, 3))

    header, end_of_header, body = re.split(rb"(end_header\s*?\n)", content, maxsplit=1)
    preamble, *elements = re.split(rb"(?m)^(?=element )", header)
    # trimesh fails on an element that has no entries.
    elements = [element for element in elements if int(element.split()[2])]
    vertex = next(element for element in elements if element.split()[1] == b"vertex")
    if vertex is elements[0] and b"property list" not in vertex:
        # Whatever follows the vertices is not needed, and trimesh may not be able to read it.
        elements = [vertex]
        body = _vertex_data(body, vertex, count, is_ascii=b"format ascii" in preamble)

    try:
        tidied = BytesIO(b"".join([preamble, *elements, end_of_header, body]))
        points = load_ply(tidied, fix_texture=False, skip_materials=True)["vertices"]
        _require_all_points(points, count)
    except (ValueError, InputError) as error:
        if any(b"property list" in element for element in elements):
            raise InputError(
                "it has lists of changing length, which cannot be read, or it is truncated. "
                "Save it with x, y and z alone"
            ) from error
        raise
    return points


def _read_pcd(file: IO[bytes]) -> np.ndarray:
    """Read the fields x, y and z (points, 3) of an ASCII, binary or compressed PCD file."""
    from pypcd4 import PointCloud

    content = file.read()
    header = content[:MAX_HEADER_BYTES]
    count = _declared_points(content, rb"^POINTS +(\d+)")
    if re.search(rb"(?m)^COUNT.*\s0\s", header):
        raise InputError("a field of it has a COUNT of 0. Save it without that padding")
    if re.search(rb"(?m)^DATA +ascii", header):  # pypcd4 expects single spaces
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())

    records = PointCloud.from_fileobj(BytesIO(content)).pc_data.reshape(-1)
    points = np.stack([records[axis] for axis in "xyz"], 1)
    _require_all_points(points, count)
    return points


def _vertex_data(body: bytes, vertex: bytes, count: int, is_ascii: bool) -> bytes:
    """Return the first `count` vertices of a PLY body. In ASCII, each gets a line of its own.

    Args:
        vertex: The lines of the header that declare the vertex element, which has no lists.
    """
    if not is_ascii:
        types = re.findall(rb"(?m)^property +(\w+)", vertex)
        return body[: count * sum(PLY_TYPE_SIZES.get(name, 4) for name in types)]

    width = len(re.findall(rb"(?m)^property ", vertex))
    values = body.split()[: count * width]
    starts = range(0, len(values) - width + 1, width)
    return b"".join(b" ".join(values[start : start + width]) + b"\n" for start in starts)


def _declared_points(content: bytes, pattern: bytes) -> int:
    """Return the number of points that the header declares, in the one group of `pattern`."""
    match = re.search(pattern, content[:MAX_HEADER_BYTES], re.MULTILINE)
    if not match:
        raise InputError("its header does not say how many points it has")
    count = int(match[1])
    require_byte_count(BYTES_PER_POINT * count)
    return count


def _require_all_points(points: np.ndarray, count: int) -> None:
    if points.shape != (count, 3) or points.dtype.hasobject:
        raise InputError(f"truncated: it does not hold the {count:,} points that it claims")


FRAME_READERS = {**PICTURE_READERS, ".ply": _read_ply, ".pcd": _read_pcd, ".npy": read_npy}
JPEG_SUFFIXES = (".jpg", ".jpeg")  # these count as frames, so that they are refused with a reason
FRAME_SUFFIXES = (*FRAME_READERS, *JPEG_SUFFIXES)


def is_one_frame(source: Source) -> bool:
    """Return whether a file holds a single depth map or cloud, rather than a recording."""
    if source.suffix != ".npy":
        return source.suffix in FRAME_SUFFIXES
    try:
        with opened(source, FRAME_SUFFIXES) as file:
            shape = read_npy_header(file).shape
    except InputError:  # the fault is reported when the file is read as a recording
        return False
    return len(shape) == 2 or shape[2:] == (1,) or is_organised(shape)


def read_frame(source: Source) -> np.ndarray:
    """Read a file of one depth map or one cloud, in the shape in which it is stored."""
    with opened(source, FRAME_SUFFIXES) as file:
        if source.suffix in JPEG_SUFFIXES:
            raise InputError("a JPEG has 8 bits and is lossy, and depth is a 16-bit grey PNG")
        return FRAME_READERS[source.suffix](file)


def read_frame_folder(folder: Source, pattern: str | None, unit: float | None) -> LazyFrames:
    """Return the recording in a folder that has a file for each frame.

    Args:
        folder: The folder, or a take's folder that holds it as `depth`.
        pattern: A regular expression for the whole names of the frames. If it is None or matches
            nothing, as in another camera's folder, the frames are the folder's one series of files.
        unit: Metres in one unit of depth. Pictures of floats in metres are converted to it. With
            None, all frames keep the values that their files hold.
    """
    folder = _depth_folder_of(folder)
    files = _files_matching(folder, pattern) if pattern else []
    if not files:
        files = _only_series(folder)
    times = times_in_names([file.stem for file in files])
    positions, times = in_time_order(np.arange(len(files)), times, len(files))
    files = [files[index] for index in positions.argsort()]
    first_shape: tuple[int, ...] | None = None

    def read(index: int) -> np.ndarray:
        nonlocal first_shape
        source = files[index]
        try:
            frame = read_frame(source)
            if first_shape is None:
                first_shape = frame.shape
            if source.suffix in PICTURE_READERS and frame.shape != first_shape:
                raise InputError(
                    f"it has {frame.shape[1]} x {frame.shape[0]} pixels, "
                    f"and the first frame has {first_shape[1]} x {first_shape[0]}"
                )
        except InputError as error:
            raise InputError(f"{source.stem}{source.suffix}: {error}") from error
        return frame

    frames = LazyFrames(range(len(files)), read, times)
    if unit and files[0].suffix in PICTURE_READERS and _are_in_metres(frames, unit):
        return replace(frames, read=lambda index: from_metres(read(index), unit))
    return frames


def _are_in_metres(maps: Sequence[np.ndarray], unit: float) -> bool:
    """Return whether a recording's pictures are in metres, by the first that is not empty."""
    for depth in maps:
        if depth.dtype.kind != "f" or (np.isfinite(depth) & (depth > 0)).any():
            return is_in_metres(depth, unit)
    return False


def _depth_folder_of(folder: Source) -> Source:
    """Return the one depth folder in a take's folder, or else the folder itself."""
    depth = [
        each for each in folder.files() if each.is_folder and DEPTH_FOLDER.fullmatch(each.stem)
    ]
    return depth[0] if len(depth) == 1 else folder


def _files_matching(folder: Source, pattern: str) -> list[Source]:
    """Return the files whose names match `pattern`, in natural order.

    If the pattern has the group `frame`, that must count from 1 without gaps.
    """
    frame_numbers: dict[Source, int] = {}
    for file in folder.files():
        if match := re.fullmatch(pattern, file.stem + file.suffix, re.IGNORECASE):
            frame_numbers[file] = int(match.groupdict().get("frame") or 0)

    files = natsorted(frame_numbers, lambda file: file.stem, alg=ns.IGNORECASE)
    for expected, file in enumerate(files, 1):
        if frame_numbers[file] > expected:
            raise InputError(f"frame {expected} is missing")
    return files


def _only_series(folder: Source) -> list[Source]:
    """Return the folder's one series of files whose names differ only in numbers, in order."""
    series = defaultdict(list)
    for file in folder.files():
        if file.suffix in FRAME_SUFFIXES and not file.stem.startswith("."):
            series[re.sub(r"[\d.]+", "#", file.stem).casefold() + file.suffix].append(file)
    if not series:
        raise InputError(f"it holds no frames: no file ends in {', '.join(FRAME_READERS)}")

    names = list(series)
    for preference in SERIES_PREFERENCES:
        names = [name for name in names if re.search(preference, name)] or names
    if len(names) > 1:
        raise InputError(
            f"it holds several series of frames, such as {names[0]} and {names[1]}. {CHOOSE_SERIES}"
        )

    files = series[names[0]]
    if all(TIMESTAMP.search(file.stem) for file in files):
        return natsorted(files, lambda file: file.stem, alg=ns.FLOAT | ns.NOEXP)
    if _has_independent_counters(files):
        raise InputError(
            f"it holds several series of frames, named like {names[0]}. {CHOOSE_SERIES}"
        )
    return natsorted(files, lambda file: file.stem, alg=ns.IGNORECASE)


def _has_independent_counters(files: Sequence[Source]) -> bool:
    """Return whether the names hold every combination of several counters: cam0_1 to cam1_99."""
    numbers = [re.findall(r"\d+", file.stem) for file in files]
    value_counts = [len(set(values)) for values in zip(*numbers, strict=False)]
    counters = [count for count in value_counts if count > 1]
    return len(counters) > 1 and math.prod(counters) == len(files)
