"""A finished table: its cells and the words that go with them, as `.table.json` stores them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from datamodules.errors import InputError
from datamodules.files import write_whole
from lightning_app.migrate import require_format

TABLE_SUFFIX = ".table.json"
FORMAT = 2  # version 1 lacked the fields that have defaults now, and opens as it is
NOT_RUN = "not run"

Plot = Literal["rows", "lines", "scatter"]


def is_percentage(measure: str) -> bool:
    """Whether a table gives this measure in percent."""
    return measure.endswith("accuracy") or measure.startswith(("macro_", "f1_", "map"))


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
        note: `not run`, or how the runs depart from the recipe.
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
    """

    title: str
    heading: str
    columns: dict[str, str]
    cells: list[Cell]
    legend: str
    seeds: int = 0
    latex_names: dict[str, str] = field(default_factory=dict)
    plot: Plot = "rows"

    def write(self, path: Path) -> None:
        write_whole(path, json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode())

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the table in a `.table.json` file."""
        try:
            content = json.loads(path.read_bytes())
            require_format(path, content.pop("format"), FORMAT)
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
