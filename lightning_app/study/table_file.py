"""A table's file: what to run or to count, and which figures were published."""

import shlex
from collections.abc import Collection, Sequence, Sized
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from datamodules.errors import InputError
from datamodules.validation import SettingError, validated
from lightning_app.bundled import TABLES
from lightning_app.config.sources import read_yaml
from lightning_app.study.results_table import Cell, Plot, ResultsTable
from lightning_app.study.runs import Arguments

Rows = dict[str, list[str | None]]  # for each method, the run that fills each column

COMBINED_MEASURES = ("accuracy", "mean_class_accuracy", "macro_")


class Entry(NamedTuple):
    """What a row has in one column: the name of a run, or a published figure."""

    column: str
    measure: str
    value: Any


@dataclass(frozen=True)
class Recipe:
    """One way to run a table.

    Args:
        seeds: The seeds that each run is repeated with.
        arguments: The arguments of `fit` that begin every run.
        runs: Further arguments for some of the runs, by their names.
        skipped: The runs that are too costly under this recipe.
        remark: What the table's legend says about this recipe.
        rows: The rows in place of the table's, if this recipe trains another method.
        until_fitted: Stop a run after an epoch in which it labels more than this share of its
            training clips rightly. A method that never does is marked, and is not ranked.
    """

    seeds: list[int] = field(default_factory=list)
    arguments: str = ""
    runs: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    remark: str = ""
    rows: Rows = field(default_factory=dict)
    until_fitted: Annotated[float | None, Field(gt=0, lt=1)] = None


