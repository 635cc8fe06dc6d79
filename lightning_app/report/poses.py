"""Pictures of skeleton clips: a strip of frames, and an animation."""

from collections.abc import Mapping
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

from datamodules.description import SkeletonDescription
from datamodules.skeletons.layouts import names_of
from lightning_app.report.style import BLUE, VERMILION, evenly_spaced

# In pixels.
CELL_HEIGHT = 220
CAPTION_HEIGHT = 24
NAME_WIDTH = 110

STRIP_FRAMES = 10
SUPERSAMPLING = 2  # Pillow draws no smooth lines, so poses are drawn larger and shrunk
MIN_FRAME_MILLISECONDS = 20  # viewers slow down a GIF whose frames are shorter

SIDE_COLOURS = {"left": BLUE, "right": VERMILION}
TRUNK_COLOUR = "#444444"
TEXT_COLOUR = "#222222"

# The projection (2, 3) looks from a little aside and above, so that depth shows.
PROJECTION = Rotation.from_euler("yx", [25, -10], degrees=True).as_matrix()[:2]


class PosePictures:
    """Draws some skeleton clips, all to the scale that fits the first.

    Args:
        clips: Clips (people, frames, joints, 3) by their names. A joint at NaN is not drawn.
        dataset: The description that gives the joints' names and the bones.
    """

    def __init__(self, clips: Mapping[str, np.ndarray], dataset: SkeletonDescription) -> None:
        # A picture's y points down.
        self._clips = {
            name.replace("_", " "): clip @ PROJECTION.T * (1, -1) for name, clip in clips.items()
        }
        self._bones = dataset.connections
        self._font = ImageFont.load_default(15)

        joint_names = names_of(dataset.layout) or [""] * dataset.joints
        sides = [name.partition(" ")[0] for name in joint_names]
        self._colours = [SIDE_COLOURS.get(side, TRUNK_COLOUR) for side in sides]

        first = next(iter(self._clips.values()))
        low, high = np.nanmin(first, (0, 1, 2)), np.nanmax(first, (0, 1, 2))
        width, height = (high - low).clip(1e-3)
        self._frames = first.shape[1]
        self._centre = (low + high) / 2
        self._scale = 0.8 * CELL_HEIGHT / max(height, width / 2)
        self._cell_width = round(max(width * self._scale + 0.15 * CELL_HEIGHT, 0.55 * CELL_HEIGHT))

    def strip(self) -> Image.Image:
        """Return a picture with a row for each clip, and a column for each of some frames."""
        frames = evenly_spaced(self._frames, STRIP_FRAMES)
        width = NAME_WIDTH + len(frames) * self._cell_width
        height = CAPTION_HEIGHT + len(self._clips) * CELL_HEIGHT
        sheet = Image.new("RGB", (width, height), "white")

        for row, (name, clip) in enumerate(self._clips.items()):
            top = CAPTION_HEIGHT + row * CELL_HEIGHT
            self._write(sheet, name, NAME_WIDTH / 2, top + CELL_HEIGHT / 2)
            for column, frame in enumerate(frames):
                left = NAME_WIDTH + column * self._cell_width
                sheet.paste(self._cell(clip[:, frame]), (left, top))

        for column, frame in enumerate(frames):
            middle = NAME_WIDTH + (column + 0.5) * self._cell_width
            self._write(sheet, f"t = {frame + 1}", middle, CAPTION_HEIGHT / 2)
        return sheet

    def strip_png(self) -> bytes:
        """Return the `strip` as the content of a PNG file."""
        file = BytesIO()
        self.strip().save(file, "png")
        return file.getvalue()

    def animation_gif(self, seconds: float) -> bytes:
        """Return a looping GIF that plays the clips side by side in so many `seconds`."""
        first, *rest = [self._side_by_side(frame) for frame in range(self._frames)]
        duration = max(round(1000 * seconds / self._frames), MIN_FRAME_MILLISECONDS)
        file = BytesIO()
        first.save(file, "gif", save_all=True, append_images=rest, duration=duration, loop=0)
        return file.getvalue()

    def _side_by_side(self, frame: int) -> Image.Image:
        """Return one frame of every clip, each under its name."""
        size = len(self._clips) * self._cell_width, CAPTION_HEIGHT + CELL_HEIGHT
        sheet = Image.new("RGB", size, "white")
        for column, (name, clip) in enumerate(self._clips.items()):
            sheet.paste(self._cell(clip[:, frame]), (column * self._cell_width, CAPTION_HEIGHT))
            self._write(sheet, name, (column + 0.5) * self._cell_width, CAPTION_HEIGHT / 2)
        return sheet

    def _cell(self, people: np.ndarray) -> Image.Image:
        """Return a picture of one frame's projected `people` (people, joints, 2)."""
        size = SUPERSAMPLING * self._cell_width, SUPERSAMPLING * CELL_HEIGHT
        cell = Image.new("RGB", size, "white")
        pen = ImageDraw.Draw(cell)
        bone_width, joint_radius = 2 * SUPERSAMPLING, 2.5 * SUPERSAMPLING

        for person in people:
            pixels = (person - self._centre) * self._scale * SUPERSAMPLING + np.array(size) / 2
            is_seen = np.isfinite(pixels).all(1)
            for inner, outer in self._bones:
                if is_seen[inner] and is_seen[outer]:
                    pen.line([*pixels[inner], *pixels[outer]], self._colours[outer], bone_width)
            for joint in np.flatnonzero(is_seen):
                pen.circle(tuple(pixels[joint]), joint_radius, self._colours[joint])
        return cell.reduce(SUPERSAMPLING)

    def _write(self, sheet: Image.Image, text: str, x: float, y: float) -> None:
        """Write text that is centred on a pixel."""
        ImageDraw.Draw(sheet).text((x, y), text, TEXT_COLOUR, self._font, anchor="mm")
