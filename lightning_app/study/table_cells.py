"""From the results of a table's runs to its cells and its legend."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from datamodules.errors import InputError
from lightning_app.records import read_metrics
from lightning_app.run.folder import RunFolder
from lightning_app.run.result import Result, describe_hardware
from lightning_app.run.sameness import is_incidental
from lightning_app.scores import MAY_SHARE_PEOPLE, SAME_PEOPLE
from lightning_app.study.combination import combine
from lightning_app.study.costs import COUNTED_WITHOUT_A_RUN, Costs
from lightning_app.study.results_table import (
    NOT_FITTED,
    NOT_RUN,
    Cell,
    ResultsTable,
    is_percentage,
)
from lightning_app.study.runs import Run, Status
from lightning_app.study.summary import summarise
from lightning_app.study.table_file import Entry
from lightning_app.study.table_runs import TRAINING_ACCURACY, TablePlan, describe_changes, row_name

CLASS_SCORES = ("precision", "recall", "f1")
STORED_DECIMALS = 4
FIT_NOTE = "It did not fit its training clips."


def collect_table(plan: TablePlan, statuses: Mapping[Run, Status]) -> ResultsTable:
    """Return the table, filled from whichever of its runs have finished."""
    changes = _changes_to_recipe(plan)
    cells, shown, unfitted = [], [], set()
    for method, row in plan.rows.items():
        for entry in plan.table.entries(row, plan.columns):
            name = row_name(method, plan.users_backbones.get(entry.value))
            runs = [run for run in plan.runs.values() if run.name == entry.value]
            if runs and entry.measure in COUNTED_WITHOUT_A_RUN:
                cost = Costs(runs[0].config).measure(entry.measure)
                cells.append(Cell(name, "measured", entry.column, cost, seeds=len(runs)))
                continue

            results = _finished_results(plan, entry.value, statuses)
            cell = _measured_cell(name, entry, results, with_best=bool(plan.table.published))
            cell.note = " ".join(_caveats(results) + changes) if results else NOT_RUN
            if not _have_fitted(results, plan.recipe.until_fitted):
                cell.note = f"{FIT_NOTE} {cell.note}".strip()
                unfitted.add(name)
            cells.append(cell)
            shown += results

    legend = _explanation(plan, cells, shown) + _caveats(shown) + changes
    table = plan.table.filled(plan.columns, cells, legend, len(plan.seeds))
    return replace(table, unfitted=sorted(unfitted))


def _finished_results(plan: TablePlan, name: str, statuses: Mapping[Run, Status]) -> list[Result]:
    """Return the result of a run or of a combination, for each seed that has finished."""
    results = []
    for seed in plan.seeds:
        planned = [plan.runs.get((seed, each)) for each in plan.table.runs_behind(name)]
        finished = {
            run.folder: result for run in planned if run and (result := statuses[run].result)
        }
        if len(finished) < len(planned):
            continue
        if name in plan.table.combined:
            results.append(combine(list(finished)).result)
        else:
            results += [result | _training_accuracy(run) for run, result in finished.items()]
    return results


def _training_accuracy(folder: Path) -> Result:
    """Return a run's `training_accuracy` in its last epoch, or nothing if it has logged none."""
    metrics = RunFolder(folder).metrics
    rows = read_metrics(metrics) if metrics.exists() else []
    logged = [row[TRAINING_ACCURACY] for row in rows if TRAINING_ACCURACY in row]
    return {"training_accuracy": logged[-1]} if logged else {}


def _have_fitted(results: Sequence[Result], threshold: float | None) -> bool:
    """Return whether every seed has passed a recipe's `threshold`, if that has one."""
    return not threshold or all(each.get("training_accuracy", 1) >= threshold for each in results)


def _measured_cell(method: str, entry: Entry, results: Sequence[Result], with_best: bool) -> Cell:
    """Return the cell for a run's results, one for each seed that has finished.

    Args:
        method: The name of the cell's row.
        entry: The cell's column and measure.
        results: The results to average.
        with_best: Whether to add the figure "as published", for a table with published ones.
    """
    cell = Cell(method, "measured", entry.column, seeds=len(results))
    if not results:
        return cell
    if not all(isinstance(result.get(entry.measure), float) for result in results):
        raise InputError(f"the runs of {method} do not measure {entry.measure}")

    unit = 100 if is_percentage(entry.measure) else 1
    cell.final, cell.final_spread = _rounded([unit * result[entry.measure] for result in results])
    if entry.measure != "accuracy":
        return cell

    cell.recordings = min(result["recordings"] for result in results)
    if all("classes" in result for result in results):
        _add_class_scores(cell, results)
    if with_best and all("as_published" in result for result in results):
        _add_best_scoring(cell, [result["as_published"] for result in results])
    return cell


