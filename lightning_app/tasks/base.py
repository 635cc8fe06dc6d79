"""What every stage shares: the encoder, the optimiser and scoring by vote."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities import move_data_to_device
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from datamodules.batches import Batch, Scored
from datamodules.catalogue import Recording
from datamodules.module import ActionData
from datamodules.settings import DataSettings, Split
from lightning_app.processes.share import Share, sum_over_processes
from lightning_app.tasks.encoding import fit_statistics
from lightning_app.tasks.plugged import LossTerm
from lightning_app.tasks.tally import Tally
from lightning_app.tasks.votes import Scores, Votes
from motion_pde.ops.norm import BatchNorm

AS_PUBLISHED = "as_published/accuracy"
STATISTICS_BATCHES = 32


class Task(LightningModule):
    """A stage says what its `losses` are, how to `describe` a clip, and how to `score`."""

    needs_references: ClassVar[bool] = False  # whether scoring looks at the training recordings

    def __init__(self, settings: Any, data: DataSettings) -> None:
        super().__init__()
        self.settings, self.classes = settings, len(data.dataset.classes)
        self.encoder = settings.make_encoder(data)
        self.votes: dict[str, Votes] = defaultdict(Votes)
        self.scores: Scores | None = None
        self.has_statistics = False  # whether starting weights have brought the encoder's
        self.tally = Tally()  # of this epoch's training
        self.loss_term: LossTerm | None = None  # only training needs it, and its --import

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """`loss`, and whatever else is logged. All are of the whole batch, on every process."""
        raise NotImplementedError

    def with_loss_term(
        self, losses: dict[str, Tensor], features: Tensor, batch: Batch
    ) -> dict[str, Tensor]:
        """`losses` plus the user's term, if any, on `features` (batch, time, place, channel)."""
        if self.loss_term is None:
            return losses
        share = Share(*batch.span)
        term = self.loss_term(share.gather(features), share.gather(batch.labels))
        total = losses["loss"] + self.settings.loss_term_weight * term
        return losses | {"loss": total, "loss_term": term}

    def describe(self, clips: Any, reference: bool = False) -> dict[str, Tensor]:
        """Named vectors (clips, d), each to be averaged over a recording."""
        raise NotImplementedError

    def score(self, recordings: Sequence[Recording], vectors: dict[str, Tensor]) -> Scores:
        """Label `recordings` from the mean `vectors` (references + recordings, d)."""
        raise NotImplementedError

    @property
    def data(self) -> ActionData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def on_fit_start(self) -> None:
        for module in self.modules():
            if isinstance(module, BatchNorm) and self.trainer.world_size > 1:
                module.sum_over_processes = sum_over_processes
        if not (self.trainer.ckpt_path or self.has_statistics):
            fit_statistics(self.encoder, self.some_training_batches())

    def some_training_batches(self) -> Iterator[Batch]:
        for batch in islice(self.data.train_dataloader(), STATISTICS_BATCHES):
            yield move_data_to_device(
                self.trainer.precision_plugin.convert_input(batch), self.device
            )

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout and masking then depend on the step, not on the rank or the last resumption.
        key = np.random.SeedSequence([self.data.seed, self.global_step, batch_idx])
        torch.manual_seed(int(key.generate_state(1)[0]))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        values = self.losses(batch)
        self.tally.add(values)
        return values["loss"]

    def close_epoch(self) -> dict[str, float]:
        """The epoch's training metrics. The tally starts again."""
        totals, self.tally.sums = self.tally.sums, {}
        return {f"train/{name}": float(total) / count for name, (total, count) in totals.items()}

    def configure_optimizers(self) -> OptimizerLRScheduler:
        settings, steps = self.settings, self.trainer.estimated_stepping_batches
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        # Under mixed precision, Lightning refuses to clip the gradients of a fused optimiser.
        clipped = self.trainer.gradient_clip_val and "mixed" in self.trainer.precision
        fused = self.device.type in ("cpu", "cuda") and not clipped
        shared = {"lr": settings.lr, "weight_decay": settings.weight_decay}
        optimiser = (
            torch.optim.AdamW(parameters, fused=fused, **shared)
            if settings.optimiser == "adamw"
            else torch.optim.SGD(parameters, momentum=0.9, **shared)
        )
        rising = int(settings.warmup * steps)

        def rate(step: int) -> float:
            if step < rising:
                return (step + 1) / rising
            return (1 + math.cos(math.pi * (step - rising) / max(steps - rising, 1))) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, rate)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def validation_step(self, batch: Scored, batch_idx: int) -> None:
        with torch.autocast(self.device.type, enabled=False):  # never in reduced precision
            for name, vectors in self.describe(batch.clips, batch.reference).items():
                self.votes[name].update(batch.recordings, vectors[: len(batch.recordings)])

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        if self.data.settings.monitored == "val":
            self._log_scores("val")
        elif (scores := self._count_votes("test")) and (whole := self.unstretched(scores)):
            self.log(AS_PUBLISHED, whole.summary()["accuracy"])

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def unstretched(self, scores: Scores) -> Scores | None:
        """Those of the recordings that hold a whole clip, as the literature counts them."""
        fits = self.data.settings.clips.fits
        kept = [
            place for place, recording in enumerate(scores.recordings) if fits(recording.frames)
        ]
        recordings = [scores.recordings[place] for place in kept]
        return Scores(recordings, scores.probabilities[kept], {}) if kept else None

    def _log_scores(self, split: Split) -> None:
        if scores := self._count_votes(split):
            self.scores = scores
            for name, value in scores.summary().items():
                if name not in ("correct", "recordings") and not isinstance(value, list):
                    self.log(f"{split}/{name}", value)

    def _count_votes(self, split: Split) -> Scores | None:
        means = {name: self.votes.pop(name).compute() for name in [*self.votes]}
        # A limit on the batches during training leaves only the first recordings.
        count = len(means[self.settings.readouts[0]]) - len(self.data.references())
        return self.score(self.data.recordings(split)[:count], means) if count > 0 else None
