"""From the probabilities that recordings were given to the scores of a result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats
from torch import Tensor
from torchmetrics.functional.classification import (
    multiclass_calibration_error,
    multiclass_confusion_matrix,
)

from lightning_app.detection import Timeline, detection_scores

# A result has this key where the subjects do not rule it out. These words go wherever it is shown.
MAY_SHARE_PEOPLE = "may_share_people"
SAME_PEOPLE = "The same people may be on both sides of the split"

MIN_SUBJECTS = 3  # with fewer, an interval takes the recordings to be independent


class RecordingVectors:
    """What a scoring pass has found out about `n` recordings.

    Attributes:
        indices: (n,), where each stands in the catalogue.
        labels: (n,).
        stretched: (n,), whether each is shorter than a clip.
        vectors: For each name, the mean (n, d) over a recording's clips.
    """

    # This is no dataclass, because torchmetrics would squeeze a dataclass's tensors of one element.
    def __init__(
        self, indices: Tensor, labels: Tensor, stretched: Tensor, vectors: dict[str, Tensor]
    ) -> None:
        self.indices, self.labels, self.stretched = indices, labels, stretched
        self.vectors = vectors

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Tensor) -> "RecordingVectors":
        vectors = {name: each[rows] for name, each in self.vectors.items()}
        return RecordingVectors(
            self.indices[rows], self.labels[rows], self.stretched[rows], vectors
        )


@dataclass
class Scores:
    """The `probabilities` (n, classes) that some `recordings` were given, and further measures.

    Attributes:
        withheld: The scores of the recordings whose classes were kept out of training, if any.
    """

    recordings: RecordingVectors
    probabilities: Tensor
    measures: dict[str, Any] = field(default_factory=dict)
    withheld: "Scores | None" = None

    def confusion(self) -> Tensor:
        return confusion_of(self.probabilities, self.recordings.labels)

    def summary(self) -> dict[str, Any]:
        confusion = self.confusion()
        return accuracies(confusion) | macro_means(confusion) | self.measures

    def as_published(self) -> tuple[int, int]:
        """Return how many recordings that hold a whole clip are right, and how many there are."""
        whole = ~self.recordings.stretched
        # The literature's vote is always the mean of the clips' probabilities.
        votes = self.recordings.vectors.get("mean_probabilities", self.probabilities)
        right = votes.argmax(1) == self.recordings.labels
        return int(right[whole].sum()), int(whole.sum())


@dataclass
class DetectionScores:
    """The true and the found actions of each recording that a detector has searched."""

    timelines: list[Timeline]
    frame_rate: float

    def summary(self) -> dict[str, Any]:
        return detection_scores(self.timelines, self.frame_rate)


def confusion_of(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Return the counts (true, predicted) for `probabilities` (n, classes) and `labels` (n,)."""
    return multiclass_confusion_matrix(probabilities.argmax(1), labels, probabilities.shape[1])


def accuracy(probabilities: Tensor, labels: Tensor) -> float:
    """Return the share of `labels` (n,) that have the highest of `probabilities` (n, classes)."""
    return accuracies(confusion_of(probabilities, labels))["accuracy"]


def accuracies(confusion: Tensor) -> dict[str, Any]:
    """Return the accuracy with its counts, and the mean of the classes' accuracies."""
    correct, recordings = int(confusion.trace()), int(confusion.sum())
    return {
        "accuracy": correct / recordings,
        "correct": correct,
        "recordings": recordings,
        # A class with no recordings gives 0 / 0, and stays out of the mean.
        "mean_class_accuracy": float((confusion.diag().double() / confusion.sum(1)).nanmean()),
    }


def accuracy_interval(is_right: np.ndarray, subjects: Sequence[str]) -> list[float]:
    """Return the ends of a 95% interval for the share of recordings (n,) that are right.

    It is Wilson's interval, which takes recordings to be independent. One person's go wrong
    together, so it is widened to hold the t interval of the variance between their `subjects`.
    """
    count, mean = len(is_right), is_right.mean()
    low, high = stats.binomtest(int(is_right.sum()), count).proportion_ci(method="wilson")

    names, groups = np.unique(subjects, return_inverse=True)
    if len(names) >= MIN_SUBJECTS:
        residuals = np.bincount(groups, is_right - mean) / count
        variance = np.square(residuals).sum() * len(names) / (len(names) - 1)
        margin = stats.t.ppf(0.975, len(names) - 1) * variance**0.5
        low, high = min(low, mean - margin), max(high, mean + margin)
    return [max(float(low), 0.0), min(float(high), 1.0)]


def calibration_error(probabilities: Tensor, labels: Tensor) -> float:
    """Return the mean gap between the top probability and the accuracy, over 15 equal bins."""
    classes = probabilities.shape[1]
    return float(multiclass_calibration_error(probabilities.float(), labels, classes, n_bins=15))


def by_class(confusion: Tensor, names: Sequence[Any]) -> dict[Any, dict[str, float]]:
    """Return the precision, recall and F1 of each class that has recordings.

    A class that is never predicted has a precision of 0.
    """
    counts = confusion.diag().tolist(), confusion.sum(1).tolist(), confusion.sum(0).tolist()
    return {
        name: {
            "precision": right / (predicted or 1),
            "recall": right / true,
            "f1": 2 * right / (true + predicted),
            "recordings": true,
        }
        for name, right, true, predicted in zip(names, *counts, strict=True)
        if true
    }


def macro_means(confusion: Tensor) -> dict[str, float]:
    """Return the means of `by_class`. torchmetrics would also count classes with no recordings."""
    classes = by_class(confusion, range(len(confusion))).values()
    return {
        f"macro_{score}": fmean(each[score] for each in classes)
        for score in ("precision", "recall", "f1")
    }