def _add_class_scores(cell: Cell, results: Sequence[Result]) -> None:
    """Give a cell the precision, recall and F1 in percent, of each class and over the classes."""

    def mean_percent(shares: Sequence[float]) -> float:
        mean, _ = _rounded([100 * share for share in shares])
        return mean

    cell.macro_precision, cell.macro_recall, cell.macro_f1 = (
        mean_percent([result[f"macro_{score}"] for result in results]) for score in CLASS_SCORES
    )
    for name in results[0]["classes"]:
        seeds = [result["classes"][name] for result in results if name in result["classes"]]
        cell.classes[name] = {
            score: mean_percent([seed[score] for seed in seeds]) for score in CLASS_SCORES
        }


def _add_best_scoring(cell: Cell, bests: Sequence[Result]) -> None:
    """Give a cell the literature's figure, from the best test scoring of each seed."""
    accuracies = [100 * best["accuracy"] for best in bests]
    cell.as_published, cell.as_published_spread = _rounded(accuracies)
    cell.as_published_recordings = min(best["recordings"] for best in bests)
    cell.scorings = max(best["scorings"] for best in bests)


def _rounded(values: Sequence[float]) -> tuple[float, float | None]:
    """Return the mean and the spread of some values, as a table stores them."""
    summary = summarise(values)
    spread = None if summary.spread is None else round(summary.spread, STORED_DECIMALS)
    return round(summary.mean, STORED_DECIMALS), spread


def _explanation(plan: TablePlan, cells: Sequence[Cell], results: Sequence[Result]) -> list[str]:
    """Return the sentences of the legend that say what the figures are."""
    seeds = ", ".join(map(str, plan.seeds))
    averaged = f"from seed {seeds} alone"
    if len(plan.seeds) > 1:
        averaged = f"the mean ± the standard deviation over seeds {seeds}"

    scored = "every test recording"
    if any(result["split"] == "val" for result in results):
        scored = "validation subjects, and not the test split"

    sentences = [
        f"Our figures are {averaged}, under the {plan.recipe_name} recipe.",
        plan.recipe.remark,
        "Accuracy is in percent, with the recordings scored in brackets.",
        f"Final is the last checkpoint, on {scored}.",
    ]
    if threshold := plan.recipe.until_fitted:
        caps = sorted({str(run.config.trainer["max_epochs"]) for run in plan.runs.values()})
        sentences.append(
            f"Each run trains until it labels more than {100 * threshold:g}% of an epoch's "
            f"training clips rightly, or else for {' or '.join(caps)} epochs. A method that falls "
            f"short in any seed is marked '{NOT_FITTED}', and is not ranked."
        )
    if any(result.get("vote") == "logit" for result in results):
        sentences.append("Its vote is the mean of the logits of a recording's windows.")
    if results and "seconds" in plan.table.measures_of(plan.columns).values():
        machines = dict.fromkeys(describe_hardware(result["hardware"]) for result in results)
        sentences.append(f"Times are on {' or '.join(machines)}.")

    scorings = sorted({cell.scorings for cell in cells if cell.scorings})
    if scorings:
        sentences.append(
            f"As published is the best of {' or '.join(map(str, scorings))} test scorings "
            "during a run, by the mean of the windows' probabilities, without the recordings "
            "that are shorter than a clip."
        )
    return sentences


def _caveats(results: Sequence[Result]) -> list[str]:
    """Return a sentence for each data set that was partial, or whose people may recur."""
    sentences = []
    for result in results:
        data = result["data"]
        used, whole = data["recordings"], data["recordings_in_whole"] or 0
        if used < whole:
            sentences.append(f"With {used} of the {whole} recordings of {data['name']}.")
        if result.get(MAY_SHARE_PEOPLE):
            sentences.append(f"{SAME_PEOPLE} of {data['name']}.")
    return list(dict.fromkeys(sentences))


def _changes_to_recipe(plan: TablePlan) -> list[str]:
    """Return the sentence on the user's arguments, less those that change no figure."""
    stages = {run.config.stage for run in plan.runs.values()}
    arguments = plan.user.arguments
    incidental = {key for key in arguments.keys for stage in stages if is_incidental(key, stage)}
    return describe_changes(arguments, leave_out=incidental)
