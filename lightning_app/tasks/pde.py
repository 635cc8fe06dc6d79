"""Self-supervised training on the PDE loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from datamodules.catalogue import Recording
from lightning_app.tasks.base import Task, TaskSettings
from lightning_app.tasks.classify import pool
from lightning_app.tasks.votes import Scores
from motion_pde.losses import alignment, uniformity
from motion_pde.solver import PDESolver, SolverSettings


@dataclass
class PretrainSettings(SolverSettings, TaskSettings):
    """The encoder and the PDE solver."""

    def __post_init__(self) -> None:
        SolverSettings.__post_init__(self)
        TaskSettings.__post_init__(self)


class Pretrain(Task):
    """Uses no labels to train. It is scored by each recording's nearest training recording."""

    Settings = PretrainSettings
    needs_training_labels = True

    def __init__(self, settings: PretrainSettings, classes: int, frames: int) -> None:
        super().__init__(settings, classes, frames)
        self.solver = PDESolver(self.encoder.width, frames, self.encoder.places, settings)

    def losses(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        vectors = self.describe(features.detach().float())
        return {"loss": self.solver.loss(features), **measure(vectors)}

    def describe(self, features: Tensor) -> Tensor:
        """Side by side: the clip's feature, its mean spatial token and its mean temporal token."""
        return torch.cat([pool(features), features.amax(1).mean(1), features.amax(2).mean(1)], 1)

    def score(self, recordings: Sequence[Recording], vectors: Tensor) -> Scores:
        subjects = self.data.settings.subjects("train")
        known = torch.tensor([recording.subject in subjects for recording in recordings])
        labels = torch.tensor([recording.label for recording in recordings])
        features = normalize(vectors[:, : self.encoder.width], dim=1)
        nearest = (features[~known] @ features[known].T).argmax(1)
        return Scores(
            [recording for recording in recordings if recording.subject not in subjects],
            one_hot(labels[known][nearest], self.classes).float(),
            {name: float(value) for name, value in measure(vectors[~known]).items()},
        )


def measure(vectors: Tensor) -> dict[str, Tensor]:
    """Eq. 1 for vectors (n, 3 * channel) as `Pretrain.describe` lays them out."""
    whole, spatial, temporal = vectors.chunk(3, 1)
    return {
        "alignment": alignment(spatial, temporal),
        "uniformity": uniformity(whole),
        "uniformity_spatial": uniformity(spatial),
        "uniformity_temporal": uniformity(temporal),
    }
