"""A finished table: its cells, and the words that go with them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from datamodules.atomic import write_whole
from datamodules.errors import InputError
from lightning_app.storage.migration import require_format

FORMAT = 2  # version 1 lacked the fields that have defaults now, and opens as it is
NOT_RUN = "not run"

Plot = Literal["rows", "lines", "scatter"]


def is_percentage(measure: str) -> bool:
    return measure.endswith("accuracy") or measure.startswith(("macro_", "f1_", "map"))


@dataclass
class Cell:
    """One method in one column, and a row of the CSV file. Accuracies are in percent.

    A published figure stands under `as_published`. A spread is a standard deviation over `seeds`.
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
    """`columns` gives each one's measure, and `seeds` is how many a whole cell has."""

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
    def read(cls, path: Path) -> "ResultsTable":
        try:
            content = json.loads(path.read_bytes())
            require_format(path, content.pop("format"), FORMAT)
            return cls(**content | {"cells": [Cell(**cell) for cell in content["cells"]]})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged. `reproduce --collect` writes it again") from error

    def grid(self) -> list[list[str]]:
        """The header, and a line for each method and kind of figure."""
        lines: dict[tuple[str, str], dict[str, str]] = {}
        for cell in self.cells:
            for kind, figure in self._figures(cell).items():
                lines.setdefault((cell.method, kind), {})[cell.column] = figure
        rows = [[*key, *(line.get(c, "") for c in self.columns)] for key, line in lines.items()]
        return [["method", "figure", *self.columns], *rows]

    def digits(self, column: str) -> int:
        """Decimals for our figures in a column: up to four, so that the smallest has two digits."""
        measure = self.columns[column]
        if is_percentage(measure) or measure in ("effective_rank", "seconds"):
            return 1
        sizes = [abs(cell.final) for cell in self.cells if cell.column == column and cell.final]
        return 2 + sum(min(sizes, default=1) < limit for limit in (0.1, 0.01))

    def _figures(self, cell: Cell) -> dict[str, str]:
        if cell.source == "published":
            alike = (c for c in self.cells if (c.source, c.column) == (cell.source, cell.column))
            digits = max(2, *(len(f"{c.as_published}".partition(".")[2]) for c in alike))
            return {"published": f"{cell.as_published:.{digits}f}"}
        digits = self.digits(cell.column)

        def figure(mean: float | None, spread: float | None, recordings: int | None) -> str:
            if mean is None:
                return NOT_RUN
            text = f"{mean:.{digits}f}" + ("" if spread is None else f" ± {spread:.{digits}f}")
            text += f" ({recordings})" if recordings else ""
            few = (cell.seeds or 0) < self.seeds
            return text + (f", {cell.seeds} of {self.seeds} seeds" if few else "")

        kind = "final" if self.seeds else "measured"
        figures = {kind: figure(cell.final, cell.final_spread, cell.recordings)}
        if cell.as_published is not None:
            best = cell.as_published, cell.as_published_spread, cell.as_published_recordings
            figures["as published"] = figure(*best)
        return figures
