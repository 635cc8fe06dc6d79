"""What turns a classifier's vote into an answer: a label with its probability, or none of these.

A recording gets no label if nobody moves in it, unless its likeliest class is a held pose. Nor does
it if its feature lies far from those of that class's training recordings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lightning_app.network.classifier import Assessment, Network
from lightning_app.prediction import STILL, UNKNOWN, Prediction

WHITENED_DIRECTIONS = 64


@dataclass(frozen=True, eq=False)
class ClassMeans:
    """Where each class lies among the features, once the scatter within classes is whitened.

    Attributes:
        centre: (d,), the mean of the classes' means.
        directions: (rank, d), those in which the recordings of one class differ most. Each is as
            long as the square root of the share that whitening takes away along it.
        means: (classes, d), centred. That of a class with no recordings is 0.
    """

    centre: Tensor
    directions: Tensor
    means: Tensor

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor, classes: int) -> Self:
        """Return the means of `features` (n, d), by their `labels` (n,)."""
        counts = labels.bincount(minlength=classes)[:, None]
        sums = features.new_zeros(classes, features.shape[1]).index_add(0, labels, features)
        means, is_present = sums / counts.clamp(min=1), counts > 0
        centre = (means * is_present).sum(0) / is_present.sum()

        # The mean variance is added in every direction, as few recordings show few directions.
        _, values, directions = torch.linalg.svd(features - means[labels], full_matrices=False)
        variances = values.square()
        floor = variances.sum() / features.shape[1] + torch.finfo(features.dtype).tiny
        removed = 1 - (floor / (variances + floor)).sqrt()
        directions = (removed.sqrt()[:, None] * directions)[:WHITENED_DIRECTIONS].clone()
        return cls(centre, directions, (means - centre) * is_present)

    def likeness(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the cosine (n,) between whitened `features` (n, d) and their `labels`' means."""
        centred = features.to(self.centre) - self.centre
        return (self._whitened(centred) * self._whitened(self.means[labels])).sum(1)

    def _whitened(self, centred: Tensor) -> Tensor:
        return normalize(centred - centred @ self.directions.T @ self.directions)


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a classifier has measured on its training recordings, once it was trained.

    The defaults serve a model that has measured nothing. They only refuse someone who is still.

    Attributes:
        held_poses: The labels of the classes whose training recordings show no movement.
        readout: The read-out on which the rest was measured.
        temperature: Divides the logarithms of the vote's probabilities.
        means: The classes' features, or None if there were too few recordings to set a threshold.
        threshold: The least likeness to its likeliest class at which a recording gets a label.
        unmeasured: The labels to which the threshold does not apply. Their recordings are all of
            one subject or fold, so it is not known how far a new person's lie from them.
    """

    held_poses: list[int] = field(default_factory=list)
    readout: str | None = None
    temperature: float = 1.0
    means: ClassMeans | None = None
    threshold: float = -1.0
    unmeasured: list[int] = field(default_factory=list)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any] | None, network: Network) -> Self:
        """Return what `to_stored` gave, as far as it holds for the read-out of this `network`."""
        calibration = cls(**(stored or {}))
        if not stored or calibration.readout != network.readouts[0]:
            return cls(calibration.held_poses)
        return replace(calibration, means=stored["means"] and ClassMeans(**stored["means"]))

    def to_stored(self) -> dict[str, Any]:
        """Return it as tensors and plain values, for a checkpoint."""
        return asdict(self)

    def calibrated(self, probabilities: Tensor) -> Tensor:
        """Return a vote's `probabilities` (..., classes) at the temperature, in the same order."""
        if self.temperature == 1:
            return probabilities
        return (probabilities.log() / self.temperature).softmax(-1)

    def reason_for_no_label(self, assessment: Assessment, moves: bool) -> str | None:
        """Return why a recording gets no label, or None if it gets that of its likeliest class."""
        best = assessment.probabilities.argmax()[None].cpu()
        if not moves and int(best) not in self.held_poses:
            return STILL
        if self.means is None or int(best) in self.unmeasured:
            return None
        likeness = self.means.likeness(assessment.feature[None], best)
        return UNKNOWN if likeness < self.threshold else None

    def answer(self, classes: Sequence[str], assessment: Assessment, moves: bool) -> Prediction:
        """Return the prediction for a recording, given whether anyone `moves` in it."""
        probabilities = self.calibrated(assessment.probabilities).numpy()
        guess = Prediction.from_probabilities(classes, probabilities)
        reason = self.reason_for_no_label(assessment, moves)
        return guess.withdrawn(reason) if reason else guess
