"""From clips to recordings, and from recordings to a score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.classification import multiclass_confusion_matrix
from torchmetrics.utilities import dim_zero_cat

from datamodules.catalogue import Recording


class Votes(Metric):
    """Each recording's mean of one vector a clip, in however many batches its clips arrive."""

    full_state_update = False
    recordings: list[Tensor]
    vectors: list[Tensor]

    def __init__(self) -> None:
        super().__init__(compute_on_cpu=True)
        for name in ("recordings", "vectors"):
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, recordings: Tensor, vectors: Tensor) -> None:
        """Add `vectors` (clips, d) to their `recordings` (clips,)."""
        self.recordings.append(recordings)
        self.vectors.append(vectors)

    def compute(self) -> Tensor:
        """The mean vectors (recordings, d), in the order of the recordings' numbers."""
        _, rows, counts = dim_zero_cat(self.recordings).unique(True, True, True)
        vectors = dim_zero_cat(self.vectors)
        totals = vectors.new_zeros(len(counts), vectors.shape[1]).index_add_(0, rows, vectors)
        return totals.div_(counts[:, None])


def accuracy(recordings: Sequence[Recording], probabilities: Tensor) -> float:
    return Scores(recordings, probabilities, {}).summary()["accuracy"]


@dataclass
class Scores:
    """The `probabilities` (recordings, classes) given to `recordings`, and any further measures."""

    recordings: Sequence[Recording]
    probabilities: Tensor
    measures: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        labels = torch.tensor([recording.label for recording in self.recordings])
        classes = self.probabilities.shape[1]
        confusion = multiclass_confusion_matrix(self.probabilities.argmax(1), labels, classes)
        correct = int(confusion.trace())
        return {
            "accuracy": correct / len(labels),
            "correct": correct,
            "recordings": len(labels),
            # A class with no recordings gives 0 / 0, and stays out of the mean.
            "mean_class_accuracy": float((confusion.diag().double() / confusion.sum(1)).nanmean()),
            **self.measures,
        }
