"""The report's sections on many runs: repeats, a comparison, a sweep and a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from datamodules.errors import InputError
from lightning_app.report.classification import score_sections
from lightning_app.report.page import Section
from lightning_app.report.style import COLUMN, PAGE, styled
from lightning_app.report.table_plots import draw_table
from lightning_app.run.folder import Predictions
from lightning_app.study.comparison import Difference, difference, recording_keys
from lightning_app.study.repeats import Repeats, describe_repeats, score_rows
from lightning_app.study.results_table import NOT_RUN, ResultsTable
from lightning_app.study.summary import pool, summarise

MAX_AXIS_VALUES = 12  # along an axis of a heat map. More numbers are grouped into ranges
AXIS_RANGES = 6

Trial = Mapping[str, str]
"""A row of a sweep's `ranking.csv`."""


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
    experiments = [Repeats.read(folder).predictions() for folder in folders]
    baseline = experiments[0]
    recordings = sorted(recording_keys(baseline[0]))

    table = [["run", "seeds", "accuracy", "against the first", "verdict"]]
    for folder, seeds in zip(folders, experiments, strict=True):
        if any(sorted(recording_keys(seed)) != recordings for seed in seeds):
            raise InputError(f"{folder} has scored other recordings than {folders[0]}")
        compared = ["", ""] if seeds is baseline else _difference_cells(difference(baseline, seeds))
        table.append([str(folder), str(len(seeds)), _accuracy_cell(seeds), *compared])

    text = (
        f"Accuracy in percent on {len(recordings)} recordings, with its standard deviation "
        "over seeds. A difference has its 95% confidence interval."
    )
    if any(len(seeds) == 1 for seeds in experiments):
        text += " With one seed, that leaves out how much a run varies with its seed."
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
        text = f"{metric}, on {finished[0]['recordings']} recordings of validation subjects."
        if len(varied) > 2:
            text += f" A cell is the mean over {', '.join(varied[2:])}."
        sections.append(Section("Heat map", text, draw_heat_map(finished, varied[:2], metric)))

    rows = [_ranking_row(trial, metric) for trial in ranking]
    sections.append(Section("Ranking", table=[columns, *rows]))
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
    axes = figure.add_subplot(xlabel=parameters[0], ylabel=y_name)
    image = axes.imshow(means, cmap="viridis", origin="lower", aspect="auto", interpolation="none")
    figure.colorbar(image, label=metric)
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
