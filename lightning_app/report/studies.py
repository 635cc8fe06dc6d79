"""The report's sections on many runs: repeats, a comparison, a sweep, and a table with its plot."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from textwrap import fill, wrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from datamodules.errors import InputError
from lightning_app.report.figures import BLUE, COLUMN, ORANGE, PAGE, Section, shorten, styled
from lightning_app.report.results import score_sections
from lightning_app.run.folder import Predictions
from lightning_app.scores import SAME_PEOPLE
from lightning_app.study.ranking import VERDICTS_IN_WORDS, in_words
from lightning_app.study.results_table import NOT_FITTED, NOT_RUN, Cell, ResultsTable, is_percentage
from lightning_app.study.summary import (
    Difference,
    Repeats,
    describe_repeats,
    difference,
    pool,
    recording_keys,
    score_rows,
    summarise,
)

MAX_AXIS_VALUES = 12  # along an axis of a heat map. More numbers are grouped into ranges
AXIS_RANGES = 6

Trial = Mapping[str, str]
"""A row of a sweep's `ranking.csv`."""

MARKER_STYLES: dict[str, dict[str, Any]] = {
    "measured": {"color": BLUE, "marker": "o", "zorder": 3},
    "measured, as published": {"color": ORANGE, "marker": "o", "markerfacecolor": "none"},
    "published": {"color": "#888888", "marker": "s"},
}
ERROR_BARS: dict[str, Any] = {"linestyle": "none", "elinewidth": 0.8, "capsize": 2}
TIGHT_LEGEND: dict[str, Any] = {"columnspacing": 0.8, "handlelength": 1, "handletextpad": 0.3}


def repeats_sections(repeats: Repeats) -> list[Section]:
    """Return the scores of each seed and subject, and figures of all the runs' predictions."""
    summary = repeats.summary()
    text = f"{describe_repeats(summary)}. The figures count a recording once for each seed."
    result = Section("Result", text, table=[["", "accuracy", "recordings"], *score_rows(summary)])

    folders = [repeats.folder / run for runs in repeats.runs.values() for run in runs]
    return [result, *score_sections(pool(folders))]


def comparison_section(folders: Sequence[Path]) -> Section:
    """Return a table that compares runs, chains or repeats with the first of them.

    Raises:
        InputError: If they have not all scored the same recordings.
    """
    repeats = [Repeats.read(folder) for folder in folders]
    experiments = [each.predictions() for each in repeats]
    baseline = experiments[0]
    recordings = sorted(recording_keys(baseline[0]))

    table = [["run", "seeds", "accuracy", "against the first", "verdict"]]
    for folder, seeds in zip(folders, experiments, strict=True):
        if any(sorted(recording_keys(seed)) != recordings for seed in seeds):
            raise InputError(
                f"{folder} has scored other recordings than {folders[0]}. "
                "Runs can be compared only on the same split"
            )
        compared = ["", ""] if seeds is baseline else _difference_cells(difference(baseline, seeds))
        table.append([str(folder), str(len(seeds)), _accuracy_cell(seeds), *compared])

    text = (
        f"Accuracy in percent on {len(recordings)} recordings, with its standard deviation "
        "over seeds. A difference has its 95% confidence interval."
    )
    if any(len(seeds) == 1 for seeds in experiments):
        text += " With one seed, that leaves out how much a run varies with its seed."
    if any(each.may_share_people() for each in repeats):
        text += f" {SAME_PEOPLE}."
    return Section("Comparison", text, table=table)


def _accuracy_cell(seeds: Sequence[Predictions]) -> str:
    accuracy = summarise([100 * float(seed.right.mean()) for seed in seeds])
    if accuracy.spread is None:
        return f"{accuracy.mean:.1f}"
    return f"{accuracy.mean:.1f} ± {accuracy.spread:.1f}"


def _difference_cells(gain: Difference) -> list[str]:
    """Return a difference in accuracy with its margin, and the verdict on it."""
    interval = f"{100 * gain.value:+.1f} ± {100 * gain.margin:.1f}"
    if gain.is_noise:
        return [interval, "within the noise"]
    return [interval, "better" if gain.value > 0 else "worse"]


