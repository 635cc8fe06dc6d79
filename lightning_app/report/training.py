"""The report's sections on how a run went: its result, and its curves."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lightning_app.report.page import Section
from lightning_app.report.style import BLUE, GREEN, PAGE, VERMILION, styled
from lightning_app.run.result import describe_result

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
