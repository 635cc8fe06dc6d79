"""The tasks for point cloud video, with their objectives and scorers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.batches import Batch
from datamodules.errors import InputError
from datamodules.settings import DataSettings, PointDataSettings
from datamodules.spacing import thinned
from lightning_app.config.settings import EndToEndSettings, PointPretrainSettings
from lightning_app.network.building import ClipShape
from lightning_app.network.classifier import Network
from lightning_app.network.encoders import encode, trial
from lightning_app.scores import Scores
from lightning_app.tasks.arguments import task_for
from lightning_app.tasks.objectives import (
    Classification,
    CustomObjective,
    Losses,
    Objective,
    Progress,
)
from lightning_app.tasks.scorers import RecordingScorer, Scorer, ScoringPass, TimelineScorer
from lightning_app.tasks.task import Task
from motion_pde.losses import alignment, uniformity
from motion_pde.motion import MotionSolver
from motion_pde.solver import PDESolver

MAX_UNIFORMITY_ROWS = 2048  # uniformity compares all pairs of rows


@task_for("point_cloud", "end_to_end", pde_weight=0.0)
class PointClassifier(Task):
    """Motion PointNet with a linear head. It has the PDE loss if it is given a `pde_weight`."""

    @property
    def stage_name(self) -> str:
        return "end_to_end" if getattr(self.settings, "pde_weight", 0) else "finetune"

    def make_objective(self) -> Objective:
        if self.stage_name == "finetune":
            return Classification(self.settings)
        return EndToEnd(self.settings, self.network, self.clip_shape)

    def make_scorer(self) -> Scorer:
        return PointVote()


@task_for("point_cloud", "pretrain")
class PDEPretraining(Task):
    """Self-supervised training of a point cloud encoder, on the PDE loss."""

    def make_objective(self) -> Objective:
        if self.settings.objective:
            return CustomObjective(self.settings, self.network)
        return PDELoss(self.settings, self.network, self.clip_shape)

    def make_scorer(self) -> Scorer:
        return PointNeighbours()


@task_for("point_cloud", "probe")
class PointProbe(Task):
    """A linear classifier on a frozen point cloud encoder.

    Given no `weights` it is the untrained control, whose statistics are first fitted to the data.
    """

    def make_objective(self) -> Objective:
        return Classification(self.settings)

    def make_scorer(self) -> Scorer:
        return PointVote()


@task_for("point_cloud", "detect")
class PointDetector(Task):
    """Finds actions in untrimmed depth or point clouds, by classifying the window of each frame."""

    def make_objective(self) -> Objective:
        return Classification(self.settings)

    def make_scorer(self) -> Scorer:
        return TimelineScorer()


class PDELoss(Objective):
    """The contrastive PDE loss: ours on the motion field, or the paper's."""

    def __init__(
        self,
        settings: PointPretrainSettings | EndToEndSettings,
        network: Network,
        clip_shape: ClipShape | None,
    ) -> None:
        encoder: Any = network.encoder
        times, points = clip_shape or (0, 0)
        if settings.backbone:  # which may give fewer times than the clips have frames
            _, times, places, _ = trial(encoder, torch.zeros(1, times, points, 3)).features.shape
        else:
            places = encoder.places

        self.solver: MotionSolver | PDESolver
        if settings.pde_loss == "paper":
            kernels = settings.encoder.kernels
            self.solver = PDESolver(encoder.width, times, places, settings, kernels)
        else:
            self.solver = MotionSolver(encoder.width, times, places, settings)
        self.is_alone = isinstance(settings, PointPretrainSettings)
        self.has_centred_clips = True

    def parts(self) -> dict[str, nn.Module]:
        return {"solver": self.solver}

    def prepare_for(self, data: DataSettings) -> list[str]:
        assert isinstance(data, PointDataSettings)
        self.has_centred_clips = data.normalisation != "fixed"
        if isinstance(self.solver, PDESolver):
            return []

        if data.frames == 1 and (self.is_alone or data.clips_per_batch == 1):
            raise InputError("--data.frames: the PDE loss needs at least 2 frames to see a motion")
        warnings = []
        if self.is_alone and data.views == 1:
            warnings.append(
                "with --data.clips_per_recording 1, pretraining has no other view to learn"
            )
        if self.is_alone and data.batch_size == 1:
            warnings.append("with --data.batch_size 1, pretraining has no recordings to tell apart")
        return warnings

    def losses(self, network: Network, batch: Batch, progress: Progress) -> Losses:
        features, gather = encode(network.encoder, batch), batch["local"].gather
        vectors = {name: gather(rows) for name, rows in pooled(features.detach().float()).items()}
        parts = self.of_features(features, batch)
        return Losses({"loss": parts.pop("pde"), **parts, **geometry(vectors)}, features)

    def of_features(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Return the whole batch's `pde` and its parts.

        Args:
            features: This rank's, as (batch, time, place, channel).
        """
        solver, clips, local = self.solver, batch["clips"], batch["local"]
        draws = solver.slots if isinstance(solver, PDESolver) else sum(features.shape[1:3])
        scores = torch.rand(local.total, draws, device=features.device)[local.rows]
        if isinstance(solver, PDESolver):
            return {"pde": local.mean(solver.loss(features, scores, local.gather(features)))}

        if not self.has_centred_clips:  # the body might stand beside the field's grid
            clips = clips - clips.mean((1, 2), keepdim=True)
        views = batch.get("clips_per_recording", 1)
        return solver.losses(clips, features, views, scores, local.gather)


class EndToEnd(Classification):
    """The cross-entropy, plus `pde_weight` times the PDE loss or the user's own objective."""

    def __init__(
        self, settings: EndToEndSettings, network: Network, clip_shape: ClipShape | None
    ) -> None:
        super().__init__(settings)
        self.weight = settings.pde_weight
        self.auxiliary: CustomObjective | PDELoss
        if settings.objective:
            self.auxiliary = CustomObjective(settings, network)
        else:
            self.auxiliary = PDELoss(settings, network, clip_shape)

    def parts(self) -> dict[str, nn.Module]:
        return self.auxiliary.parts()

    def prepare_for(self, data: DataSettings) -> list[str]:
        return self.auxiliary.prepare_for(data)

    def losses(self, network: Network, batch: Batch, progress: Progress) -> Losses:
        supervised, features = super().losses(network, batch, progress)
        assert features is not None
        if isinstance(self.auxiliary, PDELoss):
            parts = self.auxiliary.of_features(features, batch)
            auxiliary = parts["pde"]
        else:
            parts = self.auxiliary.losses(network, batch, progress).values
            auxiliary = parts["objective"] = parts.pop("loss")

        total = supervised["loss"] + self.weight * auxiliary
        values = supervised | {"loss": total, "cross_entropy": supervised["loss"]}
        for name, value in parts.items():
            values[f"objective_{name}" if name in values else name] = value
        return Losses(values, features)


class PointVote(RecordingScorer):
    """Labels a recording by the vote of its windows, and measures the geometry of Table 1."""

    def clip_vectors(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        features = network.encode(batch)
        logits = network.logits("max", features, batch)
        return pooled(features) | {
            "logits": logits,
            "vote": network.vote(logits),
            "mean_probabilities": logits.softmax(1),
            "compared": network.compared_vectors(features, batch),
        }

    def score(self, network: Network, found: ScoringPass) -> Scores:
        vectors = found.recordings.vectors
        measured = geometry({name: vectors[name] for name in ("spatial", "temporal", "logits")})
        measures = {name: float(value) for name, value in measured.items()}
        return Scores(found.recordings, network.outcome(vectors["vote"]), measures)


class PointNeighbours(RecordingScorer):
    """Labels a recording as its nearest training recording, and measures the same geometry."""

    def clip_vectors(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        return pooled(encode(network.encoder, batch))

    def score(self, network: Network, found: ScoringPass) -> Scores:
        measures = {
            name: float(value) for name, value in geometry(found.recordings.vectors).items()
        }
        return Scores(found.recordings, found.nearest_labels("max"), measures)


def pooled(features: Tensor) -> dict[str, Tensor]:
    """Return each clip's feature and its mean spatial and temporal tokens, as (batch, channel).

    Args:
        features: (batch, time, place, channel).
    """
    spatial, temporal = features.amax(1), features.amax(2)
    return {"max": spatial.amax(1), "spatial": spatial.mean(1), "temporal": temporal.mean(1)}


def geometry(vectors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return how some vectors (n, d) lie on the sphere (Eq. 1).

    That is the alignment of `spatial` with `temporal`, and the uniformity of each kind of vector.
    """
    measures = {"alignment": alignment(vectors["spatial"], vectors["temporal"])}
    for name, rows in vectors.items():
        key = "uniformity" if name == "max" else f"uniformity_{name}"
        measures[key] = uniformity(thinned(rows, MAX_UNIFORMITY_ROWS))
    return measures
