"""A finished table, and its forms: `.table.json`, CSV, Markdown and LaTeX.

A method's name stays plain text in all of them.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from datamodules.errors import InputError
from datamodules.files import write_whole
from lightning_app.migrate import TABLE_FORMAT, migrate_table

TABLE_SUFFIX = ".table.json"
NOT_RUN = "not run"
NOT_FITTED = "did not fit"

Plot = Literal["rows", "lines", "scatter"]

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


def is_percentage(measure: str) -> bool:
    """Whether a table gives this measure in percent."""
    return measure.endswith(("accuracy", "_share", "calibration_error")) or measure.startswith(
        ("macro_", "f1_", "map")
    )


@dataclass
class Cell:
    """One method in one column, which is also one row of the CSV file. Accuracies are in percent.

    Attributes:
        final: The mean over the seeds of the last checkpoint's figure, or a cost.
        final_spread: The standard deviation over the seeds, as is `as_published_spread`.
        as_published: The best of the test scorings during a run, or a published figure.
        recordings: The number of recordings that `final` was scored on.
        scorings: The number of test scorings that `as_published` is the best of.
        seeds: The number of seeds that have finished.
        note: `not run`, or how the runs depart from the recipe, or that they did not fit.
        classes: The precision, recall and F1 of each class.
    """

    method: str
    source: Literal["measured", "published"]
    column: str
    final: float | None = None
    final_spread: float | None = None
    as_published: float | None = None
    as_published_spread: float | None = None
    recordings: int | None = None
    as_published_recordings: int | None = None
    scorings: int | None = None
    seeds: int | None = None
    note: str = ""
    macro_precision: float | None = None
    macro_recall: float | None = None
    macro_f1: float | None = None
    classes: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass
class ResultsTable:
    """Our figures and the published ones.

    Attributes:
        heading: What the columns are, such as `frames`.
        columns: The measure that each column shows, by the column's name.
        seeds: The number of seeds in a complete cell. A table of costs has none.
        latex_names: The LaTeX that stands for a method's name, where the table gives any.
        plot: How the table is drawn.
        unfitted: The methods that did not fit their training clips, and so are not ranked.
    """

    title: str
    heading: str
    columns: dict[str, str]
    cells: list[Cell]
    legend: str
    seeds: int = 0
    latex_names: dict[str, str] = field(default_factory=dict)
    plot: Plot = "rows"
    unfitted: list[str] = field(default_factory=list)

    def write(self, path: Path) -> None:
        write_whole(path, json.dumps({"format": TABLE_FORMAT, **asdict(self)}, indent=1).encode())

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the table in a `.table.json` file."""
        try:
            content = migrate_table(json.loads(path.read_bytes()), path)
            content["cells"] = [Cell(**cell) for cell in content["cells"]]
            return cls(**content)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged. `reproduce --collect` writes it again") from error

    def grid(self) -> list[list[str]]:
        """Return the table as text: a header, and a line for each method and kind of figure."""
        lines: dict[tuple[str, str], dict[str, str]] = {}
        for cell in self.cells:
            for kind, figure in self._figures(cell).items():
                lines.setdefault((cell.method, kind), {})[cell.column] = figure

        grid = [["method", "figure", *self.columns]]
        for (method, kind), figures in lines.items():
            grid.append([method, kind, *(figures.get(column, "") for column in self.columns)])
        return grid

    def digits(self, column: str) -> int:
        """Return the decimals of our figures in a column: up to four, so each has two digits."""
        measure = self.columns[column]
        if is_percentage(measure) or measure in ("effective_rank", "seconds"):
            return 1

        sizes = [abs(cell.final) for cell in self.cells if cell.column == column and cell.final]
        smallest = min(sizes, default=1)
        if smallest < 0.01:
            return 4
        return 3 if smallest < 0.1 else 2

    def _figures(self, cell: Cell) -> dict[str, str]:
        """Return the text of each figure in a cell, by the kind of figure."""
        if cell.source == "published":
            return {"published": f"{cell.as_published:.{self._published_digits(cell.column)}f}"}

        kind = "final" if self.seeds else "measured"
        if cell.method in self.unfitted:
            kind = NOT_FITTED
        figures = {kind: self._text(cell, cell.final, cell.final_spread, cell.recordings)}
        if cell.as_published is not None:
            figures["as published"] = self._text(
                cell, cell.as_published, cell.as_published_spread, cell.as_published_recordings
            )
        return figures

    def _published_digits(self, column: str) -> int:
        """Return the decimals that show every published figure in a column, and at least two."""
        cells = [cell for cell in self.cells if (cell.source, cell.column) == ("published", column)]
        decimals = [str(cell.as_published).partition(".")[2] for cell in cells]
        return max(2, *map(len, decimals))

    def _text(
        self, cell: Cell, mean: float | None, spread: float | None, recordings: int | None
    ) -> str:
        """Return one of our figures as text, such as `65.0 ± 21.2 (297), 2 of 3 seeds`."""
        if mean is None:
            return NOT_RUN

        digits = self.digits(cell.column)
        text = f"{mean:.{digits}f}"
        if spread is not None:
            text += f" ± {spread:.{digits}f}"
        if recordings:
            text += f" ({recordings})"
        if (cell.seeds or 0) < self.seeds:
            text += f", {cell.seeds} of {self.seeds} seeds"
        return text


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
        if len(set(cells)) > 1 or is_only_figure or NOT_FITTED in cells:
            kept.append(index)
        elif rows:
            notes.append(f"Every row has {header[index]}: {rows[0][index]}.")

    alignment = "".join("l" if index < NAME_COLUMNS else "r" for index in kept)
    kept_rows = zip(*(columns[index] for index in kept), strict=True)
    return tabular([header[index] for index in kept], list(kept_rows), alignment, notes)


