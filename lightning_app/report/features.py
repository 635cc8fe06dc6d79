"""The report's sections on what a run's model makes of its scored recordings.

Unlike the other sections, these need the checkpoint, and the recordings or their cache.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn.functional import normalize, pad

from datamodules.catalogue import Recording
from datamodules.preprocessor import Preprocessor
from datamodules.selection import Selection
from datamodules.spacing import thinned
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.sources import flag_source
from lightning_app.generation import MODES, Showcase
from lightning_app.network.classifier import Network
from lightning_app.network.encoders import Encoder, Inputs, read_out
from lightning_app.report.drawing import Painter, Snapshot
from lightning_app.report.figures import (
    BLUE,
    COLUMN,
    GREEN,
    PAGE,
    Section,
    evenly_spaced,
    shorten,
    styled,
)
from lightning_app.report.influence import MARKED_SHARE, gradient_of, strongest_points
from lightning_app.report.pictures import PosePictures, show_strip
from lightning_app.run.assembly import restore
from lightning_app.tasks.points import pooled
from skeleton_idem.coding import effective_rank

MAX_RECORDINGS = 500
MAX_MARKED_CLASSES = 30
SHOWN_CLIPS = 4
SHOWN_FRAMES = 8
RESPONSE_CELL = 160, 240  # pixels
ANGLE_BINS = 36
VECTOR_COLOURS = {"temporal": BLUE, "spatial": "#cc3311", "logits": GREEN, "feature": "#555555"}

Flags = Sequence[tuple[str, str]]
"""Settings from the command line, each as its dotted key and the text of its value."""


class NamedClip(NamedTuple):
    """A recording's middle `clip` (bodies, time, points or joints, 3), and its class's `name`."""

    name: str
    clip: Tensor


class RestoredRun(NamedTuple):
    """A run's `checkpoint`, the `network` in it, and the `selection` of its recordings."""

    checkpoint: Checkpoint
    network: Network
    selection: Selection

    @classmethod
    def load(cls, path: Path, flags: Flags = ()) -> Self:
        """Return the run of the checkpoint at `path`, and refuse one whose recordings are gone."""
        checkpoint = Checkpoint.read(path)
        config, data, task = restore(checkpoint, [flag_source(flags)])
        selection = data.select(task.needs)
        selection.require_recordings(config.data.scored_split)
        return cls(checkpoint, task.network.eval(), selection)

    @property
    def scored(self) -> list[Recording]:
        """The recordings that the run's result is of."""
        return self.selection.recordings(self.selection.settings.scored_split)


def feature_sections(run: RestoredRun) -> list[Section]:
    """Return the sections on the features of a run's scored recordings."""
    checkpoint, network, selection = run
    preprocessor, recordings = selection.preprocessor, run.scored
    recordings = thinned(recordings, MAX_RECORDINGS)
    names = [preprocessor.dataset.classes[recording.label] for recording in recordings]
    shown_indices = evenly_spaced(len(recordings), SHOWN_CLIPS)

    rows, shown = [], []
    for index, recording in enumerate(recordings):
        inputs = preprocessor.middle_input(selection.open(recording))
        rows.append(_vectors(network, inputs))
        if index in shown_indices:
            shown.append(NamedClip(names[index], inputs["clips"]))
    vectors = {kind: torch.cat([row[kind] for row in rows]).nan_to_num() for kind in rows[0]}

    sections = [
        spectrum_section(vectors["feature"]),
        circles_section(vectors),
        classes_section(vectors["feature"], names),
    ]
    if preprocessor.bones is None:
        sections.append(response_section(network.encoder, preprocessor, shown))
    if checkpoint.has_generator:
        sections += _generation_sections(checkpoint, shown[0])
    return sections


@torch.no_grad()
def _vectors(network: Network, inputs: Inputs) -> dict[str, Tensor]:
    """Return a clip's `feature`, and the other vectors of it that get a circle, each (1, d)."""
    features = network.encode(inputs)
    readout = network.readouts[0]
    if readout == "max":  # Motion PointNet's read-out, whose paper also plots the tokens' means
        vectors = pooled(features)
        vectors["feature"] = vectors.pop("max")
    else:
        vectors = {"feature": read_out("mean", features, inputs)}

    if network.heads:
        vectors["logits"] = network.logits(readout, features, inputs)
    return vectors


def _principal_plane(vectors: Tensor) -> np.ndarray:
    """Return the first two principal components (n, 2) of `vectors` (n, d) at unit length."""
    rows = normalize(vectors.double(), dim=1)
    left, values, _ = torch.linalg.svd(rows - rows.mean(0), full_matrices=False)
    # A single recording has only one component.
    return pad(left * values, (0, 1))[:, :2].numpy()


@styled()
def spectrum_section(features: Tensor) -> Section:
    """Return the singular values of `features` (n, d), which show whether they have collapsed."""
    values = torch.linalg.svdvals(normalize(features.double(), dim=1)) / len(features) ** 0.5

    figure = Figure(figsize=(COLUMN, 2.2))
    axes = figure.add_subplot(xlabel="index", ylabel="singular value")
    axes.semilogy(range(1, len(values) + 1), values.clamp(min=1e-8), ".-", markersize=3)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")

    text = (
        f"These are the singular values of the features of {len(features)} scored recordings. Each "
        "recording gives one clip's feature, scaled to unit length. "
        f"Their effective rank is {effective_rank(values):.1f}, out of {len(values)}."
    )
    return Section("Feature spectrum", text, figure)


