"""Ranking the trials of a sweep by their metric, as `ranking.csv` stores it."""

import json
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from datamodules.errors import InputError
from lightning_app.scores import accuracies
from lightning_app.study.arguments import SEED
from lightning_app.study.results_table import NOT_RUN
from lightning_app.study.runs import Run, Status
from lightning_app.study.summary import confusion, pool, summarise
from lightning_app.study.sweep_file import Sweep
from lightning_app.terminal import aligned

RANKING_FILE = "ranking.csv"


class Score(NamedTuple):
    """A trial's metric, and the number of recordings that it was measured on."""

    value: float
    recordings: int


def pooled_score(metric: str, folds: Sequence[Run], statuses: Mapping[Run, Status]) -> Score | None:
    """Return a trial's score over all its folds, or None if one of them has not finished.

    Accuracies are those of the pooled predictions. Any other metric is weighted by the recordings.

    Args:
        metric: The name under which the score is logged, such as `val/accuracy`.
        folds: The trial's runs.
        statuses: The status of each run.

    Raises:
        InputError: If the results do not have the metric.
    """
    results = list(filter(None, (statuses[run].result for run in folds)))
    if len(results) < len(folds):
        return None

    name = metric.removeprefix("val/")
    if not isinstance(results[0].get(name), float):
        raise InputError(f"the trials do not log the sweep's metric, {metric}")

    counts = [result["recordings"] for result in results]
    if name == "mean_class_accuracy":  # a fold may lack a class
        value = accuracies(confusion(pool([run.folder for run in folds])))[name]
    else:
        value = statistics.fmean([result[name] for result in results], counts)
    return Score(value, sum(counts))


def rank(sweep: Sweep, scores: Sequence[Score | None]) -> list[dict[str, Any]]:
    """Return the rows of the ranking, with the best first and the unfinished ones last.

    Trials that differ only in their seed share a row, which has the mean of their scores.

    Args:
        sweep: The trials, and the metric that they are ranked by.
        scores: The score of each trial, or None if it has not finished.
    """
    metric, has_seeds = sweep.metric, SEED in sweep.parameters
    settings = [{name: trial[name] for name in trial if name != SEED} for trial in sweep.trials]
    groups = defaultdict(list)
    for index, values in enumerate(settings):
        groups[json.dumps(values) if has_seeds else str(index)].append(index)

    finished, unfinished = [], []
    for indices in groups.values():
        row = {"trial": indices[0] + 1, **settings[indices[0]]}
        seeds = [score for score in (scores[index] for index in indices) if score]
        if len(seeds) == len(indices):
            finished.append(row | _score_columns(seeds, metric, has_seeds))
        else:
            unfinished.append(row | _score_columns([], metric, has_seeds))

    finished.sort(key=lambda row: row[metric], reverse=sweep.maximise)
    return finished + unfinished


def describe_ranking(ranking: Sequence[dict[str, Any]]) -> str:
    """Return the ranking as a table for the terminal."""

    def shown(value: Any) -> str:
        if value is None:
            return NOT_RUN
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    rows = [[shown(value) for value in row.values()] for row in ranking]
    return aligned([list(ranking[0]), *rows])


def _score_columns(seeds: Sequence[Score], metric: str, has_seeds: bool) -> dict[str, Any]:
    """Return the columns of a row that follow its settings. With no `seeds` they are empty."""
    summary = summarise([score.value for score in seeds]) if seeds else None
    columns: dict[str, Any] = {metric: summary.mean if summary else None}
    if has_seeds:
        columns |= {"spread": summary.spread if summary else None, "seeds": len(seeds)}
    return columns | {"recordings": max((score.recordings for score in seeds), default=None)}
