"""Putting the scores of several runs together: folds are pooled, and seeds are averaged."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from datamodules.errors import InputError
from lightning_app.run.folder import Predictions, RunFolder
from lightning_app.scores import confusion_of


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
    parts = [_predictions_in(folder) for folder in run_folders]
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


def _predictions_in(path: Path) -> Predictions:
    stages = RunFolder(path).stages
    folder = RunFolder(stages[-1] if stages else path)
    if not (folder.result.exists() and folder.read_result()["recordings"]):
        raise InputError(f"{path} holds no finished run that has a score")
    if folder.actions.exists():
        raise InputError(f"{path} is a detector's, whose scores are not pooled or compared")
    return folder.read_predictions()
