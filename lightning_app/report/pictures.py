"""Pictures of recordings: a data set's contact sheet, timelines of actions, and skeleton clips."""

import math
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

from datamodules.description import SkeletonDescription
from datamodules.examples import NO_LABEL
from datamodules.selection import Selection
from datamodules.skeletons.layouts import names_of
from lightning_app.detection import Segment, Timeline
from lightning_app.report.figures import (
    BLUE,
    VERMILION,
    evenly_spaced,
    save_figure,
    shorten,
    styled,
)

# The contact sheet
MAX_SHEET_ROWS = 12
FRONT_FRAMES = 6
SIDE_FRAMES = 3
DISTANCE_BANDS = 10

Bones = Sequence[Sequence[int]] | None
"""The pairs of joints to connect, or None for a point cloud."""

# Timelines
MAX_TIMELINES = 40
LEGEND_COLUMNS = 4
# tab20 pairs each strong colour with a pale one. The strong ones are used first.
CLASS_COLOURS = [*colormaps["tab20"](range(0, 20, 2)), *colormaps["tab20"](range(1, 20, 2))]
HATCHES = ("", "////", "....", "xxxx")

# Skeleton clips
CELL_HEIGHT = 220  # pixels, as are the next two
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


def save_contact_sheet(selection: Selection, path: Path) -> None:
    """Write the contact sheet of a data set as a PNG file."""
    save_figure(draw_contact_sheet(selection), path)


@styled()
def draw_contact_sheet(selection: Selection) -> Figure:
    """Draw a row for each of some classes: a clip from the camera, and then from its right."""
    preprocessor, classes = selection.preprocessor, selection.settings.dataset.classes
    samples = selection.class_samples(MAX_SHEET_ROWS)
    figure = Figure(figsize=(12, 0.5 + 1.4 * len(samples)))
    grid = figure.subplots(len(samples), 2, squeeze=False, width_ratios=[FRONT_FRAMES, SIDE_FRAMES])

    for row, sample in enumerate(samples):
        front, side = grid[row]
        xyz = _fit_unit_cube(preprocessor.drawable(sample.clip.numpy()))
        x, y, z = np.moveaxis(xyz, -1, 0)
        front_frames = _draw_sheet_view(front, xyz, FRONT_FRAMES, preprocessor.bones)
        side_frames = _draw_sheet_view(
            side, np.stack([z, y, -x], -1), SIDE_FRAMES, preprocessor.bones
        )

        if row == 0:
            _caption_sheet_view(front, "front", front_frames, across="right")
            _caption_sheet_view(side, "side", side_frames, across="away")
        name = "unlabelled" if sample.label == NO_LABEL else classes[sample.label]
        file_name = Path(sample.recording.path).name
        front.set_yticks([0], [f"{shorten(name, 28)}\n{shorten(file_name, 28)}"])
    return figure


def _fit_unit_cube(xyz: np.ndarray) -> np.ndarray:
    """Centre a clip (bodies, time, points, 3), and scale its greatest extent to 1."""
    low, high = xyz.min((0, 1, 2)), xyz.max((0, 1, 2))
    return (xyz - (low + high) / 2) / ((high - low).max() or 1)


