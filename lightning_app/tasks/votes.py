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
from lightning_app.processes import team


class Votes(Metric):
    """Each recording's mean of one vector a clip, over all batches and processes."""

    full_state_update = False
    recordings: list[Tensor]
    totals: list[Tensor]
    counts: list[Tensor]

    def __init__(self) -> None:
        super().__init__(dist_sync_fn=lambda tensor, group: team.gathered(tensor))
        for name in ("recordings", "totals", "counts"):
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, recordings: Tensor, vectors: Tensor) -> None:
        """Add `vectors` (clips, d) to their `recordings` (clips,)."""
        present, counts = recordings.cpu().unique(return_counts=True)
        self.recordings.append(present)
        self.totals.append(_sum_by(recordings.cpu(), vectors.cpu()))
        self.counts.append(counts[:, None])

    def compute(self) -> Tensor:
        """The mean vectors (recordings, d), in the order of the recordings' numbers."""
        recordings, totals, counts = map(dim_zero_cat, (self.recordings, self.totals, self.counts))
        return _sum_by(recordings, totals).div_(_sum_by(recordings, counts))


def _sum_by(keys: Tensor, rows: Tensor) -> Tensor:
    """The sums (distinct keys, d) of `rows` (n, d) with equal `keys` (n,), in the keys' order."""
    distinct, places = keys.unique(return_inverse=True)
    return rows.new_zeros(len(distinct), rows.shape[1]).index_add_(0, places, rows)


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
