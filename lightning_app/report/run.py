"""What the files of a run folder show: the result, the curves and the mistakes."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from datamodules.rows import distinct
from lightning_app.arguments import Override
from lightning_app.pictures.style import short
from lightning_app.pictures.timelines import MOST_RECORDINGS, draw_timelines
from lightning_app.report.features import model_sections
from lightning_app.report.page import Section
from lightning_app.storage.records import read_metrics
from lightning_app.storage.run_folder import Predictions, RunFolder
from lightning_app.tasks.metrics import by_class, macro_means
from lightning_app.training.results import describe_result

BLUE, MISTAKES, PANELS_ACROSS = "#0072b2", 12, 3
MOST_BARS = 30  # and classes in a confusion matrix
UNPLOTTED = ("epoch", "step", "seconds", "singular_value_", "mean_class_accuracy", "macro_")


def run_sections(folder: RunFolder) -> Iterator[Section]:
    result = folder.read_result() if folder.result.exists() else None
    yield Section("Result", "This run has not finished.") if result is None else summary(result)
    if folder.metrics.exists() and (figure := curves(read_metrics(folder.metrics))):
        yield Section("Curves", "A point for each epoch.", figure)
    if result and result["stage"] == "detect":
        timelines, classes = folder.read_timelines()
        timelines.sort(key=lambda each: each.correct_frames / each.frames)
        text = (
            f"The true actions stand above those found. Up to {MOST_RECORDINGS}, the worst first."
        )
        yield Section("Timelines", text, draw_timelines(timelines, classes))
    elif result and result["recordings"]:
        predictions = folder.read_predictions()
        yield confusion(predictions)
        yield accuracies(predictions)
        yield class_scores(predictions)
        yield mistakes(predictions)


def summary(result: dict[str, Any]) -> Section:
    hardware = result["hardware"]
    device = hardware["cpu"] if hardware["device"] == "cpu" else hardware["device"]
    facts = {
        "stage": result["stage"],
        "mean class accuracy": f"{result['mean_class_accuracy']:.2%}"
        if "mean_class_accuracy" in result
        else "",
        "steps": f"{result['steps']:,}",
        "seconds": f"{result['seconds']:,.0f}",
        "seed": str(result["seed"]),
        "hardware": f"{hardware['devices']} × {device}",  # noqa: RUF001
    }
    text = "; ".join(map(str.strip, describe_result(result).splitlines())) + "."
    if seen := result.get("scored_subjects_seen_in_training"):  # version 1 only warned
        text += f" The weights were trained on subjects {seen}, who are scored here."
    if copies := result["data"].get("copies_left_out"):
        text += f" Copies of scored recordings were left out of training: {len(copies)}."
    return Section("Result", text, table=[[*facts], [*facts.values()]])


def curves(rows: Sequence[dict[str, float]]) -> Figure | None:
    """A panel for each measure, with a line for each split that has more than one value of it."""
    panels: dict[str, dict[str, np.ndarray]] = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        split, _, name = key.rpartition("/")
        points = np.array([(row["step"], row[key]) for row in rows if key in row])
        if not name.startswith(UNPLOTTED) and (len(points) > 1 or name in ("loss", "accuracy")):
            panels.setdefault(name, {})[split] = points
    if not panels:
        return None
    down = -(-len(panels) // PANELS_ACROSS)
    figure = Figure(figsize=(7, 1.9 * down))
    order = sorted(panels, key=lambda name: (name != "loss", name != "accuracy", name == "lr"))
    for place, name in enumerate(order, 1):
        axes = figure.add_subplot(
            down, PANELS_ACROSS, place, xlabel="step", ylabel=name.replace("_", " ")
        )
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        for split, points in panels[name].items():
            colour = {"val": "#d55e00", "test": "#009e73", "as_published": "#999999"}.get(
                split, BLUE
            )
            style = "o-" if len(points) < 15 else "-"
            axes.plot(*points.T, style, color=colour, markersize=3, label=split.replace("_", " "))
        if any(panels[name]):
            axes.legend()
    return figure


def counts_of(predictions: Predictions) -> np.ndarray:
    """(true classes, predicted classes)."""
    counts = np.zeros((len(predictions.classes),) * 2, int)
    np.add.at(counts, (predictions.labels, predictions.predicted), 1)
    return counts


def confusion(predictions: Predictions) -> Section:
    counts, text = counts_of(predictions), "Recordings, shaded by their share of the row."
    shares, shown = counts / counts.sum(1, keepdims=True).clip(1), np.arange(len(counts))
    if len(counts) > MOST_BARS:
        errors = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
        shown = np.argsort(-errors, kind="stable")[:MOST_BARS]
        text += f" These are the {MOST_BARS} of {len(counts)} classes with the most mistakes."
    counts, shares = counts[np.ix_(shown, shown)], shares[np.ix_(shown, shown)]
    names, side = [short(predictions.classes[c]) for c in shown], min(2.4 + 0.2 * len(shown), 7)
    figure = Figure(figsize=(side, side))
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set_xticks(range(len(names)), names, rotation=90, size=7)
    axes.set_yticks(range(len(names)), names, size=7)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", size=6, color=colour)
    return Section("Confusion matrix", text, figure)


def accuracies(predictions: Predictions) -> Section:
    right, labels, subjects = predictions.right, predictions.labels, predictions.subjects
    groups = {
        "class": [(predictions.classes[c], right[labels == c]) for c in np.unique(labels)],
        "subject": [(name, right[subjects == name]) for name in distinct(subjects.tolist())],
    }
    groups = {
        title: sorted(bars, key=lambda bar: bar[1].mean())[:MOST_BARS]
        for title, bars in groups.items()
        if bars
    }
    rows = max(map(len, groups.values()))
    figure = Figure(figsize=(3.5 * len(groups), 0.8 + 0.17 * rows))
    for place, (title, bars) in enumerate(groups.items(), 1):
        axes = figure.add_subplot(1, len(groups), place, xlabel="accuracy (%)", ylabel=title)
        drawn = axes.barh(range(len(bars)), [100 * hits.mean() for _, hits in bars], color=BLUE)
        counts = [f"{hits.sum()} of {len(hits)}" for _, hits in bars]
        axes.bar_label(drawn, counts, padding=3, size=7)
        axes.set_yticks(range(len(bars)), [short(name) for name, _ in bars], size=7)
        axes.set(xlim=(0, 130), xticks=range(0, 101, 25), ylim=(rows - 0.4, -0.6))
    return Section(
        f"Accuracy by {' and '.join(groups)}", f"Up to {MOST_BARS}, the worst first.", figure
    )


def class_scores(predictions: Predictions) -> Section:
    counts, names = torch.from_numpy(counts_of(predictions)), ("precision", "recall", "f1")
    means = {name: macro_means(counts)[f"macro_{name}"] for name in names}
    rows = sorted(by_class(counts, predictions.classes).items(), key=lambda row: row[1]["f1"])
    table = [["class", "precision", "recall", "F1", "recordings"]]
    for name, own in [("mean", means | {"recordings": len(predictions.labels)}), *rows]:
        table.append([name, *(f"{own[score]:.1%}" for score in names), str(own["recordings"])])
    return Section("Precision, recall and F1", "The worst class comes first.", table=table)


def mistakes(predictions: Predictions) -> Section:
    names, probabilities = predictions.classes, predictions.probabilities
    wrong = np.flatnonzero(~predictions.right)
    if not len(wrong):
        return Section("Worst mistakes", "There are none.")
    true, predicted = predictions.labels, predictions.predicted
    margins = probabilities[wrong, true[wrong]] - probabilities[wrong, predicted[wrong]]
    table = [["recording", "true", "its probability", "predicted", "its probability"]]
    for row in wrong[margins.argsort(kind="stable")][:MISTAKES]:
        sides = [(names[c], f"{probabilities[row, c]:.1%}") for c in (true[row], predicted[row])]
        table.append([PurePath(predictions.paths[row]).name, *sides[0], *sides[1]])
    text = f"{len(table) - 1} of {len(wrong)}, by how far the true class fell behind."
    return Section("Worst mistakes", text, table=table)


def sections_of(folder: RunFolder, flags: Sequence[Override] = ()) -> list[Section]:
    sections = [*run_sections(folder)]
    has_features = folder.checkpoint.exists() and not folder.actions.exists()
    return [*sections, *model_sections(folder, flags)] if has_features else sections
