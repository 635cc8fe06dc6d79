"""A table as CSV, Markdown and LaTeX. A method's name stays plain text in all three."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from lightning_app.study.results_table import ResultsTable, is_percentage

NAME_COLUMNS = 2  # the method and the kind of figure, which come before the figures
LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "[": "{[}",  # at the start of a row, these two would belong to the \\ before it
        "*": "{*}",
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    }
)


def cell_records(table: ResultsTable) -> list[dict[str, Any]]:
    """Return a CSV record for each cell. Its column stands under the table's `heading`."""
    return [
        {
            table.heading if key == "column" else key: value
            for key, value in asdict(cell).items()
            if key != "classes"
        }
        for cell in table.cells
    ]


def class_records(table: ResultsTable) -> list[dict[str, Any]]:
    """Return a CSV record for each class in each cell."""
    return [
        {"method": cell.method, table.heading: cell.column, "class": name, **scores}
        for cell in table.cells
        for name, scores in cell.classes.items()
    ]


def markdown(table: ResultsTable) -> str:
    """Return the table in Markdown, between its title and its legend."""
    header, *rows = [[_markdown_text(cell) for cell in row] for row in table.grid()]
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]

    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in (header, rule, *rows)]
    title, legend = _markdown_text(table.title), _markdown_text(table.legend)
    return "\n".join([title, "", *lines, "", legend, ""])


def latex(table: ResultsTable) -> str:
    """Return the table as a booktabs `tabular`. What is left to the caption stands in comments."""
    header, *rows = table.grid()
    columns = _latex_columns(table, rows)

    notes, kept = [table.title, table.legend], [0]
    for index, cells in enumerate(columns[1:], 1):
        is_only_figure = len(rows) == 1 and index >= NAME_COLUMNS
        if len(set(cells)) > 1 or is_only_figure:
            kept.append(index)
        elif rows:
            notes.append(f"Every row has {header[index]}: {rows[0][index]}.")

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells[index] for index in kept) + r" \\"

    alignment = "".join("l" if index < NAME_COLUMNS else "r" for index in kept)
    lines = [f"% {_one_line(note)}" for note in notes]
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    lines += [line([_latex_text(name) for name in header]), r"\midrule"]
    lines += [line(cells) for cells in zip(*columns, strict=True)]
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _latex_columns(table: ResultsTable, rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Return the rows of a table's grid as columns of LaTeX, with each one's best figure bold."""
    methods, kinds = [row[0] for row in rows], [row[1] for row in rows]
    columns = [
        [table.latex_names.get(method) or _latex_text(method) for method in methods],
        [_latex_text(kind) for kind in kinds],
    ]
    for index, measure in enumerate(table.columns.values(), NAME_COLUMNS):
        figures = [row[index] for row in rows]
        is_best = _leaders(measure, [_number_in(figure) for figure in figures], kinds)
        columns.append(list(map(_latex_figure, figures, is_best)))
    return columns


def _leaders(measure: str, values: Sequence[float | None], kinds: Sequence[str]) -> list[bool]:
    """Return whether each of a column's `values` is the best, where there is anything to beat.

    Published costs and distances rest on other machines and methods, so they compete only with
    each other.
    """
    best_of = max if is_percentage(measure) or measure == "effective_rank" else min
    is_apart = [kind == "published" and not is_percentage(measure) for kind in kinds]

    rivals: dict[bool, set[float]] = {False: set(), True: set()}
    for group, value in zip(is_apart, values, strict=True):
        if value is not None:
            rivals[group].add(value)

    return [
        len(rivals[group]) > 1 and value == best_of(rivals[group])
        for group, value in zip(is_apart, values, strict=True)
    ]


def _number_in(figure: str) -> float | None:
    number = re.match(r"-?[\d.]+", figure)
    return float(number[0]) if number else None


def _latex_figure(figure: str, is_bold: bool) -> str:
    """Return a figure in LaTeX, with a true minus sign and without its count of recordings."""
    text = _latex_text(re.sub(r" \(\d+\)", "", figure))
    text = re.sub(r"^-", "$-$", text)
    return rf"{{\bfseries\boldmath {text}}}" if is_bold else text


def _latex_text(words: str) -> str:
    return _one_line(words).translate(LATEX_ESCAPES)


def _markdown_text(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", _one_line(words))


def _one_line(words: str) -> str:
    return " ".join(words.split())
