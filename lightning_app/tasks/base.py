"""What every stage shares: the encoder, the optimiser and scoring by vote."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from datamodules.catalogue import Recording
from datamodules.loading import Windows
from datamodules.point_clouds import PointCloudData, Split
from lightning_app.tasks.votes import Scores, Votes
from motion_pde.encoder import EncoderSettings, MotionPointNet
from motion_pde.tokens import Encoder


@dataclass
class TaskSettings:
    """The model and its optimiser.

    Args:
        weights: A checkpoint to take the starting weights from.
        encoder: The encoder's shape.
        optimiser: AdamW, or SGD with momentum 0.9.
        lr: The peak learning rate.
        weight_decay: Weight decay, on every parameter.
        warmup: Share of the steps over which the rate rises. It then falls to 0 along a cosine.
    """

    weights: str | None = None
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    optimiser: Literal["adamw", "sgd"] = "adamw"
    lr: float = 2e-3
    weight_decay: float = 0.05
    warmup: float = 0.2

    def __post_init__(self) -> None:
        self.require("lr", 0, math.inf)
        self.require("weight_decay", 0, math.inf)
        self.require("warmup", 0, 1)

    def require(self, name: str, least: float, bound: float) -> None:
        if not least <= (value := getattr(self, name)) < bound:
            raise ValueError(f"{name} must be at least {least} and under {bound}, not {value}")


class Task(LightningModule):
    """A stage says what its `losses` are, how to `describe` a window, and how to `score`.

    Args:
        classes: How many actions there are.
        frames: Frames in a clip.
    """

    Settings: ClassVar[type[TaskSettings]]
    needs_training_labels: ClassVar[bool] = False  # in order to score

    def __init__(self, settings: Any, classes: int, frames: int) -> None:
        super().__init__()
        self.settings, self.classes = settings, classes
        self.encoder: Encoder = MotionPointNet(settings.encoder)
        self.votes = Votes()
        self.scores: Scores | None = None

    def losses(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """`loss`, and whatever else is logged, for tokens (batch, time, place, channel)."""
        raise NotImplementedError

    def describe(self, features: Tensor) -> Tensor:
        """One vector (windows, d) for each window's tokens, to be averaged over a recording."""
        raise NotImplementedError

    def score(self, recordings: Sequence[Recording], vectors: Tensor) -> Scores:
        """Label `recordings` from their mean `vectors` (recordings, d)."""
        raise NotImplementedError

    @property
    def data(self) -> PointCloudData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout and masking then depend on the step, not on where the run was last resumed.
        key = np.random.SeedSequence([self.data.seed, self.global_step, batch_idx])
        torch.manual_seed(int(key.generate_state(1)[0]))

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        clips, labels = batch
        values = self.losses(self.encoder(clips).features, labels)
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

    def describe_windows(self, frames: Tensor, windows: Tensor) -> Tensor:
        """`describe` for `frames[windows]`, never in reduced precision."""
        with torch.autocast(self.device.type, enabled=False):
            return self.describe(self.encoder.encode_windows(frames, windows).features)

    def validation_step(self, batch: Windows, batch_idx: int) -> None:
        self.votes.update(batch.recording, self.describe_windows(batch.frames, batch.windows))

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        self._count_votes("val")

    def on_test_epoch_end(self) -> None:
        self._count_votes("test")

    def _count_votes(self, split: Split) -> None:
        means, recordings = self.votes.compute(), self.data.scoring_recordings(split)
        self.votes.reset()
        self.scores = self.score([recordings[i] for i in means], torch.stack([*means.values()]))
        for name, value in self.scores.summary().items():
            if name not in ("correct", "recordings"):
                self.log(f"{split}/{name}", value)
