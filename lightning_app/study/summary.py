"""The scores of several runs: pooling folds, averaging seeds, and comparing two experiments."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import stats

from datamodules.errors import InputError
from datamodules.files import write_whole
from datamodules.listing.rows import distinct
from lightning_app.errors import DamagedError
from lightning_app.migrate import require_format
from lightning_app.run.folder import Predictions, RunFolder
from lightning_app.scores import (
    MAY_SHARE_PEOPLE,
    MIN_SUBJECTS,
    SAME_PEOPLE,
    accuracies,
    confusion_of,
)

REPEATS_FILE = "repeats.json"
REPEATS_FORMAT = 1


@dataclass(frozen=True)
class Summary:
    """The mean of `count` values, and their sample standard deviation if there are several."""

    mean: float
    spread: float | None
    count: int


def summarise(values: Sequence[float]) -> Summary:
    """Return the mean and the spread of one or more values, such as a score for each seed."""
    spread = statistics.stdev(values) if len(values) > 1 else None
    return Summary(statistics.mean(values), spread, len(values))


def pool(run_folders: Sequence[Path]) -> Predictions:
    """Return the predictions of some finished runs, as if one run had made them all.

    A chain gives the predictions of its last stage.

    Raises:
        InputError: If one of the runs has no score, or is a detector's.
    """
    parts = [scored_folder(folder).read_predictions() for folder in run_folders]
    return Predictions(
        classes=parts[0].classes,
        paths=[path for part in parts for path in part.paths],
        subjects=np.concatenate([part.subjects for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        probabilities=np.concatenate([part.probabilities for part in parts]),
    )


def confusion(predictions: Predictions) -> torch.Tensor:
    """Return the confusion matrix of some predictions, as (true classes, predicted classes)."""
    probabilities = torch.from_numpy(predictions.probabilities)
    return confusion_of(probabilities, torch.from_numpy(predictions.labels))


def scored_folder(path: Path) -> RunFolder:
    """Return the folder of a run, or of a chain's last stage, that has labelled recordings."""
    folder = RunFolder(path).last_stage
    if not (folder.result.exists() and folder.read_result()["recordings"]):
        raise InputError(f"{path} holds no finished run that has a score")
    if folder.actions.exists():
        raise InputError(f"{path} is a detector's run, and detectors cannot be pooled or compared")
    return folder


@dataclass(frozen=True)
class Repeats:
    """The finished runs of one experiment.

    Attributes:
        folder: The folder that holds the runs.
        runs: For each seed, the names of its runs' folders, one for each fold.
    """

    folder: Path
    runs: dict[str, list[str]]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Return the repeats in a folder of `motion-pde repeat`. Any other folder is one run."""
        path = folder / REPEATS_FILE
        if not path.exists():
            return cls(folder, {"": ["."]})
        try:
            content = json.loads(path.read_bytes())
            require_format(path, content["format"], REPEATS_FORMAT)
            return cls(folder, content["runs"])
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedError(f"{path} is damaged. Delete it, and repeat the command") from error

    def predictions(self) -> list[Predictions]:
        """Return each seed's predictions, pooled over its folds."""
        return [pool([self.folder / name for name in folds]) for folds in self.runs.values()]

    def may_share_people(self) -> bool:
        """Return whether any run may have had the same people on both sides of its split."""
        folders = [RunFolder(self.folder / name) for folds in self.runs.values() for name in folds]
        return any(folder.read_result().get(MAY_SHARE_PEOPLE) for folder in folders)

    def summary(self) -> dict[str, Any]:
        """Return the content of `repeats.json`: the seeds' means, and their summed confusion."""
        pooled = self.predictions()
        confusions = [confusion(predictions) for predictions in pooled]
        seeds = [accuracies(matrix) for matrix in confusions]
        accuracy = summarise([seed["accuracy"] for seed in seeds])
        first_run = next(iter(self.runs.values()))[0]

        summary = {
            "format": REPEATS_FORMAT,
            "split": RunFolder(self.folder / first_run).read_result()["split"],
            "accuracy": accuracy.mean,
            "spread": accuracy.spread,
            "mean_class_accuracy": summarise([seed["mean_class_accuracy"] for seed in seeds]).mean,
            "recordings": seeds[0]["recordings"],
            "seeds": dict(zip(self.runs, seeds, strict=True)),
            "subjects": _scores_by_subject(pooled),
            "classes": pooled[0].classes,
            "confusion": torch.stack(confusions).sum(0).tolist(),
            "runs": self.runs,
        }
        if self.may_share_people():
            summary[MAY_SHARE_PEOPLE] = True
        return summary

    def write_summary(self) -> dict[str, Any]:
        """Write `repeats.json`, and return its content."""
        summary = self.summary()
        write_whole(self.folder / REPEATS_FILE, (json.dumps(summary) + "\n").encode())
        return summary