def sweep_sections(ranking: Sequence[Trial]) -> list[Section]:
    """Return a heat map over the first two parameters that a sweep varies, and its ranking."""
    # The columns are a trial's name, its parameters, the metric, and then facts about the score.
    columns = list(ranking[0])
    metric_index = [column.startswith("val/") for column in columns].index(True)
    metric, parameters = columns[metric_index], columns[1:metric_index]
    varied = [name for name in parameters if len({trial[name] for trial in ranking}) > 1]
    finished = [trial for trial in ranking if trial[metric]]

    sections = []
    if finished and varied:
        text = f"The {in_words(metric)}, on {finished[0]['recordings']} recordings."
        if len(varied) > 2:
            text += f" A cell is the mean over {', '.join(map(in_words, varied[2:]))}."
        sections.append(Section("Heat map", text, draw_heat_map(finished, varied[:2], metric)))

    rows = [_ranking_row(trial, metric) for trial in ranking]
    text = VERDICTS_IN_WORDS if "verdict" in columns else ""
    sections.append(Section("Ranking", text, table=[columns, *rows]))
    return sections


def _ranking_row(trial: Trial, metric: str) -> list[str]:
    """Return a trial's cells, with its score and spread rounded."""
    cells = dict(trial)
    cells[metric] = f"{float(trial[metric]):.4f}" if trial[metric] else NOT_RUN
    if trial.get("spread"):
        cells["spread"] = f"{float(trial['spread']):.4f}"
    return list(cells.values())


class HeatMapAxis(NamedTuple):
    """The `labels` along an axis, and for each trial the index of its label."""

    labels: list[str]
    indices: np.ndarray


@styled()
def draw_heat_map(trials: Sequence[Trial], parameters: Sequence[str], metric: str) -> Figure:
    """Draw the mean `metric`, with the first of `parameters` across and any second one upwards."""
    x = _heat_map_axis([trial[parameters[0]] for trial in trials])
    y, y_name = HeatMapAxis([""], np.zeros(len(trials), int)), ""
    if len(parameters) > 1:
        y_name = parameters[1]
        y = _heat_map_axis([trial[y_name] for trial in trials])

    totals = np.zeros((len(y.labels), len(x.labels)))
    counts = np.zeros_like(totals)
    np.add.at(totals, (y.indices, x.indices), [float(trial[metric]) for trial in trials])
    np.add.at(counts, (y.indices, x.indices), 1)
    means = totals / np.where(counts, counts, np.nan)

    figure = Figure(figsize=(COLUMN if len(x.labels) < 5 else PAGE, 1 + 0.4 * len(y.labels)))
    axes = figure.add_subplot(xlabel=in_words(parameters[0]), ylabel=fill(in_words(y_name), 24))
    image = axes.imshow(means, cmap="viridis", origin="lower", aspect="auto", interpolation="none")
    figure.colorbar(image, label=fill(in_words(metric), 24))
    axes.set_xticks(range(len(x.labels)), x.labels)
    axes.set_yticks(range(len(y.labels)), y.labels)

    for row, column in np.argwhere(counts):
        mean = means[row, column]
        is_bright = sum(image.to_rgba(mean)[:3]) > 1.35
        colour = "black" if is_bright else "white"
        axes.text(column, row, f"{mean:.3f}", ha="center", va="center", color=colour)
    return figure


def _heat_map_axis(values: Sequence[str]) -> HeatMapAxis:
    """Return an axis for one parameter's values, on which numbers stand in order of size."""
    try:
        numbers, indices = np.unique(np.array(values, float), return_inverse=True)
    except ValueError:
        words, indices = np.unique(values, return_inverse=True)
        return HeatMapAxis(words.tolist(), indices)
    if len(numbers) <= MAX_AXIS_VALUES:
        return HeatMapAxis([f"{number:.3g}" for number in numbers], indices)

    range_of_number = np.arange(len(numbers)) * AXIS_RANGES // len(numbers)
    ranges = [numbers[range_of_number == index] for index in range(AXIS_RANGES)]
    labels = [f"{inside.min():.3g} to\n{inside.max():.3g}" for inside in ranges]
    return HeatMapAxis(labels, range_of_number[indices])


def table_section(table: ResultsTable) -> Section:
    """Return a table of measured figures beside the published ones, with its plot."""
    return Section(table.title, table.legend, draw_table(table), table.grid())


class Point(NamedTuple):
    """One of a cell's figures. Its `kind` is a key of `MARKER_STYLES`."""

    kind: str
    value: float
    spread: float | None


@styled()
def draw_table(table: ResultsTable) -> Figure:
    """Draw a table as the kind of plot that it asks for."""
    if table.plot == "scatter" and len(table.columns) > 1:
        return _scatter_plot(table)
    if table.plot == "lines":
        return _line_plot(table)
    return _dot_plot(table)


