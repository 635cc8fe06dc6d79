"""The report's sections that a run's files give: its result, its curves and its mistakes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from datamodules.catalogue import Recording
from datamodules.errors import some
from datamodules.listing.rows import distinct
from lightning_app.detection import Timeline
from lightning_app.report.animation import thumbnail
from lightning_app.report.features import RestoredRun
from lightning_app.report.figures import (
    BLUE,
    GREEN,
    PAGE,
    VERMILION,
    Animation,
    Section,
    shorten,
    styled,
)
from lightning_app.report.pictures import MAX_TIMELINES, draw_timelines
from lightning_app.run.folder import Predictions
from lightning_app.run.result import COMBINED, describe_result
from lightning_app.scores import by_class, macro_means
from lightning_app.study.summary import confusion, recording_keys

PANEL_COLUMNS = 3
MAX_MARKED_POINTS = 14  # a longer curve is a plain line
SPLIT_COLOURS = {"val": VERMILION, "test": GREEN, "as_published": "#999999"}
SKIPPED_PREFIXES = (
    "epoch",
    "step",
    "seconds",
    "singular_value_",
    "mean_class_accuracy",
    "macro_",
)
ALWAYS_PLOTTED = ("loss", "accuracy")  # even if a run has logged only one value

MAX_SHOWN = 30  # classes in a confusion matrix, and bars in a panel
MAX_MISTAKES = 12


def result_section(result: dict[str, Any] | None) -> Section:
    """Return the section that sums up `result.json`, which an unfinished run does not have."""
    if result is None:
        return Section("Result", "This run has not finished.")

    text = "; ".join(line.strip() for line in describe_result(result).splitlines()) + "."
    # The first release scored such subjects with a warning, where later ones refuse.
    if seen := result.get("scored_subjects_seen_in_training"):
        text += f" The weights were trained on subjects {seen}, who are scored here."
    if copies := result["data"].get("copies_left_out"):
        text += f" Copies of scored recordings were left out of training: {len(copies)}."

    if result["stage"] == COMBINED:
        return _combined_section(result, text)

    hardware = result["hardware"]
    device = hardware["cpu"] if hardware["device"] == "cpu" else hardware["device"]
    mean_class_accuracy = result.get("mean_class_accuracy")
    facts = {
        "stage": result["stage"],
        "mean class accuracy": "" if mean_class_accuracy is None else f"{mean_class_accuracy:.2%}",
        "steps": f"{result['steps']:,}",
        "seconds": f"{result['seconds']:,.0f}",
        "seed": str(result["seed"]),
        "hardware": f"{hardware['devices']} \N{MULTIPLICATION SIGN} {device}",
    }
    return Section("Result", text, table=[list(facts), list(facts.values())])


def _combined_section(result: dict[str, Any], text: str) -> Section:
    """Return the result of a joint vote, beside that of each of its runs."""
    table = [["run", "data", "accuracy", "mean class accuracy", "right"]]
    for run in [*result["runs"], result | {"path": COMBINED, "name": ""}]:
        shares = [f"{run[measure]:.2%}" for measure in ("accuracy", "mean_class_accuracy")]
        table.append(
            [run["path"], run["name"], *shares, f"{run['correct']} of {run['recordings']}"]
        )

    text += " The vote is the geometric mean of the runs' probabilities."
    if unpaired := [PurePath(path).name for path in result["unpaired"]]:
        text += f" These are left out, because not every run has scored them: {some(unpaired)}."
    return Section("Result", text, table=table)


@styled()
def curves_section(metrics: Sequence[Mapping[str, float]]) -> Section | None:
    """Return a panel for each measure in the rows of `metrics.csv`, or None if there is none."""
    curves = _curves(metrics)
    if not curves:
        return None

    panel_rows = math.ceil(len(curves) / PANEL_COLUMNS)
    figure = Figure(figsize=(PAGE, 1.9 * panel_rows))
    positions = {"loss": 0, "accuracy": 1, "lr": 3}
    measures = sorted(curves, key=lambda measure: positions.get(measure, 2))

    for number, measure in enumerate(measures, 1):
        axes = figure.add_subplot(
            panel_rows, PANEL_COLUMNS, number, xlabel="step", ylabel=measure.replace("_", " ")
        )
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        for split, points in curves[measure].items():
            axes.plot(
                points[:, 0],
                points[:, 1],
                "o-" if len(points) <= MAX_MARKED_POINTS else "-",
                color=SPLIT_COLOURS.get(split, BLUE),
                markersize=3,
                label=split.replace("_", " "),
            )
        if "" not in curves[measure]:  # the learning rate belongs to no split
            axes.legend()
    return Section("Curves", "A point for each epoch.", figure)


def _curves(metrics: Sequence[Mapping[str, float]]) -> dict[str, dict[str, np.ndarray]]:
    """Return the steps and values (n, 2) that are worth plotting, by measure and then by split."""
    curves: dict[str, dict[str, np.ndarray]] = {}
    for key in dict.fromkeys(key for row in metrics for key in row):
        split, _, measure = key.rpartition("/")
        if measure.startswith(SKIPPED_PREFIXES):
            continue
        points = np.array([(row["step"], row[key]) for row in metrics if key in row])
        if len(points) > 1 or measure in ALWAYS_PLOTTED:
            curves.setdefault(measure, {})[split] = points
    return curves


def score_sections(predictions: Predictions) -> list[Section]:
    """Return the confusion matrix, and the scores of each class and subject."""
    return [
        confusion_section(predictions),
        accuracy_section(predictions),
        precision_recall_section(predictions),
    ]


@styled()
def confusion_section(predictions: Predictions) -> Section:
    """Return the confusion matrix. Of many classes, it shows those with the most mistakes."""
    counts = confusion(predictions).numpy()
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    text = "Recordings, shaded by their share of the row."

    shown = np.arange(len(counts))
    if len(counts) > MAX_SHOWN:
        mistakes = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
        shown = np.argsort(-mistakes, kind="stable")[:MAX_SHOWN]
        text += f" These are the {MAX_SHOWN} of {len(counts)} classes with the most mistakes."
    counts, shares = counts[np.ix_(shown, shown)], shares[np.ix_(shown, shown)]
    names = [shorten(predictions.classes[label]) for label in shown]

    side = min(2.4 + 0.2 * len(shown), PAGE)
    figure = Figure(figsize=(side, side))
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set_xticks(range(len(names)), names, rotation=90, size=7)
    axes.set_yticks(range(len(names)), names, size=7)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", size=6, color=colour)
    return Section("Confusion matrix", text, figure)


@styled()
def accuracy_section(predictions: Predictions) -> Section:
    """Return bars of the accuracy of each class and, if they are known, of each subject."""
    right, labels, subjects = predictions.right, predictions.labels, predictions.subjects
    panels = {"class": {predictions.classes[c]: right[labels == c] for c in np.unique(labels)}}
    if names := distinct(subjects.tolist()):
        panels["subject"] = {name: right[subjects == name] for name in names}

    rows = min(max(len(groups) for groups in panels.values()), MAX_SHOWN)
    figure = Figure(figsize=(PAGE / 2 * len(panels), 0.8 + 0.17 * rows))
    for number, (kind, groups) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), number, xlabel="accuracy (%)", ylabel=kind)
        _draw_accuracy_bars(axes, groups, rows)

    title = f"Accuracy by {' and '.join(panels)}"
    return Section(title, f"The worst come first. At most {MAX_SHOWN} are shown.", figure)


def _draw_accuracy_bars(axes: Axes, groups: Mapping[str, np.ndarray], rows: int) -> None:
    """Draw up to `rows` bars, the worst first, given whether each group's recordings are right."""
    names = sorted(groups, key=lambda name: groups[name].mean())[:rows]
    rights = [groups[name] for name in names]

    bars = axes.barh(range(len(names)), [100 * right.mean() for right in rights], color=BLUE)
    axes.bar_label(bars, [f"{right.sum()} of {len(right)}" for right in rights], padding=3, size=7)
    axes.set_yticks(range(len(names)), [shorten(name) for name in names], size=7)
    # The axis goes on beyond 100%, to leave room for the labels.
    axes.set(xlim=(0, 130), xticks=range(0, 101, 25), ylim=(rows - 0.4, -0.6))


