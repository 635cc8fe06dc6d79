"""Self-supervised training of the skeleton encoder, by idempotent diffusion."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import normalize

from datamodules.batches import Batch
from datamodules.catalogue import Recording
from datamodules.skeletons.loading import Bodies
from datamodules.skeletons.settings import SkeletonSettings
from lightning_app.processes.share import Share
from lightning_app.tasks.encoding import encode, read_out
from lightning_app.tasks.neighbours import NearestNeighbour
from lightning_app.tasks.settings import SkeletonModel
from lightning_app.tasks.votes import Scores, accuracy
from skeleton_idem.coding import effective_rank, singular_values
from skeleton_idem.generation import Adaptation, Generation
from skeleton_idem.learner import Learner, LearnerSettings

COLLAPSED = 0.1  # of the greatest effective rank that the features could have

log = logging.getLogger(__name__)


@dataclass
class IdempotentSettings(LearnerSettings, SkeletonModel):
    """The encoder, the generator and their losses.

    Args:
        adapt: Repair each scored clip by zero-shot adaptation before it is labelled.
        adaptation: How that is done.
    """

    adapt: bool = False
    adaptation: Adaptation = field(default_factory=Adaptation)

    def __post_init__(self) -> None:
        LearnerSettings.__post_init__(self)
        SkeletonModel.__post_init__(self)


class IdempotentPretrain(NearestNeighbour):
    """Each body in a clip is one training example."""

    def __init__(self, settings: IdempotentSettings, data: SkeletonSettings) -> None:
        super().__init__(settings, data)
        self.learner = Learner(self.encoder, settings)
        self.steps, self.warned = math.inf, False
        self.idle: list[Tensor] = []  # parameters that the last step did not use

    def on_train_start(self) -> None:
        self.steps = self.trainer.estimated_stepping_batches

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        progress, share = (self.global_step + 1) / self.steps, Share(*batch.body_span)
        terms, features = self.learner.losses(self.encoder, batch.clips.xyz, progress, share)
        with torch.autocast(self.device.type, enabled=False):
            self.tally.add({"gram": features.float().T @ features.float()}, len(features))
        if self.loss_term:  # the learner has encoded only a part of each clip
            terms = self.with_loss_term(terms, encode(self.encoder, batch.clips), batch)
        # DDP wants every parameter's gradient, and its own search for idle ones waits for the GPU.
        early = not self.learner.is_idempotent_at(progress)
        self.idle = [*self.learner.hint.parameters()] if early else []
        return terms | {"loss": terms["loss"] + 0 * sum(tensor.sum() for tensor in self.idle)}

    def on_before_optimizer_step(self, optimizer: object) -> None:
        for parameter in self.idle:
            parameter.grad = None

    def close_epoch(self) -> dict[str, float]:
        gram, bodies = self.tally.sums.pop("gram")
        values = singular_values(gram / bodies)[:bodies]
        if self.global_step > self.steps / 2:  # an untrained encoder's rank is always low
            self._warn_of_collapse(values)
        spectrum = {"train/effective_rank": effective_rank(values)} | {
            f"train/singular_value_{2**power}": values[2**power - 1]
            for power in range(len(values).bit_length())
        }
        return super().close_epoch() | {name: float(value) for name, value in spectrum.items()}

    def describe(self, clips: Bodies, reference: bool = False) -> dict[str, Tensor]:
        vectors = self._read_out(clips)
        if self.settings.adapt:
            unadapted = vectors[self.settings.readout]
            if not reference:
                generation = Generation(self.encoder, self.learner)
                repaired = generation.repair(clips.xyz, self.settings.adaptation)
                vectors = self._read_out(clips._replace(xyz=repaired))
            vectors["unadapted"] = unadapted
        return vectors

    def score(self, recordings: Sequence[Recording], vectors: dict[str, Tensor]) -> Scores:
        labels = {name: self.look_up(rows) for name, rows in vectors.items()}
        scores = Scores(recordings, labels[self.settings.readout], {})
        scores.measures["mean_readout_accuracy"] = accuracy(recordings, labels["mean"])
        if "unadapted" in labels:
            scores.measures["unadapted_accuracy"] = accuracy(recordings, labels["unadapted"])
        unit = normalize(vectors["mean"][-len(recordings) :].double().nan_to_num(), dim=1)
        values = singular_values(unit.T @ unit / len(unit))[: len(unit)]
        if self.global_step > self.steps / 2:
            self._warn_of_collapse(values)  # in training, random masks lend rank to any encoder
        scores.measures["effective_rank"] = float(effective_rank(values))
        scores.measures["singular_values"] = values.round(decimals=6).tolist()
        return scores

    def _read_out(self, clips: Bodies) -> dict[str, Tensor]:
        features = encode(self.encoder, clips)
        return {name: read_out(name, features, clips) for name in self.settings.readouts}

    def _warn_of_collapse(self, values: Tensor) -> None:
        rank = float(effective_rank(values))
        if rank < max(COLLAPSED * len(values), min(1.5, len(values))) and not self.warned:
            self.warned = True
            log.warning(
                "Warning: the features have collapsed to an effective rank of %.1f out of %d. "
                "Raise --model.coding_weight, or lower the idempotency weights.",
                rank,
                len(values),
            )
