"""From windows to recordings, and from recordings to a score."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.classification import multiclass_confusion_matrix
from torchmetrics.utilities import dim_zero_cat

from datamodules.catalogue import Recording


class Votes(Metric):
    """Each recording's mean of one vector a window, in however many groups its windows arrive."""

    full_state_update = False
    recordings: list[Tensor]
    totals: list[Tensor]
    counts: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        for name in ("recordings", "totals", "counts"):
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, recording: int, vectors: Tensor) -> None:
        """Add `vectors` (windows, d) to a recording."""
        self.recordings.append(torch.tensor([recording], device=vectors.device))
        self.totals.append(vectors.sum(0, keepdim=True))
        self.counts.append(vectors.new_tensor([[len(vectors)]]))

    def compute(self) -> dict[int, Tensor]:
        """The mean vector (d,) of each recording seen, in order."""
        recordings, row = dim_zero_cat(self.recordings).unique(return_inverse=True)
        totals, counts = (
            values.new_zeros(len(recordings), values.shape[1]).index_add_(0, row, values)
            for values in map(dim_zero_cat, (self.totals, self.counts))
        )
        return dict(zip(recordings.tolist(), (totals / counts).cpu(), strict=True))


@dataclass
class Scores:
    """The `probabilities` (recordings, classes) given to `recordings`, and any further measures."""

    recordings: Sequence[Recording]
    probabilities: Tensor
    measures: dict[str, float]

    def summary(self) -> dict[str, float]:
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
