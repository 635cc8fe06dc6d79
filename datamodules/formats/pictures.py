"""Depth maps in picture files: PNG, TIFF, PGM and EXR.

Pillow and OpenEXR decode them. The code here checks sizes first, and refuses pictures that are not
depth. Each reader returns (height, width), with the values that the file holds.
"""

import re
import sys
from contextlib import redirect_stdout
from io import BytesIO
from threading import Lock
from typing import IO

import numpy as np
from PIL.ImageFile import ImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile

from datamodules.errors import InputError, some
from datamodules.formats.source import require_byte_count
from datamodules.sensor import Camera

DEPTH_MODES = ("I;16", "I;16B", "I", "F")  # Pillow's names for grey of 16 or 32 bits
PGM_HEADER = re.compile(rb"P[25](?:(?:\s|#.*\n)+(?P<maximum>\d+)){3}")  # width, height, maximum
SWAPPED_SMOOTHNESS = 8  # a map that is so much smoother with its bytes swapped was written so

NO_HIT = 65504  # the largest half float. Renderers write it, or more, where a ray hits nothing
NEAREST_SHARE = 0.01  # of a map's pixels, which are passed over as noise to find what is nearest
MAX_NEAREST_METRES = 20
MIN_NEAREST_METRES = 0.1
MAX_METRES = 65  # beyond this is sky, and no longer fits 16 bits of millimetres

_stdout_lock = Lock()


def _read_png(file: IO[bytes]) -> np.ndarray:
    content = file.read()
    PngImageFile(BytesIO(content)).verify()  # decoding does not look at the pixels' checksum
    return _decode(PngImageFile(BytesIO(content)))


def _read_tiff(file: IO[bytes]) -> np.ndarray:
    try:
        image = TiffImageFile(BytesIO(file.read()))
    except SyntaxError as error:
        if "pixel mode" not in str(error):
            raise
        raise InputError("its pixels are not one channel of uint16, int32 or float32") from error
    if image.is_animated:
        raise InputError("it has several pages. Save each frame as a file of its own")
    return _decode(image)


def _read_pgm(file: IO[bytes]) -> np.ndarray:
    content = file.read()
    header = PGM_HEADER.match(content)
    if header and int(header["maximum"]) > 255:
        # Pillow would stretch the values from the stated maximum to that of 16 bits.
        content = content[: header.start("maximum")] + b"65535" + content[header.end() :]
    depth = _decode(PpmImageFile(BytesIO(content))).astype(np.uint16)

    if SWAPPED_SMOOTHNESS * _roughness(depth.byteswap()) < _roughness(depth):
        raise InputError("its low bytes come first, and a PGM's high bytes must. Save it again")
    return depth


def _read_exr(file: IO[bytes]) -> np.ndarray:
    import OpenEXR

    content = file.read()
    for part in OpenEXR.File(BytesIO(content), header_only=True).parts:
        first, last = part.header["dataWindow"]
        width, height = (int(size) for size in last.astype(np.int64) - first + 1)
        Camera().fitted(width, height)
        require_byte_count(4 * width * height * len(part.header["channels"]))

    # OpenEXR prints what is damaged, and standard output may have to hold JSON alone.
    with _stdout_lock, redirect_stdout(sys.stderr):
        parts = OpenEXR.File(BytesIO(content), separate_channels=True).parts
    channels = {name: channel.pixels for part in parts for name, channel in part.channels.items()}
    if not channels:
        raise InputError("truncated: its pixels cannot be decoded")
    depth = _depth_channel(channels).astype(np.float32)
    return np.where(depth < NO_HIT, depth, 0)


PICTURE_READERS = {
    ".png": _read_png,
    ".tif": _read_tiff,
    ".tiff": _read_tiff,
    ".pgm": _read_pgm,
    ".exr": _read_exr,
}


def is_in_metres(depth: np.ndarray, unit: float) -> bool:
    """Return whether a picture's `depth` (height, width) is in metres, given the sensor's `unit`.

    A picture states no unit. Renderers and phones write floats in metres, which in a smaller `unit`
    would touch the lens. Values up to 1 prove nothing, since a map for display has those too.
    """
    measured = depth[np.isfinite(depth) & (depth > 0)]
    if depth.dtype.kind != "f" or not (measured > 1).any():
        return False
    nearest = float(np.quantile(measured, NEAREST_SHARE))
    return nearest < MAX_NEAREST_METRES and (unit == 1 or nearest * unit < MIN_NEAREST_METRES)


def from_metres(depth: np.ndarray, unit: float) -> np.ndarray:
    """Return a map (height, width) of metres in another `unit`, with 0 for the sky."""
    return np.where(depth < MAX_METRES, depth, 0) / np.float32(unit)


def _decode(image: ImageFile) -> np.ndarray:
    """Return the pixels of a picture that has been opened, if it can hold depth."""
    Camera().fitted(*image.size)  # refuses a huge picture before it is decoded
    if image.mode not in DEPTH_MODES:
        kind = "8-bit grey" if image.mode in ("L", "LA") else "colourised"
        raise InputError(f"its pixels are {image.mode} ({kind}), and depth is 16-bit grey")
    depth = np.asarray(image)
    return depth.astype(depth.dtype.newbyteorder("="), copy=False)


def _roughness(depth: np.ndarray) -> float:
    """Return the mean difference between a map's horizontal neighbours."""
    return float(abs(np.diff(depth.astype(np.int32))).sum() / depth.size)


def _depth_channel(channels: dict[str, np.ndarray]) -> np.ndarray:
    """Return the channel of an EXR file that is named as depth, or else its one grey picture."""
    named = [name for name in channels if name == "Z" or "depth" in name.lower()]
    candidates = [name for name in named or channels if not name.endswith("A")]
    filled = [channels[name] for name in candidates if channels[name].any()]
    if not filled:
        return np.zeros_like(next(iter(channels.values())))
    if not all(np.array_equal(filled[0], other, equal_nan=True) for other in filled):
        raise InputError(
            f"its channels {some(candidates)} differ, as colours do. Depth is one channel, or Z"
        )
    return filled[0]
