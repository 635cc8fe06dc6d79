"""Supervised training, alone or together with the PDE loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from datamodules.catalogue import Recording
from lightning_app.tasks.base import Task, TaskSettings
from lightning_app.tasks.votes import Scores
from motion_pde.solver import PDESolver, SolverSettings


@dataclass
class ClassifierSettings(TaskSettings):
    """The classifier.

    Args:
        dropout: Dropout in front of the linear head.
        label_smoothing: Label smoothing of the cross-entropy.
    """

    dropout: float = 0.2
    label_smoothing: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("dropout", 0, 1)
        self.require("label_smoothing", 0, 1)


@dataclass
class EndToEndSettings(SolverSettings, ClassifierSettings):
    """The classifier and the PDE solver.

    Args:
        pde_weight: Weight of the PDE loss beside the cross-entropy.
    """

    pde_weight: float = 0.1

    def __post_init__(self) -> None:
        SolverSettings.__post_init__(self)
        ClassifierSettings.__post_init__(self)
        self.require("pde_weight", 0, math.inf)


def pool(features: Tensor) -> Tensor:
    """A clip's feature (batch, channel): the maximum of its (batch, time, place, channel)."""
    tokens = features.flatten(1, 2)
    # max has the cheaper gradient, and amax the cheaper forward pass.
    return tokens.max(1).values if tokens.requires_grad else tokens.amax(1)


class Head(nn.Module):
    """A linear classifier. Only a probe moves `centre` and `spread` from 0 and 1."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.dropout, self.linear = nn.Dropout(dropout), nn.Linear(width, classes)
        nn.init.zeros_(self.linear.weight)  # maxima over many tokens are large and all positive

    def forward(self, features: Tensor) -> Tensor:
        """Tokens (batch, time, place, channel) to logits (batch, classes)."""
        return self.linear(self.dropout((pool(features) - self.centre) / self.spread))


class Finetune(Task):
    """The encoder and a linear head, trained on labels."""

    Settings = ClassifierSettings

    def __init__(self, settings: ClassifierSettings, classes: int, frames: int) -> None:
        super().__init__(settings, classes, frames)
        self.head = Head(self.encoder.width, classes, settings.dropout)

    def losses(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits, smoothing = self.head(features), self.settings.label_smoothing
        return {
            "loss": nn.functional.cross_entropy(logits, labels, label_smoothing=smoothing),
            "accuracy": (logits.argmax(1) == labels).float().mean(),
        }

    def describe(self, features: Tensor) -> Tensor:
        return self.head(features).softmax(1)

    def score(self, recordings: Sequence[Recording], vectors: Tensor) -> Scores:
        return Scores(recordings, vectors, {})


class EndToEnd(Finetune):
    """Classification plus the PDE loss."""

    Settings = EndToEndSettings

    def __init__(self, settings: EndToEndSettings, classes: int, frames: int) -> None:
        super().__init__(settings, classes, frames)
        self.solver = PDESolver(self.encoder.width, frames, self.encoder.places, settings)

    def losses(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        values, pde = super().losses(features, labels), self.solver.loss(features)
        total = values["loss"] + self.settings.pde_weight * pde
        return {**values, "loss": total, "cross_entropy": values["loss"], "pde": pde}
