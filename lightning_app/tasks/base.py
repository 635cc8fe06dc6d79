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

from datamodules.batches import Scored
from datamodules.catalogue import Recording
from datamodules.module import ActionData, DataSettings, Split
from lightning_app.tasks.encoding import Clips, fit_statistics
from lightning_app.tasks.votes import Scores, Votes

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

    def losses(self, clips: Any, labels: Tensor) -> dict[str, Tensor]:
        """`loss`, and whatever else is logged."""
        raise NotImplementedError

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
        if not (self.trainer.ckpt_path or self.settings.weights):
            fit_statistics(self.encoder, self.some_training_clips())

    def some_training_clips(self) -> Iterator[Clips]:
        for clips, _ in islice(self.data.train_dataloader(), STATISTICS_BATCHES):
            yield move_data_to_device(
                self.trainer.precision_plugin.convert_input(clips), self.device
            )

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout and masking then depend on the step, not on where the run was last resumed.
        key = np.random.SeedSequence([self.data.seed, self.global_step, batch_idx])
        torch.manual_seed(int(key.generate_state(1)[0]))

    def training_step(self, batch: tuple[Clips, Tensor], batch_idx: int) -> Tensor:
        clips, labels = batch
        values = self.losses(clips, labels)
        logged = {f"train/{name}": value for name, value in values.items()}
        self.log_dict(logged, on_step=False, on_epoch=True, batch_size=len(labels))
        return values["loss"]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        settings, steps = self.settings, self.trainer.estimated_stepping_batches
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        shared = {"lr": settings.lr, "weight_decay": settings.weight_decay}
        optimiser = (
            torch.optim.AdamW(parameters, fused=self.device.type == "cpu", **shared)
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
                self.votes[name].update(batch.recordings, vectors)

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        self._count_votes("val")

    def on_test_epoch_end(self) -> None:
        self._count_votes("test")

    def _count_votes(self, split: Split) -> None:
        means = {name: self.votes.pop(name).compute() for name in [*self.votes]}
        # A limit on the batches during training leaves only the first recordings.
        count = len(means[self.settings.readouts[0]]) - len(self.data.references())
        if count > 0:
            self.scores = self.score(self.data.recordings(split)[:count], means)
            for name, value in self.scores.summary().items():
                if name not in ("correct", "recordings") and not isinstance(value, list):
                    self.log(f"{split}/{name}", value)
