"""Supervised training, alone or together with the PDE loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from datamodules.batches import Batch
from datamodules.catalogue import Recording
from datamodules.settings import DataSettings
from lightning_app.processes.share import Share
from lightning_app.tasks.base import Task
from lightning_app.tasks.encoding import Clips, Readout, encode, read_out, readout_width
from lightning_app.tasks.geometry import measure, pooled
from lightning_app.tasks.pde import make_solver, pde_loss
from lightning_app.tasks.settings import PointModel, SkeletonModel, TaskSettings
from lightning_app.tasks.votes import Scores, accuracy
from motion_pde.backbone import Backbone
from motion_pde.solver import SolverSettings
from motion_pde.temporal import TemporalHead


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

    def make_neck(self, encoder: Any) -> tuple[nn.Module | None, int]:
        """A module to take the read-out's place, if there is one, and the width that it gives."""
        return None, 0


@dataclass
class PointClassifier(ClassifierSettings, PointModel):
    """Motion PointNet with a linear head.

    Args:
        temporal_head: Channels of a convolution along time, in front of the linear head. The paper
            has none. A probe leaves it out.
    """

    temporal_head: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("temporal_head", 0, 65_536)

    def make_neck(self, encoder: Any) -> tuple[nn.Module | None, int]:
        if self.temporal_head:
            head = TemporalHead(encoder.width, self.temporal_head)
            return head, head.width
        return encoder.make_neck() if isinstance(encoder, Backbone) else (None, 0)


@dataclass
class SkeletonClassifier(ClassifierSettings, SkeletonModel):
    """The skeleton transformer with a linear head."""


@dataclass
class EndToEndSettings(SolverSettings, PointClassifier):
    """The classifier and the PDE solver.

    Args:
        pde_weight: Weight of the PDE loss beside the cross-entropy.
    """

    pde_weight: float = 0.1

    def __post_init__(self) -> None:
        SolverSettings.__post_init__(self)
        PointClassifier.__post_init__(self)
        self.require("pde_weight", 0, math.inf)


class Head(nn.Module):
    """A linear classifier. Only a probe moves `centre` and `spread` from 0 and 1.

    A read-out that is several `tokens` wide is divided by that number, so that one learning rate
    suits every read-out.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, tokens: float, classes: int, dropout: float) -> None:
        super().__init__()
        self.tokens = tokens
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.dropout, self.linear = nn.Dropout(dropout), nn.Linear(width, classes)
        nn.init.zeros_(self.linear.weight)  # maxima over many tokens are large and all positive

    def forward(self, vectors: Tensor, share: Share | None = None) -> Tensor:
        """(batch, width) to logits (batch, classes). Dropout needs the rows' `share` of a step."""
        vectors = (vectors - self.centre) / (self.spread * self.tokens)
        if share and self.dropout.p:
            vectors = vectors * share.own(
                self.dropout(vectors.new_ones(share.total, len(self.centre)))
            )
        return self.linear(vectors)


class Finetune(Task):
    """The encoder and a linear head on each read-out. Only the first head trains the encoder."""

    takes_neck: ClassVar[bool] = True

    def __init__(self, settings: ClassifierSettings, data: DataSettings) -> None:
        super().__init__(settings, data)
        self.neck, own_width = settings.make_neck(self.encoder) if self.takes_neck else (None, 0)
        self.heads = nn.ModuleDict()
        for name in settings.readouts:
            width = own_width or readout_width(name, self.encoder)
            tokens = 1 if own_width else width / self.encoder.width
            self.heads[name] = Head(width, tokens, self.classes, settings.dropout)
        self.encoder.requires_grad_(settings.readouts[0] != "raw")

    def logits(
        self, readout: Readout, features: Tensor, clips: Clips, share: Share | None = None
    ) -> Tensor:
        """(batch, classes) from `features` (batch, time, place, channel)."""
        vectors = read_out(readout, features, clips) if self.neck is None else self.neck(features)
        return self.heads[readout](vectors, share)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = encode(self.encoder, batch.clips)
        return self.with_loss_term(self.classify(features, batch), features, batch)

    def classify(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The loss and the accuracy for `features` (batch, time, place, channel)."""
        clips, labels, share = batch.clips, batch.labels, Share(*batch.span)
        logits = [
            self.logits(name, features.detach() if later else features, clips, share)
            for later, name in enumerate(self.settings.readouts)
        ]
        smoothing = self.settings.label_smoothing
        losses = [cross_entropy(row, labels, label_smoothing=smoothing) for row in logits]
        right = logits[0].argmax(1) == labels
        loss, right = share.mean(torch.stack([torch.stack(losses).sum(), right.float().mean()]))
        return {"loss": loss, "accuracy": right}

    def describe(self, clips: Clips, reference: bool = False) -> dict[str, Tensor]:
        features = encode(self.encoder, clips)
        logits = {name: self.logits(name, features, clips) for name in self.settings.readouts}
        vectors = {name: rows.softmax(1) for name, rows in logits.items()}
        if isinstance(self.settings, PointModel):
            return pooled(features) | {"logits": logits["max"]} | vectors
        return vectors

    def score(self, recordings: Sequence[Recording], vectors: dict[str, Tensor]) -> Scores:
        scores = Scores(recordings, vectors[self.settings.readouts[0]], {})
        if "mean" in vectors:
            scores.measures["mean_readout_accuracy"] = accuracy(recordings, vectors["mean"])
        if "logits" in vectors:
            table_1 = measure({name: vectors[name] for name in ("spatial", "temporal", "logits")})
            scores.measures |= {name: float(value) for name, value in table_1.items()}
        return scores


class EndToEnd(Finetune):
    """Classification plus the PDE loss."""

    def __init__(self, settings: EndToEndSettings, data: DataSettings) -> None:
        super().__init__(settings, data)
        self.solver = make_solver(self.encoder, data.frames, settings)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = encode(self.encoder, batch.clips)
        values = self.classify(features, batch)
        pde = pde_loss(self.solver, features, Share(*batch.span))
        total = values["loss"] + self.settings.pde_weight * pde
        values |= {"loss": total, "cross_entropy": values["loss"], "pde": pde}
        return self.with_loss_term(values, features, batch)
