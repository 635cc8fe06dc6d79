"""The plot of a finished table of results."""

from itertools import cycle
from textwrap import fill, wrap
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from lightning_app.report.style import BLUE, COLUMN, ORANGE, PAGE, shorten, styled
from lightning_app.study.results_table import Cell, ResultsTable, is_percentage

MARKER_STYLES: dict[str, dict[str, Any]] = {
    "measured": {"color": BLUE, "marker": "o", "zorder": 3},
    "measured, as published": {"color": ORANGE, "marker": "o", "markerfacecolor": "none"},
    "published": {"color": "#888888", "marker": "s"},
}
ERROR_BARS: dict[str, Any] = {"linestyle": "none", "elinewidth": 0.8, "capsize": 2}
TIGHT_LEGEND: dict[str, Any] = {"columnspacing": 0.8, "handlelength": 1, "handletextpad": 0.3}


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
            axes.errorbar(
                [x.value],
                [y.value],
                y.spread,
                marker=next(markers),
                markersize=5,
                linestyle="none",
                label=shorten(method),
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
