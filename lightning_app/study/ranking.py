"""The ranking of a sweep's trials, and how sure it is."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from scipy import stats

from datamodules.errors import InputError
from lightning_app.run.folder import Predictions
from lightning_app.scores import accuracies
from lightning_app.study.results_table import NOT_RUN, latex_figure, latex_text, tabular
from lightning_app.study.runs import SEED, Run, Status
from lightning_app.study.summary import confusion, difference, pool, recording_keys, summarise
from lightning_app.study.sweep import Sweep
from lightning_app.terminal import aligned

RANKING_FILE = "ranking.csv"
BEST, TIED, NOISE, WORSE = "best", "tied for best", "within the noise", "worse"
UNTESTED = "noise unknown"
VERDICTS_IN_WORDS = (
    f"Settings that tie share a place. A setting is '{NOISE}' if the 95% confidence interval of "
    f"its difference from the best holds zero. If it says '{UNTESTED}', give --seeds."
)

WORDS = {"lr": "learning rate", "val": "validation", "pde": "PDE", "f1": "F1", "map": "mAP"}
UNSPOKEN = ("model", "data", "trainer", "dataset", "args", "everything")


class Score(NamedTuple):
    """A trial's metric, the number of recordings behind it, and for accuracy their labels."""

    value: float
    recordings: int
    predictions: Predictions | None = None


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
    if name == "accuracy" and results[0]["stage"] != "detect":
        return Score(value, sum(counts), pool([run.folder for run in folds]))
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
            finished.append((row | _score_columns(seeds, metric, has_seeds), seeds))
        else:
            columns = _score_columns([], metric, has_seeds) | {"place": None, "verdict": None}
            unfinished.append(row | columns)

    finished.sort(key=lambda each: each[0][metric], reverse=sweep.maximise)
    means = [row[metric] for row, _ in finished]
    places = [1 + [math.isclose(mean, each) for each in means].index(True) for mean in means]
    top = BEST if places.count(1) == 1 else TIED
    ranked = [
        row | {"place": place, "verdict": top if place == 1 else _verdict(finished[0][1], seeds)}
        for (row, seeds), place in zip(finished, places, strict=True)
    ]
    return ranked + unfinished


def _verdict(best: Sequence[Score], other: Sequence[Score]) -> str:
    """Return whether a setting's scores, one for each seed, are surely worse than the `best`."""
    first, second = ([s.predictions for s in each if s.predictions] for each in (best, other))
    recordings = {tuple(sorted(recording_keys(each))) for each in (*first, *second)}
    if len(recordings) == 1:
        return NOISE if difference(first, second).is_noise else WORSE
    if min(len(best), len(other)) < 2:
        return UNTESTED

    one, two = (summarise([score.value for score in each]) for each in (best, other))
    if not (one.spread or two.spread):
        return WORSE
    test = stats.ttest_ind_from_stats(
        one.mean, one.spread, len(best), two.mean, two.spread, len(other), equal_var=False
    )
    return NOISE if test.pvalue > 0.05 else WORSE


def in_words(name: str) -> str:
    """Return a flag's or a metric's name in words, as `learning rate` for `model.lr`."""
    parts = name.replace("/", ".").replace("_", ".").split(".")
    return " ".join(WORDS.get(part, part) for part in parts if part not in UNSPOKEN) or name


def describe_ranking(ranking: Sequence[dict[str, Any]]) -> str:
    """Return the ranking as a table for the terminal."""
    return aligned([list(ranking[0]), *(_cells(row) for row in ranking)])


def ranking_latex(sweep: Sweep, ranking: Sequence[dict[str, Any]]) -> str:
    """Return the ranking as a booktabs `tabular`, with the best score in bold."""
    rows = []
    for row in ranking:
        cells = dict(zip(row, _cells(row), strict=True))
        texts = {name: latex_text(text) for name, text in cells.items()}
        texts[sweep.metric] = latex_figure(cells[sweep.metric], is_bold=row["place"] == 1)
        rows.append(list(texts.values()))

    header = [in_words(name) for name in ranking[0]]
    alignment = "r" * (len(header) - 1) + "l"
    return tabular(header, rows, alignment, [f"The sweep {sweep.name}.", VERDICTS_IN_WORDS])


def _cells(row: Mapping[str, Any]) -> list[str]:
    """Return a row of the ranking as text."""

    def shown(name: str, value: Any) -> str:
        if value is None and name.startswith("val/"):
            return NOT_RUN
        if value is None and name in ("spread", "recordings", "place", "verdict"):
            return ""
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    return [shown(name, value) for name, value in row.items()]


def _score_columns(seeds: Sequence[Score], metric: str, has_seeds: bool) -> dict[str, Any]:
    """Return the columns of a row that follow its settings. With no `seeds` they are empty."""
    summary = summarise([score.value for score in seeds]) if seeds else None
    columns: dict[str, Any] = {metric: summary.mean if summary else None}
    if has_seeds:
        columns |= {"spread": summary.spread if summary else None, "seeds": len(seeds)}
    return columns | {"recordings": max((score.recordings for score in seeds), default=None)}
