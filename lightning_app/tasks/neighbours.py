"""Scoring without a head: each recording takes the label of its nearest training recording."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from lightning_app.tasks.base import Task

COMPARED_AT_ONCE = 1024


class NearestNeighbour(Task):
    """The base of the stages that train without labels."""

    needs_references = True

    def look_up(self, vectors: Tensor) -> Tensor:
        """One-hot labels (recordings, classes) by cosine, for (references + recordings, d)."""
        labels = torch.tensor([recording.label for recording in self.data.references()])
        known, unknown = normalize(vectors[: len(labels)], dim=1), vectors[len(labels) :]
        nearest = [(rows @ known.T).argmax(1) for rows in unknown.split(COMPARED_AT_ONCE)]
        chosen = one_hot(labels[torch.cat(nearest)], self.classes).float()
        return chosen if vectors.isfinite().all() else chosen * torch.nan