def precision_recall_section(predictions: Predictions) -> Section:
    """Return a table of precision, recall and F1: their means, and then each class's."""
    counts = confusion(predictions)
    measures = ("precision", "recall", "f1")
    table = [["class", "precision", "recall", "F1", "recordings"]]

    means = macro_means(counts)
    percentages = [f"{means[f'macro_{measure}']:.1%}" for measure in measures]
    table.append(["mean", *percentages, str(len(predictions.labels))])

    scores = by_class(counts, predictions.classes)
    for name in sorted(scores, key=lambda name: scores[name]["f1"]):
        percentages = [f"{scores[name][measure]:.1%}" for measure in measures]
        table.append([name, *percentages, str(scores[name]["recordings"])])
    return Section("Precision, recall and F1", "The worst class comes first.", table=table)


def mistakes_section(predictions: Predictions, run: RestoredRun | None = None) -> Section:
    """Return a table of the recordings whose true class fell furthest behind the predicted one.

    Args:
        run: The run with its recordings, if they are still there. Each mistake then has a picture.
    """
    wrong = np.flatnonzero(~predictions.right)
    if not len(wrong):
        return Section("Worst mistakes", "There are none.")

    probabilities = predictions.probabilities
    true, predicted = predictions.labels, predictions.predicted
    margins = probabilities[wrong, true[wrong]] - probabilities[wrong, predicted[wrong]]
    worst = wrong[margins.argsort(kind="stable")][:MAX_MISTAKES]

    table = [["recording", "true", "its probability", "predicted", "its probability"]]
    for index in worst:
        row = [PurePath(predictions.paths[index]).name]
        for label in (true[index], predicted[index]):
            row += [predictions.classes[label], f"{probabilities[index, label]:.1%}"]
        table.append(row)
    text = f"{len(worst)} of {len(wrong)}, by how far the true class fell behind."
    animations = _mistake_animations(predictions, worst, run) if run else []
    if animations:
        text += " Orange marks any points or joints that spoke most for the predicted class."
    return Section("Worst mistakes", text, table=table, animations=animations)