def _dot_plot(table: ResultsTable) -> Figure:
    """Draw a panel for each column, and in it a row of points for each method."""
    methods = _methods(table)
    width, letters = (PAGE, 48) if len(table.columns) > 1 else (COLUMN, 26)
    wrapped_names = [wrap(shorten(method, 48), letters) or [""] for method in methods]
    row_height = 0.1 + 0.1 * max(len(lines) for lines in wrapped_names)
    figure = Figure(figsize=(width, 1.1 + row_height * len(methods)))
    panels = figure.subplots(1, len(table.columns), sharey=True, squeeze=False)[0]

    legend = {}
    for axes, column in zip(panels, table.columns, strict=True):
        for cell in table.cells:
            if cell.column != column:
                continue
            row = methods.index(cell.method)
            for kind, value, spread in _points(cell):
                style = MARKER_STYLES[kind] | ERROR_BARS
                legend[kind] = axes.errorbar(value, row, xerr=spread, markersize=4, **style)

        if table.heading == "column":  # each column is a measure of its own
            axes.set_xlabel(fill(_column_label(table, column), 16))
        else:
            axes.set(title=f"{table.heading}: {column}", xlabel=_measure_label(table, column))
        axes.grid(axis="y", color="#eeeeee")

    panels[0].set_yticks(range(len(methods)), ["\n".join(lines) for lines in wrapped_names])
    panels[0].set_ylim(len(methods) - 0.5, -0.5)
    if legend:
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, **TIGHT_LEGEND)
    return figure


def _line_plot(table: ResultsTable) -> Figure:
    """Draw a line across the columns for each method."""
    columns = list(table.columns)
    figure = Figure(figsize=(COLUMN, 2.5))
    axes = figure.add_subplot(
        xlabel=table.heading.replace("_", " "), ylabel=_measure_label(table, columns[0])
    )

    for method in _methods(table):
        cells = [cell for cell in table.cells if cell.method == method and _points(cell)]
        if not cells:
            continue
        points = [_points(cell)[0] for cell in cells]
        axes.errorbar(
            [columns.index(cell.column) for cell in cells],
            [point.value for point in points],
            [point.spread or 0 for point in points],
            marker="o",
            markersize=4,
            capsize=2,
            label=shorten(method),
        )

    axes.set_xticks(range(len(columns)), columns)
    if axes.containers:
        axes.legend()
    return figure


def _scatter_plot(table: ResultsTable) -> Figure:
    """Draw each measured method as a point: the first column upwards, and the last across."""
    columns = list(table.columns)
    y_column, x_column = columns[0], columns[-1]
    figure = Figure(figsize=(COLUMN, 3.4))
    axes = figure.add_subplot(
        xlabel=_column_label(table, x_column), ylabel=_column_label(table, y_column)
    )

    measured = {
        (cell.method, cell.column): _points(cell)[0]
        for cell in table.cells
        if cell.final is not None
    }
    markers = cycle("osD^v<>PX*")
    for method in _methods(table):
        x, y = measured.get((method, x_column)), measured.get((method, y_column))
        if x and y:
            is_fitted = method not in table.unfitted
            axes.errorbar(
                [x.value],
                [y.value],
                y.spread,
                marker=next(markers),
                markersize=5,
                fillstyle="full" if is_fitted else "none",
                linestyle="none",
                label=shorten(method) if is_fitted else f"{shorten(method)}\n({NOT_FITTED})",
            )

    if axes.containers:
        figure.legend(loc="outside lower center", ncols=2, fontsize=7)
    return figure


def _methods(table: ResultsTable) -> list[str]:
    """Return the table's methods in order, each once."""
    return list(dict.fromkeys(cell.method for cell in table.cells))


def _points(cell: Cell) -> list[Point]:
    """Return the figures that a cell has, the final one first."""
    points = []
    if cell.final is not None:
        points.append(Point("measured", cell.final, cell.final_spread))
    if cell.as_published is not None:
        kind = "published" if cell.source == "published" else "measured, as published"
        points.append(Point(kind, cell.as_published, cell.as_published_spread))
    return points


def _measure_label(table: ResultsTable, column: str) -> str:
    """Return an axis label that names what a column measures."""
    measure = table.columns[column]
    return _with_unit(measure.replace("_", " "), measure)


def _column_label(table: ResultsTable, column: str) -> str:
    """Return an axis label that gives a column's own name."""
    return _with_unit(shorten(column, 48), table.columns[column])


def _with_unit(label: str, measure: str) -> str:
    return f"{label} (%)" if is_percentage(measure) else label
