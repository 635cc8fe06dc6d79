"""NTU RGB+D's masked depth: a folder of 16-bit `MDepth-00000001.png` onwards, in millimetres."""

import re
from io import BytesIO

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from datamodules.description import Camera
from datamodules.errors import InputError
from datamodules.formats.limits import check_bytes, check_frames, check_shape, depth_video
from datamodules.formats.opening import opened
from datamodules.points.video import Video
from datamodules.sources import Source

FRAME = re.compile(r"MDepth-(\d+)", re.IGNORECASE)


def read_png_frames(folder: Source, camera: Camera) -> Video:
    named = ((FRAME.fullmatch(file.stem), file) for file in folder.files() if file.suffix == ".png")
    frames = {int(match[1]): file for match, file in named if match}
    if not frames:
        raise InputError("it holds no frame named like MDepth-00000001.png")
    if gap := next((n for n in range(1, max(frames)) if n not in frames), None):
        raise InputError(f"frame {gap} is missing")
    check_frames(len(frames))
    check_bytes(2 * len(frames) * camera.height * camera.width)
    depth = np.empty((len(frames), camera.height, camera.width), np.uint16)
    for place, (_, file) in enumerate(sorted(frames.items())):
        try:
            depth[place] = _read_frame(file, camera)
        except InputError as error:
            raise InputError(f"{file.stem}.png: {error}") from error
    return depth_video(depth, camera)


def _read_frame(source: Source, camera: Camera) -> np.ndarray:
    """(height, width) uint16."""
    with opened(source, [".png"]) as file:
        content = file.read()
        PngImageFile(BytesIO(content)).verify()  # decoding does not look at the pixels' checksum
        image = PngImageFile(BytesIO(content))
        check_shape(1, image.height, image.width, camera)
        if image.mode != "I;16":
            raise InputError(f"its pixels are {image.mode}, and depth is 16-bit grey")
        return np.asarray(image)
