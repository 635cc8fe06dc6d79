"""When each action happens in some untrimmed recordings."""

from collections.abc import Sequence
from pathlib import Path, PurePath

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from datamodules.atomic import write_whole
from lightning_app.detection import Timeline
from lightning_app.pictures.style import saved, short, styled

MOST_RECORDINGS = 40
COLOURS = [*colormaps["tab20"](range(0, 20, 2)), *colormaps["tab20"](range(1, 20, 2))]
HATCHES = ("", "////", "....", "xxxx")


def draw_timelines(timelines: Sequence[Timeline], classes: Sequence[str]) -> Figure:
    """A line for each of the first recordings, with any true actions above those found."""
    timelines, has_truth = timelines[:MOST_RECORDINGS], any(each.true for each in timelines)
    labels = sorted({each.label for t in timelines for each in (*t.true, *t.found)})
    looks = {
        label: {"facecolor": COLOURS[at % 20], "hatch": HATCHES[at // 20 % 4], "linewidth": 0}
        for at, label in enumerate(labels)
    }
    figure = Figure(figsize=(9, 1 + 0.36 * len(timelines) + 0.2 * -(-len(labels) // 4)))
    axes = figure.add_subplot(xlabel="frame", ylim=(len(timelines) - 0.5, -0.5))
    for line, (_, frames, true, found) in enumerate(timelines):
        rows = [(true, -0.38, 0.36), (found, 0.02, 0.36)] if has_truth else [(found, -0.3, 0.6)]
        for segments, top, height in rows:
            axes.broken_barh([(0, frames)], (line + top, height), color="#eeeeee", linewidth=0)
            for label in {each.label for each in segments}:
                own = [(start, end - start) for c, start, end, _ in segments if c == label]
                axes.broken_barh(own, (line + top, height), **looks[label])
    axes.set_yticks(range(len(timelines)), [short(PurePath(each.path).name) for each in timelines])
    axes.set_xlim(0, max(each.frames for each in timelines))
    if labels:
        names = [short(classes[label]) for label in labels]
        figure.legend(
            [Patch(**looks[c]) for c in labels], names, loc="outside lower center", ncols=4
        )
    return figure


def save_timelines(timelines: Sequence[Timeline], classes: Sequence[str], path: Path) -> None:
    with styled():
        write_whole(path, saved(draw_timelines(timelines, classes), path.suffix[1:]))
