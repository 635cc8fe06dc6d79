"""A table as CSV, Markdown and LaTeX. Names stay text in all three."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from lightning_app.experiments.results_table import ResultsTable, is_percentage

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
LATEX |= {"[": "{[}", "*": "{*}"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


def records(table: ResultsTable) -> list[dict[str, Any]]:
    """A row a cell, with the column under the table's own word for it."""
    return [
        {
            table.heading if key == "column" else key: value
            for key, value in asdict(cell).items()
            if key != "classes"
        }
        for cell in table.cells
    ]


def class_records(table: ResultsTable) -> list[dict[str, Any]]:
    """A row for each class in each cell."""
    return [
        {"method": cell.method, table.heading: cell.column, "class": name, **scores}
        for cell in table.cells
        for name, scores in cell.classes.items()
    ]


def markdown(table: ResultsTable) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(words.split()))

    header, *rows = ([*map(text, row)] for row in table.grid())
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in (header, rule, *rows)]
    return "\n".join([text(table.title), "", *lines, "", text(table.legend), ""])


def latex(table: ResultsTable) -> str:
    """A booktabs `tabular` for `\\input`. What it leaves to the caption stands in comments."""
    header, *rows = table.grid()
    figures = [[_figure_of(cell) for cell in row[2:]] for row in rows]
    body = [[table.latex_names.get(row[0]) or _escaped(row[0]), _escaped(row[1])] for row in rows]
    for measure, column in zip(table.columns.values(), zip(*figures, strict=True), strict=False):
        best = _best(measure, [value for value, _ in column], [row[1] for row in rows])
        for line, (_, text), bold in zip(body, column, best, strict=True):
            text = re.sub(r"^-", "$-$", _escaped(text))
            line.append(rf"{{\bfseries\boldmath {text}}}" if bold else text)
    notes, kept = [table.title, table.legend], [0]
    for place, cells in [*enumerate(zip(*body, strict=True))][1:]:
        if len({*cells}) > 1 or (len(body) == 1 and place > 1):
            kept.append(place)
        else:
            notes.append(f"Every row has {header[place]}: {rows[0][place]}.")
    lines = [
        " & ".join(line[at] for at in kept) + r" \\" for line in ([*map(_escaped, header)], *body)
    ]
    return "\n".join(
        [
            *(f"% {' '.join(note.split())}" for note in notes),
            rf"\begin{{tabular}}{{{''.join('l' if at < 2 else 'r' for at in kept)}}}",
            *(r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"),
            "\\end{tabular}\n",
        ]
    )


def _best(measure: str, values: Sequence[float | None], kinds: Sequence[str]) -> list[bool]:
    """Which of a column's `values` lead it.

    Published costs and distances rest on other machines and methods, and so have their own best.
    """
    choose = max if is_percentage(measure) or measure == "effective_rank" else min
    groups = [kind == "published" and not is_percentage(measure) for kind in kinds]
    figures = [*zip(groups, values, strict=True)]
    rivals = {group: {v for g, v in figures if g == group and v is not None} for group in groups}
    return [len(rivals[group]) > 1 and value == choose(rivals[group]) for group, value in figures]


def _figure_of(cell: str) -> tuple[float | None, str]:
    """A cell's number if it has one, and its text without the count of recordings."""
    number = re.match(r"-?[\d.]+", cell)
    return float(number[0]) if number else None, re.sub(r" \(\d+\)", "", cell)


def _escaped(words: str) -> str:
    return " ".join(words.split()).translate(str.maketrans(LATEX))


def aligned(grid: Sequence[Sequence[str]]) -> str:
    """For a terminal."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in grid)