def describe_repeats(summary: dict[str, Any]) -> str:
    """Return the headline of a summary, in one line."""
    spread = "" if summary["spread"] is None else f" ± {100 * summary['spread']:.2f}"
    folds = len(next(iter(summary["runs"].values())))
    pooled = f", pooled over {folds} folds" if folds > 1 else ""
    caveat = f". {SAME_PEOPLE}" if summary.get(MAY_SHARE_PEOPLE) else ""
    return (
        f"{summary['split']} accuracy: {summary['accuracy']:.2%}{spread} "
        f"on {summary['recordings']} recordings{pooled}. "
        f"Mean class accuracy: {summary['mean_class_accuracy']:.2%}{caveat}"
    )


def score_rows(summary: dict[str, Any]) -> list[list[str]]:
    """Return the name, the accuracy and the recordings of each seed and each subject, as text."""
    return [
        [f"{kind} {name}", f"{score['accuracy']:.2%}", str(score["recordings"])]
        for kind, scores in (("seed", summary["seeds"]), ("subject", summary["subjects"]))
        for name, score in scores.items()
    ]


def _scores_by_subject(seeds: list[Predictions]) -> dict[str, dict[str, float]]:
    """Return each subject's accuracy over all the seeds, and its number of recordings."""
    subjects = np.concatenate([seed.subjects for seed in seeds])
    is_correct = np.concatenate([seed.right for seed in seeds])
    return {
        subject: {
            "accuracy": float(is_correct[subjects == subject].mean()),
            "recordings": int((seeds[0].subjects == subject).sum()),
        }
        for subject in distinct(subjects.tolist())
    }


class Difference(NamedTuple):
    """A difference in accuracy, whose 95% confidence interval reaches `margin` to either side."""

    value: float
    margin: float

    @property
    def is_noise(self) -> bool:
        """Whether the confidence interval holds zero."""
        return not abs(self.value) > self.margin


def recording_keys(predictions: Predictions) -> list[tuple[str, str, str]]:
    """Return each recording's subject, class and file name, which stay when its root moves."""
    classes = [predictions.classes[label] for label in predictions.labels]
    names = [PurePath(path).name for path in predictions.paths]
    return list(zip(predictions.subjects.tolist(), classes, names, strict=True))


def difference(first: Sequence[Predictions], second: Sequence[Predictions]) -> Difference:
    """Return how much more accurate the second experiment is than the first.

    The interval is a paired t interval. One subject's recordings go wrong together, so the variance
    is taken between subjects. The variance between seeds is added to it.

    Args:
        first: The first experiment's predictions, for each of its seeds.
        second: The same for the second experiment, on the same recordings.
    """
    first_hits, second_hits = _hits(first), _hits(second)
    gains = second_hits.mean(0) - first_hits.mean(0)
    gain = float(gains.mean())

    subjects = [subject for subject, _, _ in sorted(recording_keys(first[0]))]
    names, groups = np.unique(subjects, return_inverse=True)
    if len(names) < MIN_SUBJECTS:
        groups = np.arange(len(gains))

    residuals = np.bincount(groups, gains - gain) / len(gains)
    count = len(residuals)
    if count < 2:
        return Difference(gain, 1.0)

    variance = np.square(residuals).sum() * count / (count - 1)
    for hits in (first_hits, second_hits):
        if len(hits) > 1:
            variance += hits.mean(1).var(ddof=1) / len(hits)
    return Difference(gain, float(stats.t.ppf(0.975, count - 1) * variance**0.5))


def _hits(seeds: Sequence[Predictions]) -> np.ndarray:
    """Return 1 for each correct label, as (seeds, recordings) in the order of their keys."""
    rows = []
    for predictions in seeds:
        keys = recording_keys(predictions)
        order = sorted(range(len(keys)), key=keys.__getitem__)
        rows.append(predictions.right[order])
    return np.array(rows, float)
