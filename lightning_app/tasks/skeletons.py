"""The tasks for skeletons, with their objective and scorers."""

import logging
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor, nn
from torch.nn.functional import normalize

from datamodules.batches import Batch
from lightning_app.config.settings import SkeletonPretrainSettings
from lightning_app.network.classifier import Network
from lightning_app.network.encoders import Inputs, encode, read_out
from lightning_app.scores import Scores, accuracy
from lightning_app.tasks.arguments import task_for
from lightning_app.tasks.metrics import Spectrum
from lightning_app.tasks.objectives import (
    Classification,
    CustomObjective,
    Losses,
    Objective,
    Progress,
)
from lightning_app.tasks.scorers import RecordingScorer, Scorer, ScoringPass, TimelineScorer
from lightning_app.tasks.task import Task
from skeleton_idem.coding import effective_rank, singular_values
from skeleton_idem.encoder import PatchEncoder
from skeleton_idem.generation import Adaptation, Generation
from skeleton_idem.learner import Learner

COLLAPSED_SHARE = 0.1  # of the greatest effective rank that the features could have

log = logging.getLogger(__name__)


@task_for("skeleton", "finetune")
class SkeletonClassifier(Task):
    """The skeleton transformer, or another backbone, with a linear head."""

    def make_objective(self) -> Objective:
        return Classification(self.settings)

    def make_scorer(self) -> Scorer:
        return SkeletonVote()


@task_for("skeleton", "pretrain")
class IdempotentPretraining(Task):
    """Self-supervised training of a skeleton encoder, by idempotent diffusion.

    Each body in a clip is one training example.
    """

    def make_objective(self) -> Objective:
        if self.settings.objective:
            return CustomObjective(self.settings, self.network)
        return IdempotentDiffusion(self.settings, self.network)

    def make_scorer(self) -> Scorer:
        objective = self.objective
        if not isinstance(objective, IdempotentDiffusion):
            return SkeletonNeighbours(CollapseAlarm(advice=""))
        if not self.settings.adapt:
            return SkeletonNeighbours(objective.alarm)
        return SkeletonNeighbours(objective.alarm, objective.learner, self.settings.adaptation)


@task_for("skeleton", "probe")
class SkeletonProbe(Task):
    """A linear classifier on a frozen skeleton encoder.

    Given no `weights` it is the untrained control, whose statistics are first fitted to the data.
    """

    def make_objective(self) -> Objective:
        return Classification(self.settings)

    def make_scorer(self) -> Scorer:
        return SkeletonVote()


@task_for("skeleton", "detect")
class SkeletonDetector(Task):
    """Finds actions in untrimmed skeletons, by classifying the window of each frame."""

    def make_objective(self) -> Objective:
        return Classification(self.settings)

    def make_scorer(self) -> Scorer:
        return TimelineScorer()


class CollapseAlarm:
    """Warns once if the features have collapsed to a few directions, and gives some `advice`."""

    def __init__(self, advice: str) -> None:
        self.advice, self.has_warned = advice, False

    def check(self, values: Tensor, progress: Progress) -> None:
        """Look at the features' singular `values` (n,)."""
        if self.has_warned or progress.step <= progress.total / 2:
            return  # an untrained encoder's rank is always low

        rank, size = float(effective_rank(values)), len(values)
        if rank < max(COLLAPSED_SHARE * size, min(1.5, size)):
            self.has_warned = True
            text = "Warning: the features have collapsed to an effective rank of %.1f out of %d. %s"
            log.warning(text, rank, size, self.advice)