def _mistake_animations(
    predictions: Predictions, indices: Iterable[int], run: RestoredRun
) -> list[Animation]:
    """Return an animation of each of some scored recordings that the run's data still has."""
    selection, keys = run.selection, recording_keys(predictions)
    classes = selection.settings.dataset.classes
    namesakes = defaultdict(list)
    for each in run.scored:
        namesakes[each.subject, classes[each.label], PurePath(each.path).name].append(each)

    # Without a head, the label was the nearest neighbour's, and no logit can be explained.
    network = run.network if run.network.heads else None
    animations = []
    for index in indices:
        if keys[index] not in namesakes:
            continue
        recording = _likeliest_at(predictions.paths[index], namesakes[keys[index]])
        label = int(predictions.predicted[index])
        gif = thumbnail(selection.preprocessor, selection.open(recording), network, label)

        _, true, name = keys[index]
        caption = f"{name}\ntrue: {true}\npredicted: {predictions.classes[label]}"
        animations.append(Animation(gif, caption))
    return animations


def _likeliest_at(path: str, recordings: Sequence[Recording]) -> Recording:
    """Return the recording whose path ends most like `path`, as their root may have moved."""

    def shared_parts(recording: Recording) -> int:
        pairs = zip(PurePath(path).parts[::-1], PurePath(recording.path).parts[::-1], strict=False)
        return sum(one == other for one, other in pairs)

    return max(recordings, key=shared_parts)


def timelines_section(timelines: Sequence[Timeline], classes: Sequence[str]) -> Section:
    """Return the report's section on the recordings that a detector labelled worst."""
    worst_first = sorted(timelines, key=lambda timeline: timeline.correct_frames / timeline.frames)
    text = f"The true actions stand above those found. Up to {MAX_TIMELINES}, the worst first."
    return Section("Timelines", text, draw_timelines(worst_first, classes))
