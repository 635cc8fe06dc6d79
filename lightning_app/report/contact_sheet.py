"""The picture that `motion-pde prepare` draws of what the model will see: a clip of each class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from datamodules.examples import NO_LABEL
from datamodules.selection import Selection
from lightning_app.report.style import evenly_spaced, save_figure, shorten, styled

MAX_ROWS = 12
FRONT_FRAMES = 6
SIDE_FRAMES = 3
DISTANCE_BANDS = 10

Bones = Sequence[Sequence[int]] | None
"""The pairs of joints to connect, or None for a point cloud."""


def save_contact_sheet(selection: Selection, path: Path) -> None:
    """Write the contact sheet of a data set as a PNG file."""
    save_figure(draw_contact_sheet(selection), path)


@styled()
def draw_contact_sheet(selection: Selection) -> Figure:
    """Draw a row for each of some classes: a clip from the camera, and then from its right."""
    preprocessor, classes = selection.preprocessor, selection.settings.dataset.classes
    samples = selection.class_samples(MAX_ROWS)
    figure = Figure(figsize=(12, 0.5 + 1.4 * len(samples)))
    grid = figure.subplots(len(samples), 2, squeeze=False, width_ratios=[FRONT_FRAMES, SIDE_FRAMES])

    for row, sample in enumerate(samples):
        front, side = grid[row]
        xyz = _fit_unit_cube(preprocessor.drawable(sample.clip.numpy()))
        x, y, z = np.moveaxis(xyz, -1, 0)
        front_frames = _draw_frames(front, xyz, FRONT_FRAMES, preprocessor.bones)
        side_frames = _draw_frames(side, np.stack([z, y, -x], -1), SIDE_FRAMES, preprocessor.bones)

        if row == 0:
            _caption(front, "front", front_frames, across="right")
            _caption(side, "side", side_frames, across="away")
        name = "unlabelled" if sample.label == NO_LABEL else classes[sample.label]
        file_name = Path(sample.recording.path).name
        front.set_yticks([0], [f"{shorten(name, 28)}\n{shorten(file_name, 28)}"])
    return figure


def _fit_unit_cube(xyz: np.ndarray) -> np.ndarray:
    """Centre a clip (bodies, time, points, 3), and scale its greatest extent to 1."""
    low, high = xyz.min((0, 1, 2)), xyz.max((0, 1, 2))
    return (xyz - (low + high) / 2) / ((high - low).max() or 1)


def _draw_frames(axes: Axes, xyz: np.ndarray, count: int, bones: Bones) -> np.ndarray:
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


def _caption(axes: Axes, view: str, frames: np.ndarray, across: str) -> None:
    """Name a view's frames, and draw two arrows: up, and the direction `across` the picture."""
    axes.set_xticks(range(len(frames)), [f"{view}, t = {frame + 1}" for frame in frames])

    origin = (-0.48, -0.5)
    arrows = [(across, (-0.28, -0.5), "left"), ("up", (-0.48, -0.3), "center")]
    for name, tip, alignment in arrows:
        axes.annotate("", tip, origin, arrowprops={"arrowstyle": "->", "shrinkA": 0})
        axes.text(*tip, name, ha=alignment, va="bottom", size=7)