@dataclass(frozen=True)
class Table:
    """A table of the scores of `runs`, or of the costs of `models`.

    Args:
        title: The line above the table.
        heading: What the columns are.
        columns: The name of each column.
        measures: What each column shows: a key of `result.json`, a cost, or the last epoch's
            `training_accuracy`. By default accuracy.
        recipes: The ways to run the table, by their names.
        runs: The arguments of each `fit`, by the run's name.
        weights: The earlier run that a run takes its starting weights from, if any.
        combined: The runs that vote together, by a name that a row may use as it does a run's.
        rows: For each method, the run that fills each column.
        models: For each method whose costs are counted, the arguments that describe it.
        published: For each method, the figures that `source` gives.
        source: Where the published figures are from.
        remark: The last sentences of the legend.
        latex_names: The LaTeX that stands for a method's name, such as one with a citation.
        plot: A line for each of the `rows`, `lines` across the columns, or a `scatter` of the first
            column against the last.
    """

    title: str
    heading: str = "column"
    columns: list[str] = field(default_factory=lambda: ["accuracy"])
    measures: list[str] = field(default_factory=list)
    recipes: dict[str, Recipe] = field(default_factory=lambda: {"default": Recipe()})
    runs: dict[str, str] = field(default_factory=dict)
    weights: dict[str, str] = field(default_factory=dict)
    combined: dict[str, list[str]] = field(default_factory=dict)
    rows: Rows = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    published: dict[str, list[float | None]] = field(default_factory=dict)
    source: str = ""
    remark: str = ""
    latex_names: dict[str, str] = field(default_factory=dict)
    plot: Plot = "rows"

    def __post_init__(self) -> None:
        if bool(self.rows) == bool(self.models):
            raise ValueError("a table has either rows or models")
        self._require_full_rows()
        self._require_known_names()
        self._require_valid_runs()
        self._require_valid_combinations()

    def runs_behind(self, name: str) -> list[str]:
        """Return the runs that a row's entry needs: those that it combines, or else its own."""
        return self.combined.get(name, [name])

    def measures_of(self, columns: Collection[str]) -> dict[str, str]:
        """Return the measure of each of these columns, in the table's order."""
        return {entry.column: entry.measure for entry in self.entries(self.columns, columns)}

    def entries(self, row: Sequence[Any], columns: Collection[str]) -> list[Entry]:
        """Return what a row has in these columns. Its empty cells are left out."""
        measures = self.measures or ["accuracy"] * len(self.columns)
        entries = map(Entry, self.columns, measures, row)
        return [entry for entry in entries if entry.value is not None and entry.column in columns]

    def filled(
        self, columns: Collection[str], cells: list[Cell], legend: Sequence[str], seeds: int = 0
    ) -> ResultsTable:
        """Return these columns of the table, with our `cells` above the published figures.

        Args:
            columns: The names of the columns to keep.
            cells: The figures that we measured.
            legend: The sentences that explain them.
            seeds: The number of seeds in a complete cell.
        """
        published = [
            Cell(method, "published", entry.column, as_published=entry.value)
            for method, row in self.published.items()
            for entry in self.entries(row, columns)
        ]
        credit = f"Published figures are copied from {self.source}." if published else ""
        sentences = [sentence for sentence in (*legend, credit, self.remark) if sentence]

        return ResultsTable(
            title=self.title,
            heading=self.heading,
            columns=self.measures_of(columns),
            cells=cells + published,
            legend=" ".join(sentences).strip(),
            seeds=seeds,
            latex_names=self.latex_names,
            plot=self.plot,
        )

    def _rows_of_any_recipe(self) -> list[tuple[str, list[str | None]]]:
        groups = [self.rows, *(recipe.rows for recipe in self.recipes.values())]
        return [row for rows in groups for row in rows.items()]

    def _require_full_rows(self) -> None:
        rows: list[tuple[str, Sized]] = [*self._rows_of_any_recipe(), *self.published.items()]
        if self.measures:
            rows.append(("measures", self.measures))
        for name, cells in rows:
            if len(cells) != len(self.columns):
                raise ValueError(f"{name} needs {len(self.columns)} entries")

    def _require_known_names(self) -> None:
        rows = self._rows_of_any_recipe()
        named = {run for _, row in rows for run in row if run} - self.combined.keys()
        named.update(self.weights, *self.combined.values())
        for recipe in self.recipes.values():
            named.update(recipe.runs, recipe.skipped)
        unknown = named - self.runs.keys()
        if unknown:
            raise ValueError(f"no run is called {min(unknown)}")

        methods = {method for method, _ in rows} | self.published.keys() | self.models.keys()
        unknown = self.latex_names.keys() - methods
        if unknown:
            raise ValueError(f"latex_names has {min(unknown)}, which is no row")

    def _require_valid_runs(self) -> None:
        lines = [*self.runs.values(), *self.models.values()]
        for recipe in self.recipes.values():
            lines += [recipe.arguments, *recipe.runs.values()]
        for line in lines:
            try:
                shlex.split(line)
            except ValueError as error:
                raise ValueError(f"{line}: {error}") from error

        earlier: set[str] = set()
        for run in self.runs:
            if not run.replace("-", "_").isidentifier():
                raise ValueError(f"a run names a folder, and so cannot be called {run}")
            if run in self.weights and self.weights[run] not in earlier:
                start = self.weights[run]
                raise ValueError(f"{run} takes its weights from {start}, which is no earlier run")
            earlier.add(run)

    def _require_valid_combinations(self) -> None:
        for name, runs in self.combined.items():
            if name in self.runs:
                raise ValueError(f"{name} is both a run and a combination")
            if len(runs) < 2 or len(set(runs)) < len(runs):
                raise ValueError(f"{name} must combine two or more different runs")

        for _, row in self._rows_of_any_recipe():
            for _, measure, name in self.entries(row, self.columns):
                if name in self.combined and not measure.startswith(COMBINED_MEASURES):
                    raise ValueError(f"{name} is a combination, and does not measure {measure}")


def parse_line(line: str) -> Arguments:
    """Return the arguments of `fit` in one line of a table's file."""
    return Arguments.parse(["fit", *shlex.split(line)])


def read_table(name: str) -> Table:
    """Return the table in a user's file, or in the shipped file of this name."""
    content = read_yaml(str(TABLES.find(name)))

    # Each recipe is first validated alone, so that an error can name it and its key.
    recipes = content.get("recipes")
    if isinstance(recipes, dict):
        for recipe, values in recipes.items():
            try:
                validated(Recipe, values)
            except SettingError as error:
                raise InputError(f"{name}: the recipe {recipe}: {error}") from error

    try:
        return validated(Table, content)
    except SettingError as error:
        raise InputError(f"{name}: {error}") from error
