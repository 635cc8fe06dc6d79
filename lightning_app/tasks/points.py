"""The tasks for point cloud video."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from datamodules.batches import Batch
from datamodules.errors import InputError
from datamodules.module import ActionDataModule
from lightning_app.networks.backbones import trial
from lightning_app.networks.encoding import encode
from lightning_app.networks.network import Network, Vote
from lightning_app.networks.settings import PointNetworkSettings, settings_of
from lightning_app.tasks.classification import Classification, Probe
from lightning_app.tasks.geometry import measure, pooled
from lightning_app.tasks.guards import check_pde_loss
from lightning_app.tasks.metrics import Recordings, Scores
from lightning_app.tasks.optimisation import require_within
from lightning_app.tasks.pretraining import ObjectiveSettings, Pretraining, all_because
from lightning_app.tasks.task import Task
from motion_pde.motion import MotionSolver
from motion_pde.solver import PDESolver, SolverSettings

REPLACED = "an objective of your own takes the solver's place"


@dataclass(eq=False, repr=False, kw_only=True)
class PointTask(Task, PointNetworkSettings):
    """What the tasks for point clouds share."""

    has_centred_clips = True

    def adapt_to(self, data: ActionDataModule) -> None:
        super().adapt_to(data)
        self.has_centred_clips = getattr(data, "normalisation", None) != "fixed"
        if self.is_new and hasattr(self, "solver"):
            settings = settings_of(SolverSettings, self)
            self.warn(check_pde_loss(settings, data, self.self_supervised))

    def missing_arguments(self) -> list[str]:
        needs_shape = self.backbone or vars(self).get("target") == "temporal"
        return [name for name in super().missing_arguments() if needs_shape or name != "clip_shape"]

    def make_solver(self) -> MotionSolver | PDESolver:
        encoder: Any = self.require_network().encoder
        frames, points = self.clip_shape or (0, 0)
        if self.backbone:  # which may give fewer times than the clips have frames
            _, times, places, _ = trial(encoder, torch.zeros(1, frames, points, 3)).features.shape
        else:
            times, places = frames, encoder.places
        settings = settings_of(SolverSettings, self)
        if settings.pde_loss == "paper":
            return PDESolver(encoder.width, times, places, settings, self.encoder.kernels)
        return MotionSolver(encoder.width, times, places, settings)

    def pde_losses(
        self, solver: MotionSolver | PDESolver, features: Tensor, batch: Batch
    ) -> dict[str, Tensor]:
        """The whole batch's `pde` and its parts, from this rank's features (n, time, place, c)."""
        clips, local, views = batch["clips"], batch["local"], batch.get("clips_per_recording", 1)
        draws = solver.slots if isinstance(solver, PDESolver) else sum(features.shape[1:3])
        scores = torch.rand(local.total, draws, device=features.device)[local.rows]
        if isinstance(solver, PDESolver):
            return {"pde": local.mean(solver.loss(features, scores, local.gather(features)))}
        if not self.has_centred_clips:  # the body might stand beside the field's grid
            clips = clips - clips.mean((1, 2), keepdim=True)
        return solver.losses(clips, features, views, scores, local.gather)


@dataclass(eq=False, repr=False, kw_only=True)
class PointClassification(PointTask, Classification):
    """Classification that also measures the alignment and uniformity of Table 1.

    Args:
        vote: What is averaged over a recording's windows. The literature takes the probability.
    """

    vote: Vote = "probability"

    def build(self) -> None:
        super().build()
        self.network.voting = self.vote

    def describe(self, batch: Batch) -> dict[str, Tensor]:
        features = encode(self.network.encoder, batch)
        logits = self.network.logits("max", features, batch)
        votes = {"max": self.network.vote(logits), "mean_probabilities": logits.softmax(1)}
        return pooled(features) | {"logits": logits} | votes

    def score(self, recordings: Recordings, references: Recordings) -> Scores:
        measured = {name: recordings.vectors[name] for name in ("spatial", "temporal", "logits")}
        measures = {name: float(value) for name, value in measure(measured).items()}
        return Scores(recordings, self.network.outcome(recordings.vectors["max"]), measures)


@dataclass(eq=False, repr=False, kw_only=True)
class PointClassifier(PointClassification, SolverSettings, ObjectiveSettings):
    """Motion PointNet with a linear head, trained with or without the PDE loss.

    Args:
        temporal_head: Channels of a convolution along time, in front of the linear head. The paper
            has none. By default there is one if the starting weights have one.
        pde_weight: Weight of the PDE loss, or of your own objective, beside the cross-entropy.
            With 0 there is no solver.
    """

    temporal_head: int | None = None
    pde_weight: float = 0.0

    @property
    def stage(self) -> str:
        return "end_to_end" if self.pde_weight else "finetune"

    @classmethod
    def unused_arguments(cls, arguments: Mapping[str, Any]) -> dict[str, str]:
        if not arguments.get("pde_weight"):
            return all_because(SolverSettings, "pde_weight is 0")
        return all_because(SolverSettings, REPLACED) if arguments["objective"] else {}

    def take_shape(self, shape: dict[str, Any]) -> None:
        super().take_shape(shape)
        if self.temporal_head is None:
            self.temporal_head = shape.get("temporal_head")

    def check_arguments(self) -> None:
        super().check_arguments()
        SolverSettings.__post_init__(self)
        self.temporal_head = self.temporal_head or 0
        require_within(self, "temporal_head", 0, 65_536)
        require_within(self, "pde_weight", 0, math.inf)
        if self.objective and not self.pde_weight:
            raise ValueError("objective has no effect, because pde_weight is 0")

    def adapt_to(self, data: ActionDataModule) -> None:
        super().adapt_to(data)
        if self.temporal_head and data.clips_per_batch < 2 and self.is_new:
            raise InputError("--data.batch_size: --model.temporal_head needs at least 2 clips")

    def make_classifier(self) -> Network:
        classes, channels = self.num_classes or 0, self.temporal_head or 0
        return self.make_network(self.clip_shape, classes, self.dropout, channels)

    def build(self) -> None:
        super().build()
        self.user_objective = self.plug_in("objective", self.network.encoder)
        if self.pde_weight and not self.objective:
            self.solver = self.make_solver()

    def losses(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        values, features = super().losses(batch)
        if not self.pde_weight:
            return values, features
        if self.objective:
            parts = self.objective_losses(batch)
            parts["objective"] = further = parts.pop("loss")
        else:
            parts = self.pde_losses(self.solver, features, batch)
            further = parts["pde"]
        total = values["loss"] + self.pde_weight * further
        own = values | {"loss": total, "cross_entropy": values["loss"]}
        return own | {f"objective_{k}" if k in own else k: v for k, v in parts.items()}, features


@dataclass(eq=False, repr=False, kw_only=True)
class PointProbe(PointClassification, Probe):
    """A linear classifier on a frozen point cloud encoder."""


@dataclass(eq=False, repr=False, kw_only=True)
class PDEPretraining(PointTask, Pretraining, SolverSettings):
    """Self-supervised training of a point cloud encoder, on the PDE loss."""

    @classmethod
    def unused_arguments(cls, arguments: Mapping[str, Any]) -> dict[str, str]:
        return all_because(SolverSettings, REPLACED) if arguments["objective"] else {}

    def check_arguments(self) -> None:
        super().check_arguments()
        SolverSettings.__post_init__(self)

    def build(self) -> None:
        super().build()
        if not self.objective:
            self.solver = self.make_solver()

    def losses(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor | None]:
        if self.objective:
            return self.objective_losses(batch), None
        features, local = encode(self.network.encoder, batch), batch["local"]
        vectors = {name: local.gather(v) for name, v in pooled(features.detach().float()).items()}
        parts = self.pde_losses(self.solver, features, batch)
        return {"loss": parts.pop("pde"), **parts, **measure(vectors)}, features

    def describe(self, batch: Batch) -> dict[str, Tensor]:
        return pooled(encode(self.network.encoder, batch))

    def score(self, recordings: Recordings, references: Recordings) -> Scores:
        measures = {name: float(value) for name, value in measure(recordings.vectors).items()}
        return Scores(recordings, self.look_up("max", recordings, references), measures)
