"""From a table of runs to its jobs, and from their results to its cells."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from datamodules.errors import InputError
from lightning_app.arguments import Experiment
from lightning_app.experiments.changes import Changes
from lightning_app.experiments.costs import Costs
from lightning_app.experiments.jobs import Job, check_jobs
from lightning_app.experiments.results_table import NOT_RUN, Cell, ResultsTable, is_percentage
from lightning_app.experiments.table import Recipe, Rows, Table, parse_run
from lightning_app.storage.environment import describe_hardware

Result = dict[str, Any]

COUNTED = ("parameters", "multiply_adds")


@dataclass
class Reproduction:
    """Some `columns` of a table under one recipe, with what is `given` laid over every run."""

    table: Table
    recipe_name: str
    seeds: Sequence[int]
    columns: Sequence[str]
    given: Experiment
    folder: Path
    _jobs: dict[tuple[str, int], Job] = field(default_factory=dict)

    @property
    def recipe(self) -> Recipe:
        return self.table.recipes[self.recipe_name]

    @property
    def rows(self) -> Rows:
        return self.recipe.rows or self.table.rows

    def job(self, run: str, seed: int) -> Job:
        if (run, seed) not in self._jobs:
            experiment = Changes(self.given).over(*self._parts(run))
            experiment = experiment.setting("seed_everything", seed)
            after = self.job(self.table.weights[run], seed) if run in self.table.weights else None
            if after:
                experiment = experiment.setting("model.weights", after.folder / "last.ckpt")
            self._jobs[run, seed] = Job(experiment, self.folder / f"seed{seed}" / run, after)
        return self._jobs[run, seed]

    def _parts(self, run: str) -> list[Experiment]:
        lines = self.table.runs[run], self.recipe.arguments, self.recipe.runs.get(run, "")
        return [*map(parse_run, lines)]

    def runs(self) -> list[str]:
        """Those that the columns need, each after the one that it starts from."""
        rows = self.rows.values()
        needed = {run for row in rows for *_, run in self.table.entries(row, self.columns)}
        needed -= {*self.recipe.skipped}
        for run in reversed(self.table.runs):
            if run in needed:
                needed.add(self.table.weights.get(run))
        return [run for run in self.table.runs if run in needed]

    def jobs(self) -> list[Job]:
        """Seed by seed, so that a table cut short has whole seeds."""
        return [self.job(run, seed) for seed in self.seeds for run in self.runs()]

    def check(self) -> None:
        """Refuse settings and finished runs that would put a cell under the wrong name."""
        check_jobs(jobs := self.jobs())
        configs = {job.folder.name: job.stages[0][0] for job in jobs}
        Changes(self.given).require_used([job.experiment for job in jobs])
        for row in self.rows.values() if self.table.heading == "frames" else ():
            for column, _, run in self.table.entries(row, self.columns):
                if run in configs and str(frames := configs[run].data["frames"]) != column:
                    raise InputError(f"--data.frames: the column {column} would have {frames}")
        if f"data.{self.table.heading}" in self.given.keys:
            raise InputError(f"--data.{self.table.heading} is what this table varies")

    def results(self) -> ResultsTable:
        """The table, from whatever has finished."""
        self._jobs.clear()  # a run that has finished since may have brought its shape along
        check_jobs(self.jobs())
        cells, everything = [], []
        for method, row in self.rows.items():
            entries = [*self.table.entries(row, self.columns)]
            names = {
                run: Changes(self.given).method(method, self.rows, *self._parts(run))
                for run in dict.fromkeys(run for *_, run in entries)
            }
            for column, measure, run in entries:
                seeds = self.seeds if run in self.runs() else []
                results = [result for seed in seeds if (result := self.job(run, seed).result)]
                name = names[run]
                if measure in COUNTED and seeds:  # they need no run
                    cost = getattr(
                        Costs(self.job(run, seeds[0]).experiment, torch.device("cpu")), measure
                    )
                    cells.append(Cell(name, "measured", column, round(cost, 6), seeds=len(seeds)))
                    continue
                cells.append(self._cell(name, column, measure, results))
                everything += results
        legend = [*self._explanation(cells, everything), *self._caveats(everything)]
        return self.table.results(self.columns, cells, legend, len(self.seeds))

    def _cell(self, method: str, column: str, measure: str, results: Sequence[Result]) -> Cell:
        cell = Cell(method, "measured", column, seeds=len(results), note=NOT_RUN)
        if not results:
            return cell
        if not all(isinstance(result.get(measure), float) for result in results):
            raise InputError(f"the runs of {method} do not measure {measure}")
        cell.note = " ".join(self._caveats(results))
        unit = 100 if is_percentage(measure) else 1
        cell.final, cell.final_spread = _spread([unit * result[measure] for result in results])
        if measure == "accuracy":
            cell.recordings = min(result["recordings"] for result in results)
            _add_class_scores(cell, results)
            bests = [result["as_published"] for result in results if "as_published" in result]
            if len(bests) == len(results) and self.table.published:
                best = _spread([100 * each["accuracy"] for each in bests])
                cell.as_published, cell.as_published_spread = best
                cell.as_published_recordings = min(each["recordings"] for each in bests)
                cell.scorings = max(each["scorings"] for each in bests)
        return cell

    def _explanation(self, cells: Sequence[Cell], results: Sequence[Result]) -> list[str]:
        seeds = ", ".join(map(str, self.seeds))
        how = f"the mean ± the standard deviation over seeds {seeds}"
        how = how if self.seeds[1:] else f"from seed {seeds} alone"
        validated = any(result["split"] == "val" for result in results)
        scored = (
            "validation subjects, and not the test split" if validated else "every test recording"
        )
        sentences = [
            f"Our figures are {how}, under the {self.recipe_name} recipe.",
            self.recipe.remark,
            "Accuracy is in percent, with the recordings scored in brackets.",
            f"Final is the last checkpoint, on {scored}.",
        ]
        if any(result.get("vote") == "logit" for result in results):
            sentences.append("Its vote is the mean of the logits of a recording's windows.")
        if any(m == "seconds" for _, m, _ in self.table.entries(self.table.columns, self.columns)):
            machines = dict.fromkeys(describe_hardware(result["hardware"]) for result in results)
            sentences += [f"Times are on {' or '.join(machines)}."] if machines else []
        if scorings := sorted({cell.scorings for cell in cells if cell.scorings}):
            sentences.append(
                f"As published is the best of {' or '.join(map(str, scorings))} test scorings "
                "during a run, by the mean of the windows' probabilities, without the recordings "
                "that are shorter than a clip."
            )
        return sentences

    def _caveats(self, results: Sequence[Result]) -> list[str]:
        """What sets these results apart from the recipe's on the whole data."""
        caveats = [
            f"With {data['recordings']} of the {whole} recordings of {data['name']}."
            for data in (result["data"] for result in results)
            if data["recordings"] < (whole := data["recordings_in_whole"] or 0)
        ]
        return [*dict.fromkeys(caveats), *Changes(self.given).sentences()]


def _add_class_scores(cell: Cell, results: Sequence[Result]) -> None:
    """Precision, recall and F1 in percent, as means over the seeds, if the runs have them."""
    if not all("classes" in result for result in results):
        return
    for score in ("precision", "recall", "f1"):
        setattr(cell, f"macro_{score}", _spread([100 * r[f"macro_{score}"] for r in results])[0])
        for name in results[0]["classes"]:
            values = [100 * r["classes"][name][score] for r in results if name in r["classes"]]
            cell.classes.setdefault(name, {})[score] = _spread(values)[0]


def _spread(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and the standard deviation if there is one."""
    deviation = round(statistics.stdev(values), 4) if values[1:] else None
    return round(statistics.mean(values), 4), deviation
