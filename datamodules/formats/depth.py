"""A depth recording in any of its formats."""

from datamodules.description import Camera
from datamodules.formats.matlab import read_mat
from datamodules.formats.msr_binary import read_bin
from datamodules.formats.opening import opened
from datamodules.formats.png_frames import read_png_frames
from datamodules.formats.point_npz import read_npz
from datamodules.points.video import Video
from datamodules.sources import Source

READERS = {".bin": read_bin, ".mat": read_mat, ".npz": read_npz}


def read_video(source: Source, camera: Camera) -> Video:
    if source.is_folder:
        return read_png_frames(source, camera)
    with opened(source, READERS) as file:
        return READERS[source.suffix](file, source.size, camera)
