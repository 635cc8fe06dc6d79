"""A recording of depth maps or of point clouds, in any of its formats."""

from collections.abc import Collection
from typing import IO

from datamodules.description import Readers
from datamodules.errors import InputError
from datamodules.formats import frames
from datamodules.formats.matlab import read_mat
from datamodules.formats.msr_binary import read_bin
from datamodules.formats.npy import read_array, read_header
from datamodules.formats.opening import opened
from datamodules.formats.point_npz import read_npz
from datamodules.points.conversion import Frames, is_organised, to_video
from datamodules.points.sensor import Camera, Sensor
from datamodules.points.video import Video
from datamodules.sources import Source


def read_npy(file: IO[bytes], size: int, camera: Camera) -> Frames:
    """(frames, height, width), or (frames, points, 3)."""
    array = read_array(file)
    if not array.dtype.hasobject and (array.ndim < 3 or is_organised(array.shape)):
        raise InputError(f"it is {array.shape}, not (frames, height, width) or (frames, points, 3)")
    return array


READERS = {".bin": read_bin, ".mat": read_mat, ".npz": read_npz, ".npy": read_npy}


def read_video(source: Source, sensor: Sensor, own: Readers) -> Video:
    """A user's `own` readers win over the built-in ones."""
    if source.is_folder:
        return to_video(frames.read_frames(source), sensor)
    with opened(source, {**READERS, **own}) as file:
        if source.suffix in own:
            return to_video(own[source.suffix](file), sensor)
        return to_video(READERS[source.suffix](file, source.size, sensor.camera), sensor)


def is_recording(source: Source, suffixes: Collection[str] = READERS) -> bool:
    """By its kind alone, whatever its name: a file of many frames, or a folder of single ones."""
    if not source.is_folder:
        return source.suffix in suffixes
    files = [file for file in source.files() if not file.stem.startswith(".")]
    if wholes := [file for file in files if file.suffix in suffixes]:
        largest = max(wholes, key=lambda file: file.size)
        if largest.suffix == ".npy" and _is_one_frame(largest):
            return True
        pictures = sum(file.suffix in frames.READERS for file in {*files} - {*wholes})
        return pictures > 2 * len(wholes)  # and not just a preview of each
    return sum(file.suffix in frames.READERS for file in files) > 1


def _is_one_frame(source: Source) -> bool:
    try:
        with opened(source, READERS) as file:
            shape = read_header(file).shape
        return len(shape) == 2 or shape[2:] == (1,) or is_organised(shape)
    except InputError:  # it is named when it is read as a recording
        return False
