"""A chart of when each action happens in some untrimmed recordings."""

import math
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lightning_app.detection import Segment, Timeline
from lightning_app.report.page import Section
from lightning_app.report.style import shorten, styled

MAX_RECORDINGS = 40
LEGEND_COLUMNS = 4

# tab20 pairs each strong colour with a pale one. The strong ones are used first.
COLOURS = [*colormaps["tab20"](range(0, 20, 2)), *colormaps["tab20"](range(1, 20, 2))]
HATCHES = ("", "////", "....", "xxxx")


def timelines_section(timelines: Sequence[Timeline], classes: Sequence[str]) -> Section:
    """Return the report's section on the recordings that a detector labelled worst."""
    worst_first = sorted(timelines, key=lambda timeline: timeline.correct_frames / timeline.frames)
    text = f"The true actions stand above those found. Up to {MAX_RECORDINGS}, the worst first."
    return Section("Timelines", text, draw_timelines(worst_first, classes))


@styled()
def draw_timelines(timelines: Sequence[Timeline], classes: Sequence[str]) -> Figure:
    """Draw a line for each of the first recordings, with any true actions above those found."""
    has_truth = any(timeline.true for timeline in timelines)
    timelines = timelines[:MAX_RECORDINGS]
    segments = [segment for each in timelines for segment in (*each.true, *each.found)]
    labels = sorted({segment.label for segment in segments})
    looks = {label: _look(index) for index, label in enumerate(labels)}

    legend_rows = math.ceil(len(labels) / LEGEND_COLUMNS)
    figure = Figure(figsize=(9, 1 + 0.36 * len(timelines) + 0.2 * legend_rows))
    axes = figure.add_subplot(xlabel="frame", ylim=(len(timelines) - 0.5, -0.5))
    for line, timeline in enumerate(timelines):
        if has_truth:
            _draw_band(axes, timeline.true, timeline.frames, (line - 0.38, 0.36), looks)
            _draw_band(axes, timeline.found, timeline.frames, (line + 0.02, 0.36), looks)
        else:
            _draw_band(axes, timeline.found, timeline.frames, (line - 0.3, 0.6), looks)

    file_names = [shorten(PurePath(timeline.path).name) for timeline in timelines]
    axes.set_yticks(range(len(timelines)), file_names)
    axes.set_xlim(0, max(timeline.frames for timeline in timelines))
    if labels:
        patches = [Patch(**looks[label]) for label in labels]
        names = [shorten(classes[label]) for label in labels]
        figure.legend(patches, names, loc="outside lower center", ncols=LEGEND_COLUMNS)
    return figure


def _look(index: int) -> dict[str, Any]:
    """Return the style of the n-th class. When the colours run out, they come again hatched."""
    repeat, colour = divmod(index, len(COLOURS))
    return {"facecolor": COLOURS[colour], "hatch": HATCHES[repeat % len(HATCHES)], "linewidth": 0}


def _draw_band(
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
