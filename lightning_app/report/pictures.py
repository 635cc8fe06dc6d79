"""Pictures of recordings: a data set's contact sheet, timelines of actions, and skeleton clips."""

import math
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image, ImageDraw

from datamodules.examples import NO_LABEL
from datamodules.preprocessor import Preprocessor
from datamodules.selection import Selection
from lightning_app.detection import Segment, Timeline
from lightning_app.report.drawing import TEXT_COLOUR, Painter, gif_of, lettering, snapshots_of
from lightning_app.report.figures import evenly_spaced, save_figure, shorten, styled

# The contact sheet
MAX_SHEET_ROWS = 12
FRONT_FRAMES = 6
SIDE_FRAMES = 3
SHEET_CELL = 190, 190  # pixels

# Timelines
MAX_TIMELINES = 40
LEGEND_COLUMNS = 4
# tab20 pairs each strong colour with a pale one. The strong ones are used first.
CLASS_COLOURS = [*colormaps["tab20"](range(0, 20, 2)), *colormaps["tab20"](range(1, 20, 2))]
HATCHES = ("", "////", "....", "xxxx")

# A generator's clips
POSE_CELL = 440, 220  # pixels, as are the next three
CAPTION_HEIGHT = 24
NAME_WIDTH = 110
FONT_SIZE = 15
STRIP_FRAMES = 10


def save_contact_sheet(selection: Selection, path: Path) -> None:
    """Write the contact sheet of a data set as a PNG file."""
    save_figure(draw_contact_sheet(selection), path)


@styled()
def draw_contact_sheet(selection: Selection) -> Figure:
    """Draw a row for each of some classes: a clip from the camera, and then from its right.

    2D keypoints have no side to show.
    """
    preprocessor, classes = selection.preprocessor, selection.settings.dataset.classes
    samples = selection.class_samples(MAX_SHEET_ROWS)
    clips = [preprocessor.drawable(sample.clip.numpy()) for sample in samples]
    has_depth = any(np.ptp(clip[..., 2]) for clip in clips)
    counts = [FRONT_FRAMES, SIDE_FRAMES] if has_depth else [FRONT_FRAMES + SIDE_FRAMES]
    figure = Figure(figsize=(12, 0.5 + 1.4 * len(samples)))
    grid = figure.subplots(len(samples), len(counts), squeeze=False, width_ratios=counts)

    for row, (sample, clip) in enumerate(zip(samples, clips, strict=True)):
        xyz = clip - clip.mean((0, 1, 2))
        x, y, z = np.moveaxis(xyz, -1, 0)
        views = ("front", "right", xyz), ("side", "away", np.stack([z, y, -x], -1))
        for axes, count, (view, across, seen) in zip(grid[row], counts, views, strict=False):
            snapshots, frames = snapshots_of(seen), evenly_spaced(seen.shape[1], count)
            painter = Painter(snapshots, preprocessor.dataset, SHEET_CELL, fills=True)
            titles = [f"{view}, t = {frame + 1}" for frame in frames] if row == 0 else []
            show_strip(axes, painter.strip([snapshots[frame] for frame in frames]), titles)
            if row == 0:
                _draw_arrows(axes, across)

        name = "unlabelled" if sample.label == NO_LABEL else classes[sample.label]
        file_name = Path(sample.recording.path).name
        label = f"{shorten(name, 28)}\n{shorten(file_name, 28)}"
        grid[row, 0].set_ylabel(label, rotation=0, ha="right", va="center")
    return figure


def show_strip(axes: Axes, strip: Image.Image, titles: Sequence[str] = ()) -> None:
    """Fill some axes with a strip of frames, and write one of the `titles` above each frame."""
    axes.imshow(strip, interpolation="antialiased")
    axes.set_xticks((np.arange(len(titles)) + 0.5) * strip.width / max(len(titles), 1), titles)
    axes.set(frame_on=False, yticks=[])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)


def _draw_arrows(axes: Axes, across: str) -> None:
    """Draw two arrows in the lower left corner: up, and the direction `across` the picture."""
    for name, tip, alignment in ((across, (18, 2), "left"), ("up", (2, 18), "center")):
        axes.annotate("", tip, (2, 2), "axes points", arrowprops={"arrowstyle": "->", "shrinkA": 0})
        axes.annotate(name, tip, xycoords="axes points", ha=alignment, va="bottom", size=7)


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
        preprocessor: The preprocessor whose clips they are.
    """

    def __init__(self, clips: Mapping[str, np.ndarray], preprocessor: Preprocessor) -> None:
        self._clips = {
            name.replace("_", " "): snapshots_of(preprocessor.drawable(clip))
            for name, clip in clips.items()
        }
        first = next(iter(self._clips.values()))
        self._frames = len(first)
        self._painter = Painter(first, preprocessor.dataset, POSE_CELL)

    def strip(self) -> Image.Image:
        """Return a picture with a row for each clip, and a column for each of some frames."""
        frames = evenly_spaced(self._frames, STRIP_FRAMES)
        width, height = self._painter.size
        size = NAME_WIDTH + len(frames) * width, CAPTION_HEIGHT + len(self._clips) * height
        sheet = Image.new("RGB", size, "white")

        for row, (name, clip) in enumerate(self._clips.items()):
            top = CAPTION_HEIGHT + row * height
            _write(sheet, name, NAME_WIDTH / 2, top + height / 2)
            sheet.paste(self._painter.strip([clip[frame] for frame in frames]), (NAME_WIDTH, top))

        for column, frame in enumerate(frames):
            middle = NAME_WIDTH + (column + 0.5) * width
            _write(sheet, f"t = {frame + 1}", middle, CAPTION_HEIGHT / 2)
        return sheet

    def strip_png(self) -> bytes:
        """Return the `strip` as the content of a PNG file."""
        file = BytesIO()
        self.strip().save(file, "png")
        return file.getvalue()

    def animation_gif(self, seconds: float) -> bytes:
        """Return a looping GIF that plays the clips side by side in so many `seconds`."""
        pictures = map(self._side_by_side, range(self._frames))
        return gif_of(pictures, np.linspace(0, seconds, self._frames + 1))

    def _side_by_side(self, frame: int) -> Image.Image:
        """Return one frame of every clip, each under its name."""
        width, height = self._painter.size
        sheet = Image.new("RGB", (len(self._clips) * width, CAPTION_HEIGHT + height), "white")
        for column, (name, clip) in enumerate(self._clips.items()):
            sheet.paste(self._painter.paint(clip[frame]), (column * width, CAPTION_HEIGHT))
            _write(sheet, name, (column + 0.5) * width, CAPTION_HEIGHT / 2)
        return sheet


def _write(sheet: Image.Image, text: str, x: float, y: float) -> None:
    """Write text that is centred on a pixel."""
    text, font = lettering(text, FONT_SIZE)
    ImageDraw.Draw(sheet).text((x, y), text, TEXT_COLOUR, font, anchor="mm")
