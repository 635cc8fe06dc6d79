"""Self-training: the network guesses the labels that are missing, and learns from the surest.

The given labels spread along a graph of nearest neighbours in feature space, as in Zhou and others,
"Learning with local and global consistency" (NeurIPS 2003). No class is made to take any share of
the recordings, and one that the labels hardly reach is left out, as it may show another action.
"""

import math
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from datamodules.batches import Batch
from datamodules.examples import NO_LABEL
from datamodules.selection import Selection
from lightning_app.network.classifier import Network
from lightning_app.tasks.objectives import Progress
from lightning_app.tasks.scorers import COMPARED_AT_ONCE
from lightning_app.tasks.training_setup import describe_trained

START = 0.25  # the share of the steps that learn from the given labels alone
ROUNDS = 10  # of guessing, evenly spread over the other steps
FIRST_SHARE, LAST_SHARE = 0.3, 0.9  # of each class's guesses, that the first and last round keep

NEIGHBOURS = 10
FALL_OFF = 8  # the link to a recording's last neighbour has the weight exp(-FALL_OFF)
PASSED_ON = 0.98  # of what reaches a recording, to its neighbours
SPREADING_STEPS = 400  # after which PASSED_ON has left less than a thousandth to spread
MIN_SUPPORT = 0.2  # that a guess needs, where the mean recording has 1 for all classes together


class Guesses:
    """The labels that a network has guessed. They are kept apart from the given ones.

    Attributes:
        labels: (recordings,), a class or -1 for each recording of the catalogue.
        round: How many times they have been guessed.
    """

    def __init__(self, labels: Tensor | None = None, round: int = 0) -> None:
        self.labels, self.round = labels, round
        self._selection: Selection | None = None

    def state(self) -> dict[str, Any]:
        """Return the arguments that a checkpoint keeps."""
        return {"labels": self.labels, "round": self.round}

    def prepare_for(self, selection: Selection | None, device: torch.device) -> None:
        """Get ready to guess the labels of a selection, or none if it is None."""
        self._selection = selection if selection and selection.guessed() else None
        count = len(self._selection.catalogue.recordings) if self._selection else None
        if self.labels is not None and len(self.labels) == count:
            self.labels = self.labels.to(device)
        else:
            self.labels, self.round = None, 0

    def renew(self, network: Network, trainer: Trainer, progress: Progress) -> None:
        """Guess afresh if a new round begins at this step. Every rank must call this."""
        due = round_at(progress)
        if self._selection is None or due == self.round:
            return
        self.labels, self.round = None, due
        if not due:
            return

        found = describe_trained(network, self._selection, trainer)
        parts = [found.vectors[name] for name in dict.fromkeys([*network.readouts, "mean"])]
        vectors = torch.cat([normalize(each - each.mean(0), dim=1) for each in parts], 1)
        share = FIRST_SHARE + (LAST_SHARE - FIRST_SHARE) * (due - 1) / (ROUNDS - 1)

        device = trainer.lightning_module.device
        labels = torch.full((len(self._selection.catalogue.recordings),), NO_LABEL)
        labels[found.indices] = guess_labels(vectors.to(device), found.labels, share)
        self.labels = trainer.strategy.broadcast(labels).to(device)

    def added_to(self, batch: Batch) -> Batch:
        """Return a training batch with `targets`: its given labels, or else the guessed ones."""
        if self.labels is None or "recordings" not in batch:
            return batch
        given, guessed = batch["labels"], self.labels[batch["recordings"]]
        return batch | {"targets": given.where(given != NO_LABEL, guessed)}

    def counts(self, num_classes: int) -> list[int]:
        """Return how many unlabelled recordings each class has been given."""
        if self.labels is None:
            return [0] * num_classes
        return self.labels[self.labels != NO_LABEL].bincount(minlength=num_classes).tolist()

    def summary(self) -> dict[str, float]:
        """Return what is logged once an epoch."""
        return {"guessed": float(sum(self.counts(0)))} if self._selection else {}


def round_at(progress: Progress) -> int:
    """Return the round of guesses that a step trains on, from 1. It is 0 before the first."""
    done = progress.step / progress.total
    return min(max(math.floor(ROUNDS * (done - START) / (1 - START)) + 1, 0), ROUNDS)


def guess_labels(vectors: Tensor, labels: Tensor, share: float) -> Tensor:
    """Return a guessed class (n,) for the surest unlabelled recordings, and -1 for all others.

    Args:
        vectors: (n, d), the recordings' features, which are compared by their cosines.
        labels: (n,), the given labels, with -1 where there is none.
        share: Of the unlabelled recordings that a class has the most support for, it keeps at most
            this share: those with the greatest lead over the next class.
    """
    support = spread_labels(vectors, labels.numpy())
    best, (second, first) = support.argmax(1), np.sort(support, 1)[:, -2:].T

    guesses = np.full(len(labels), NO_LABEL)
    for label in range(support.shape[1]):
        members = np.flatnonzero((best == label) & (labels.numpy() == NO_LABEL))
        surest = members[np.argsort((second - first)[members], kind="stable")]
        guesses[surest[: math.ceil(share * len(members))]] = label
    return torch.from_numpy(np.where(first > MIN_SUPPORT, guesses, NO_LABEL))


def spread_labels(vectors: Tensor, labels: np.ndarray) -> np.ndarray:
    """Return each recording's support (n, classes) for each class. A row's sum is 1 on average.

    Every class has the same support in all, however many labels it has. A small class therefore
    holds its few members firmly, and a large one spreads its support over many.
    """
    links = _links(vectors)
    scale = sparse.diags_array(links.sum(1) ** -0.5)
    passing = PASSED_ON * (scale @ links @ scale)

    given = (labels[:, None] == np.arange(max(labels.max() + 1, 2))).astype(float)
    support = given
    for _ in range(SPREADING_STEPS):
        support = given + passing @ support
    return support / support.sum(0).clip(min=1) * len(labels) / given.any(0).sum()


def _links(vectors: Tensor) -> sparse.csr_array:
    """Return the symmetric weights (n, n) between the recordings and their nearest neighbours."""
    count, unit = len(vectors), normalize(vectors.double().nan_to_num(), dim=1)
    neighbours = min(NEIGHBOURS, count - 1)

    nearest = []
    for first in range(0, count, COMPARED_AT_ONCE):
        distances = (1 - unit[first : first + COMPARED_AT_ONCE] @ unit.T).clamp(min=1e-12)
        distances.diagonal(first).fill_(math.inf)  # no recording is its own neighbour
        nearest.append(distances.topk(neighbours, largest=False))
    distances, columns = (torch.cat(each).cpu() for each in zip(*nearest, strict=True))

    weights = (-FALL_OFF * distances / distances[:, -1:]).exp()
    places = np.arange(count).repeat(neighbours), columns.flatten().numpy()
    links = sparse.csr_array((weights.flatten().numpy(), places), shape=(count, count))
    return links + links.T