@styled()
def circles_section(vectors: Mapping[str, Tensor]) -> Section:
    """Return Figure 1 of the Motion PointNet paper: a circle for each kind of vector (n, d)."""
    kinds = [kind for kind in VECTOR_COLOURS if kind in vectors]
    figure = Figure(figsize=(PAGE / len(VECTOR_COLOURS) * len(kinds), 2))

    for number, kind in enumerate(kinds, 1):
        x, y = _principal_plane(vectors[kind]).T
        angles = np.arctan2(y, x)
        counts, edges = np.histogram(angles, ANGLE_BINS, (-np.pi, np.pi))
        heights = 0.5 * counts / counts.max()

        look: dict[str, Any] = {"color": VECTOR_COLOURS[kind], "alpha": 0.5}
        axes = figure.add_subplot(1, len(kinds), number, polar=True)
        axes.set_title(kind, y=1)
        axes.bar(edges[:-1], heights, np.diff(edges), bottom=1.1, align="edge", **look)
        axes.scatter(angles, np.ones_like(angles), s=8, linewidths=0, **look)
        axes.set(ylim=(0, 1.62), frame_on=False, xticks=[], yticks=[])

    text = (
        "A dot is a recording, at its angle in the plane of the first two principal components, "
        "and the bars count the dots. Features that keep more information spread more evenly."
    )
    return Section("Features on the circle", text, figure)


@styled()
def classes_section(features: Tensor, names: Sequence[str]) -> Section:
    """Return `features` (n, d) in their principal plane, marked by their classes' `names`."""
    points = _principal_plane(features)
    figure = Figure(figsize=(COLUMN, 4))
    axes = figure.add_subplot(
        xlabel="first principal component", ylabel="second principal component"
    )

    for index, name in enumerate(dict.fromkeys(names)):
        look: dict[str, Any] = {"color": "#cccccc", "zorder": 0}
        if index < MAX_MARKED_CLASSES:
            shape, colour = divmod(index, 10)  # Matplotlib's cycle has ten colours
            look = {"color": f"C{colour}", "marker": "o^s"[shape], "label": shorten(name, 20)}
        x, y = points[np.array(names) == name].T
        axes.scatter(x, y, s=8, linewidths=0, **look)
    figure.legend(
        loc="outside lower center", ncols=3, fontsize=5.5, columnspacing=0.5, handletextpad=0
    )

    text = f"A dot is a recording. The first {MAX_MARKED_CLASSES} classes have marks of their own."
    return Section("Features by class", text, figure)


@styled()
def response_section(
    encoder: Encoder, preprocessor: Preprocessor, shown: Sequence[NamedClip]
) -> Section:
    """Return Figures 4 and 5 of the Motion PointNet paper: the points that drive the feature.

    The paper marks large token features. A gradient marks single points, however few the tokens.
    """
    title = "Points of highest response"
    frames = evenly_spaced(shown[0].clip.shape[1], SHOWN_FRAMES)
    figure = Figure(figsize=(0.4 + 0.8 * len(frames), 0.3 + 1.2 * len(shown)))
    grid = figure.subplots(len(shown), squeeze=False)

    for row, (name, clip) in enumerate(shown):
        gradient = gradient_of(lambda clips: pooled(encoder(clips).features)["max"].norm(), clip)
        if not gradient.any():
            return Section(title, "This backbone has no gradient for its input.")

        clouds = preprocessor.drawable(clip[0].numpy())
        is_marked = strongest_points(np.linalg.norm(gradient[0], axis=2))
        snapshots = [Snapshot({1: clouds[at]}, clouds[at, is_marked[at]]) for at in frames]
        painter = Painter(snapshots, preprocessor.dataset, RESPONSE_CELL, fills=True)
        titles = [f"t = {frame + 1}" for frame in frames] if row == 0 else []
        show_strip(grid[row, 0], painter.strip(snapshots), titles)
        grid[row, 0].set_ylabel(shorten(name, 22))

    text = (
        f"Orange marks up to {MARKED_SHARE:.0%} of a clip's points: those whose movement would "
        "most change the length of its feature."
    )
    return Section(title, text, figure)


@styled()
def _generation_sections(checkpoint: Checkpoint, shown: NamedClip) -> list[Section]:
    """Return the strips that `motion-pde generate` draws, one for each mode."""
    showcase = replace(Showcase.load(checkpoint), corruption="noise", seed=0)

    sections = []
    for mode in MODES:
        clips = showcase.run(mode, shown.clip.numpy())
        strip = PosePictures(clips, showcase.preprocessor).strip()
        figure = Figure(figsize=(PAGE, PAGE * strip.height / strip.width))
        show_strip(figure.add_subplot(), strip)
        text = f"From a scored recording of {shown.name}."
        sections.append(Section(f"Generation: {mode}", text, figure))
    return sections