def tabular(
    header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str, notes: Sequence[str]
) -> str:
    """Return a booktabs `tabular` below some comments. Only the `rows` are LaTeX already."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [f"% {_one_line(note)}" for note in notes]
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    lines += [line([latex_text(name) for name in header]), r"\midrule", *map(line, rows)]
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _latex_columns(table: ResultsTable, rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Return the rows of a table's grid as columns of LaTeX, with the best of each kind in bold."""
    methods, kinds = [row[0] for row in rows], [row[1] for row in rows]
    columns = [
        [table.latex_names.get(method) or latex_text(method) for method in methods],
        [latex_text(kind) for kind in kinds],
    ]
    for index, measure in enumerate(table.columns.values(), NAME_COLUMNS):
        figures = [row[index] for row in rows]
        is_best = _leaders(measure, [_number_in(figure) for figure in figures], kinds)
        columns.append(list(map(latex_figure, figures, is_best)))
    return columns


def _leaders(measure: str, values: Sequence[float | None], kinds: Sequence[str]) -> list[bool]:
    """Return whether each of a column's `values` is the best of its kind, if it has a rival.

    A published accuracy is of one kind with ours as published, and not with our final one.
    Published costs and distances rest on other machines and methods.
    """
    best_of = max if is_percentage(measure) or measure == "effective_rank" else min
    if measure in ("no_label_share", "calibration_error"):
        best_of = min
    groups = ["published" if kind == "as published" else kind for kind in kinds]

    rivals: dict[str, set[float]] = {group: set() for group in groups}
    for group, value in zip(groups, values, strict=True):
        if value is not None and group != NOT_FITTED:
            rivals[group].add(value)

    return [
        len(rivals[group]) > 1 and value == best_of(rivals[group])
        for group, value in zip(groups, values, strict=True)
    ]


def _number_in(figure: str) -> float | None:
    number = re.match(r"-?[\d.]+", figure)
    return float(number[0]) if number else None


def latex_figure(figure: str, is_bold: bool) -> str:
    """Return a figure in LaTeX, with a true minus sign and without its count of recordings."""
    text = latex_text(re.sub(r" \(\d+\)", "", figure))
    text = re.sub(r"^-", "$-$", text)
    return rf"{{\bfseries\boldmath {text}}}" if is_bold else text


def latex_text(words: str) -> str:
    return _one_line(words).translate(LATEX_ESCAPES)


def _markdown_text(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", _one_line(words))


def _one_line(words: str) -> str:
    return " ".join(words.split())
