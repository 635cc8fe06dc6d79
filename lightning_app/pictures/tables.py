"""The plot of a finished table."""

from collections.abc import Iterator
from itertools import cycle
from textwrap import wrap
from typing import Any

from matplotlib.figure import Figure

from lightning_app.experiments.results_table import Cell, ResultsTable, is_percentage
from lightning_app.pictures.style import COLUMN, PAGE, short

MARKS: dict[str, dict[str, Any]] = {
    "measured": {"color": "#0072b2", "marker": "o", "zorder": 3},
    "measured, as published": {"color": "#e69f00", "marker": "o", "markerfacecolor": "none"},
    "published": {"color": "#888888", "marker": "s"},
}
BARS = {"linestyle": "none", "elinewidth": 0.8, "capsize": 2}
TIGHT: dict[str, Any] = {"columnspacing": 0.8, "handlelength": 1, "handletextpad": 0.3}


def draw_table(table: ResultsTable) -> Figure:
    if table.plot == "scatter" and len(table.columns) > 1:
        return _scatter(table)
    return _lines(table) if table.plot == "lines" else _rows(table)


def _rows(table: ResultsTable) -> Figure:
    """A panel for each column, and in it a line for each method."""
    methods = [*dict.fromkeys(cell.method for cell in table.cells)]
    width, letters = (PAGE, 48) if len(table.columns) > 1 else (COLUMN, 26)
    names = [wrap(short(name, 48), letters) or [""] for name in methods]
    figure = Figure(figsize=(width, 1.1 + (0.1 + 0.1 * max(map(len, names))) * len(methods)))
    [panels] = figure.subplots(1, len(table.columns), sharey=True, squeeze=False)
    handles = {}
    for axes, column in zip(panels, table.columns, strict=True):
        for cell in (cell for cell in table.cells if cell.column == column):
            for kind, value, spread in _points(cell):
                line, style = methods.index(cell.method), MARKS[kind] | BARS
                handles[kind] = axes.errorbar(value, line, xerr=spread, markersize=4, **style)
        if table.heading == "column":
            axes.set_xlabel("\n".join(wrap(_label(table, column), 16)))
        else:
            axes.set(title=f"{table.heading}: {column}", xlabel=_measure(table, column))
        axes.grid(axis="y", color="#eeeeee")
    panels[0].set_yticks(range(len(methods)), [*map("\n".join, names)])
    panels[0].set_ylim(len(methods) - 0.5, -0.5)
    if handles:
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=3, **TIGHT)
    return figure


def _lines(table: ResultsTable) -> Figure:
    figure, columns = Figure(figsize=(COLUMN, 2.5)), [*table.columns]
    axes = figure.add_subplot(
        xlabel=table.heading.replace("_", " "), ylabel=_measure(table, columns[0])
    )
    for method in dict.fromkeys(cell.method for cell in table.cells):
        cells = [cell for cell in table.cells if cell.method == method]
        points = [
            (columns.index(c.column), v, s or 0) for c in cells for _, v, s in [*_points(c)][:1]
        ]
        if points:
            x, y, spreads = zip(*points, strict=True)
            axes.errorbar(x, y, spreads, marker="o", markersize=4, capsize=2, label=short(method))
    axes.set_xticks(range(len(columns)), columns)
    if axes.containers:
        axes.legend()
    return figure


def _scatter(table: ResultsTable) -> Figure:
    """The first column against the last."""
    first, *_, last = table.columns
    figure, markers = Figure(figsize=(COLUMN, 3.4)), cycle("osD^v<>PX*")
    axes = figure.add_subplot(xlabel=_label(table, last), ylabel=_label(table, first))
    cells = {(c.method, c.column): c for c in table.cells if c.final is not None}
    for (method, column), up in cells.items():
        if column == first and (across := cells.get((method, last))):
            style = {"marker": next(markers), "linestyle": "none", "label": short(method)}
            axes.errorbar([across.final], [up.final], up.final_spread, markersize=5, **style)  # type: ignore[arg-type]
    if axes.containers:
        figure.legend(loc="outside lower center", ncols=2, fontsize=7)
    return figure


def _points(cell: Cell) -> Iterator[tuple[str, float, float | None]]:
    if cell.final is not None:
        yield "measured", cell.final, cell.final_spread
    if cell.as_published is not None:
        kind = "published" if cell.source == "published" else "measured, as published"
        yield kind, cell.as_published, cell.as_published_spread


def _measure(table: ResultsTable, column: str) -> str:
    return table.columns[column].replace("_", " ") + " (%)" * is_percentage(table.columns[column])


def _label(table: ResultsTable, column: str) -> str:
    return short(column, 48) + " (%)" * is_percentage(table.columns[column])