def _draw_sheet_view(axes: Axes, xyz: np.ndarray, count: int, bones: Bones) -> np.ndarray:
    """Draw `count` frames of a clip (bodies, time, points, 3), and return their indices."""
    frames = evenly_spaced(xyz.shape[1], count)
    poses = xyz[:, frames].swapaxes(0, 1).copy()  # (frames, bodies, points, 3)
    poses[..., 0] += np.arange(len(frames))[:, None, None]

    if bones:
        lines = poses[:, :, np.array(bones), :2].reshape(-1, 2, 2)
        axes.add_collection(LineCollection(list(lines), color="#999999"))

    # From far to near, in a few colours: that is drawn far faster than a colour for each point.
    x, y, distance = poses.reshape(-1, 3).T
    bands = np.rint((distance.max() - distance) / (np.ptp(distance) or 1) * (DISTANCE_BANDS - 1))
    size = 1 if bones is None else 2.6
    for band in np.unique(bands):
        colour = colormaps["viridis"](band / (DISTANCE_BANDS - 1))
        inside = bands == band
        axes.plot(x[inside], y[inside], "o", color=colour, markersize=size, markeredgewidth=0)

    axes.set(xlim=(-0.5, count - 0.5), ylim=(-0.55, 0.55), aspect="equal", xticks=[], yticks=[])
    axes.set_frame_on(False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    return frames


def _caption_sheet_view(axes: Axes, view: str, frames: np.ndarray, across: str) -> None:
    """Name a view's frames, and draw two arrows: up, and the direction `across` the picture."""
    axes.set_xticks(range(len(frames)), [f"{view}, t = {frame + 1}" for frame in frames])

    origin = (-0.48, -0.5)
    arrows = [(across, (-0.28, -0.5), "left"), ("up", (-0.48, -0.3), "center")]
    for name, tip, alignment in arrows:
        axes.annotate("", tip, origin, arrowprops={"arrowstyle": "->", "shrinkA": 0})
        axes.text(*tip, name, ha=alignment, va="bottom", size=7)


@styled()
def draw_timelines(timelines: Sequence[Timeline], classes: Sequence[str]) -> Figure:
    """Draw a line for each of the first recordings, with any true actions above those found."""
    has_truth = any(timeline.true for timeline in timelines)
    timelines = timelines[:MAX_TIMELINES]
    segments = [segment for each in timelines for segment in (*each.true, *each.found)]
    labels = sorted({segment.label for segment in segments})
    looks = {label: _class_look(index) for index, label in enumerate(labels)}

    legend_rows = math.ceil(len(labels) / LEGEND_COLUMNS)
    figure = Figure(figsize=(9, 1 + 0.36 * len(timelines) + 0.2 * legend_rows))
    axes = figure.add_subplot(xlabel="frame", ylim=(len(timelines) - 0.5, -0.5))
    for line, timeline in enumerate(timelines):
        if has_truth:
            _draw_timeline_band(axes, timeline.true, timeline.frames, (line - 0.38, 0.36), looks)
            _draw_timeline_band(axes, timeline.found, timeline.frames, (line + 0.02, 0.36), looks)
        else:
            _draw_timeline_band(axes, timeline.found, timeline.frames, (line - 0.3, 0.6), looks)

    file_names = [shorten(PurePath(timeline.path).name) for timeline in timelines]
    axes.set_yticks(range(len(timelines)), file_names)
    axes.set_xlim(0, max(timeline.frames for timeline in timelines))
    if labels:
        patches = [Patch(**looks[label]) for label in labels]
        names = [shorten(classes[label]) for label in labels]
        figure.legend(patches, names, loc="outside lower center", ncols=LEGEND_COLUMNS)
    return figure


def _class_look(index: int) -> dict[str, Any]:
    """Return the style of the n-th class. When the colours run out, they come again hatched."""
    repeat, colour = divmod(index, len(CLASS_COLOURS))
    return {
        "facecolor": CLASS_COLOURS[colour],
        "hatch": HATCHES[repeat % len(HATCHES)],
        "linewidth": 0,
    }


def _draw_timeline_band(
    axes: Axes,
    segments: Sequence[Segment],
    frames: int,
    top_and_height: tuple[float, float],
    looks: Mapping[int, dict[str, Any]],
) -> None:
    """Draw a grey band as long as the recording, and on it each action in its class's look."""
    axes.broken_barh([(0, frames)], top_and_height, color="#eeeeee", linewidth=0)
    for label in {segment.label for segment in segments}:
        bars = [(each.start, each.end - each.start) for each in segments if each.label == label]
        axes.broken_barh(bars, top_and_height, **looks[label])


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
