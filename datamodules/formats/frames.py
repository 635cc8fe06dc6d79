"""A recording as a folder with a file for each frame: depth maps, or point clouds."""

import math
import re
from collections import defaultdict
from io import BytesIO
from typing import IO

import numpy as np
from natsort import natsorted, ns
from PIL.PngImagePlugin import PngImageFile

from datamodules.errors import InputError
from datamodules.formats.clouds import read_pcd, read_ply
from datamodules.formats.limits import check_frames
from datamodules.formats.npy import read_array
from datamodules.formats.opening import opened
from datamodules.points.sensor import Camera
from datamodules.sources import Source

NTU_FRAME = re.compile(r"MDepth-(\d+)", re.IGNORECASE)
TIME = re.compile(r"^\d+\.\d+$|\d{6}\.\d")  # in seconds, where .5 comes after .25
MAX_BYTES = 2**31  # 1,000 depth maps of 1280 x 720 fit


def read_png(file: IO[bytes]) -> np.ndarray:
    """(height, width) uint16."""
    content = file.read()
    PngImageFile(BytesIO(content)).verify()  # decoding does not look at the pixels' checksum
    image = PngImageFile(BytesIO(content))
    Camera().fitted(*image.size)
    if image.mode != "I;16":
        kind = "8-bit grey" if image.mode in ("L", "LA") else "colourised"
        raise InputError(f"its pixels are {image.mode} ({kind}), and depth is 16-bit grey")
    return np.asarray(image)


def read_jpeg(file: IO[bytes]) -> np.ndarray:
    raise InputError("a JPEG has 8 bits and is lossy, and depth is a 16-bit grey PNG")


READERS = {".png": read_png, ".ply": read_ply, ".pcd": read_pcd, ".npy": read_array}
READERS |= {".jpg": read_jpeg, ".jpeg": read_jpeg}


def read_frames(folder: Source) -> list[np.ndarray]:
    files, frames, size = frame_files(folder), [], 0
    check_frames(len(files))
    for source in files:
        try:
            with opened(source, READERS) as file:
                frames.append(frame := READERS[source.suffix](file))
            if source.suffix == ".png" and frame.shape != frames[0].shape:
                sizes = (f"{each.shape[1]} x {each.shape[0]}" for each in (frame, frames[0]))
                raise InputError("it has {} pixels, and the first frame has {}".format(*sizes))
        except InputError as error:
            raise InputError(f"{source.stem}{source.suffix}: {error}") from error
        size += frames[-1].nbytes
        if (expected := size * len(files) // len(frames)) > MAX_BYTES:
            raise InputError(
                f"its frames take about {expected:,} bytes, and the limit is {MAX_BYTES:,}. "
                "Keep fewer of them"
            )
    return frames


def frame_files(folder: Source) -> list[Source]:
    """The folder's one series of files whose names differ only in numbers, in natural order."""
    series = defaultdict(list)
    for file in folder.files():
        if file.suffix in READERS and not file.stem.startswith("."):
            series[re.sub(r"[\d.]+", "#", file.stem).casefold() + file.suffix].append(file)
    if not series:
        raise InputError(f"it holds no frames: no file ends in {', '.join([*READERS][:4])}")
    names = [*series]
    for preferred in ("#", "depth", r"^(?!.*(\(#\)|copy))"):  # to a thumbnail, colour and copies
        names = [name for name in names if re.search(preferred, name)] or names
    if names[1:]:
        raise InputError(f"it holds several series of frames, such as {names[0]} and {names[1]}")
    files = series[names[0]]
    numbers = zip(*(re.findall(r"\d+", file.stem) for file in files), strict=False)
    counters = [count for column in numbers if (count := len({*column})) > 1]
    if all(TIME.search(file.stem) for file in files):
        return natsorted(files, lambda file: file.stem, alg=ns.FLOAT | ns.NOEXP)
    if counters[1:] and math.prod(counters) == len(files):  # such as cam0_1 to cam1_99
        raise InputError(f"it holds several series of frames, named like {names[0]}")
    files = natsorted(files, lambda file: file.stem, alg=ns.IGNORECASE)
    for number, file in enumerate(files, 1):
        if (match := NTU_FRAME.fullmatch(file.stem)) and int(match[1]) > number:
            raise InputError(f"frame {number} is missing")
    return files