class IdempotentDiffusion(Objective):
    """The diffusion learner's losses. It also follows the spectrum of each epoch's features."""

    def __init__(self, settings: SkeletonPretrainSettings, network: Network) -> None:
        self.learner = Learner(_patch_encoder(network), settings)
        self.spectrum = Spectrum(network.encoder.width)
        self.alarm = CollapseAlarm("Raise --model.coding_weight, or lower the idempotency weights.")

    def parts(self) -> dict[str, nn.Module]:
        return {"learner": self.learner, "spectrum": self.spectrum}

    def losses(self, network: Network, batch: Batch, progress: Progress) -> Losses:
        local, encoder = batch["local"], _patch_encoder(network)
        terms, features = self.learner.losses(
            encoder, local.gather(batch["clips"]), _share_done(progress), local.rows, local.gather
        )
        self.spectrum.update(features)

        # DDP wants every parameter's gradient, and its own search for idle ones waits for the GPU.
        idle = sum(parameter.sum() for parameter in self.idle_parameters(progress))
        return Losses(terms | {"loss": terms["loss"] + 0 * idle})

    def idle_parameters(self, progress: Progress) -> list[Tensor]:
        if self.learner.is_idempotent_at(_share_done(progress)):
            return []
        return list(self.learner.hint.parameters())

    def start_epoch(self) -> None:
        self.spectrum.reset()

    def epoch_summary(self, progress: Progress) -> dict[str, float]:
        if not (self.spectrum.update_called and self.spectrum.total.isfinite().all()):
            return {}
        values = self.spectrum.compute().reshape(-1)
        self.alarm.check(values, progress)

        summary = {"effective_rank": float(effective_rank(values))}
        for power in range(len(values).bit_length()):
            summary[f"singular_value_{2**power}"] = float(values[2**power - 1])
        return summary

    def epoch_state(self) -> dict[str, Any]:
        return {"gram": self.spectrum.metric_state}

    def load_epoch_state(self, state: Mapping[str, Any]) -> None:
        self.spectrum.reset()
        if state.get("gram"):
            self.spectrum.merge_state(move_data_to_device(state["gram"], self.spectrum.device))


class SkeletonVote(RecordingScorer):
    """Labels a recording by the first read-out's head, and scores the mean read-out's as well."""

    def clip_vectors(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        features = encode(network.encoder, batch)
        votes: dict[str, Tensor] = {
            readout: network.vote(network.logits(readout, features, batch))
            for readout in network.readouts
        }
        return votes | {"compared": network.compared_vectors(features, batch)}

    def score(self, network: Network, found: ScoringPass) -> Scores:
        recordings = found.recordings
        measures = {
            "mean_readout_accuracy": accuracy(recordings.vectors["mean"], recordings.labels)
        }
        return Scores(recordings, recordings.vectors[network.readouts[0]], measures)


class SkeletonNeighbours(RecordingScorer):
    """Labels a recording as its nearest training recording, and measures the features' spectrum.

    Given a `learner` and an `adaptation`, it repairs each scored clip before it encodes it.
    """

    def __init__(
        self,
        alarm: CollapseAlarm,
        learner: Learner | None = None,
        adaptation: Adaptation | None = None,
    ) -> None:
        self.alarm, self.learner, self.adaptation = alarm, learner, adaptation

    def clip_vectors(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        vectors = _read_outs(network, batch)
        if self.learner is None or self.adaptation is None:
            return vectors

        unadapted = vectors[network.readouts[0]]
        if batch.get("split") != "train":
            generation = Generation(_patch_encoder(network), self.learner)
            repaired = generation.repair(batch["clips"], self.adaptation)
            vectors = _read_outs(network, batch | {"clips": repaired})
        return vectors | {"unadapted": unadapted}

    def score(self, network: Network, found: ScoringPass) -> Scores:
        recordings = found.recordings
        labels = {name: found.nearest_labels(name) for name in recordings.vectors}
        measures: dict[str, Any] = {}
        measures["mean_readout_accuracy"] = accuracy(labels["mean"], recordings.labels)
        if "unadapted" in labels:
            measures["unadapted_accuracy"] = accuracy(labels["unadapted"], recordings.labels)

        unit = normalize(recordings.vectors["mean"].double().nan_to_num(), dim=1)
        values = singular_values(unit.T @ unit / len(unit))[: len(unit)]
        self.alarm.check(values, found.progress)  # in training, masks lend rank to any encoder
        measures["effective_rank"] = float(effective_rank(values))
        measures["singular_values"] = values.round(decimals=6).tolist()
        return Scores(recordings, labels[network.readouts[0]], measures)


def _read_outs(network: Network, inputs: Inputs) -> dict[str, Tensor]:
    """Return the vectors (batch, d) of each of the network's read-outs."""
    features = encode(network.encoder, inputs)
    return {readout: read_out(readout, features, inputs) for readout in network.readouts}


def _share_done(progress: Progress) -> float:
    """Return the share of the training that is done once this step has been taken."""
    return (progress.step + 1) / progress.total


def _patch_encoder(network: Network) -> PatchEncoder:
    assert isinstance(network.encoder, PatchEncoder)
    return network.encoder
