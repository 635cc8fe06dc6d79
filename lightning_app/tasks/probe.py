"""A linear classifier on a frozen encoder."""

from collections.abc import Iterator
from typing import Self, cast

import torch
from torch import Tensor, nn

from lightning_app.tasks.classify import ClassifierSettings, Finetune, pool


class Probe(Finetune):
    """Trains the head alone. The encoder's weights and normalisation statistics stay as they are.

    Given no weights it is the untrained control, whose statistics are first fitted to the data.
    """

    def __init__(self, settings: ClassifierSettings, classes: int, frames: int) -> None:
        super().__init__(settings, classes, frames)
        self._frozen().requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self._frozen().eval()
        return self

    @torch.no_grad()
    def on_train_start(self) -> None:
        if self.global_step:  # resumed
            return
        if self.settings.weights is None:
            torch.optim.swa_utils.update_bn(self._training_clips(), self._frozen())
        # Standardised features let one learning rate suit trained and untrained encoders alike.
        features = torch.cat([pool(self.encoder(c).features) for c in self._training_clips()])
        variance, self.head.centre = torch.var_mean(features, 0, correction=0)
        self.head.spread = (variance + 1e-5).sqrt()

    def _frozen(self) -> nn.Module:
        return cast(nn.Module, self.encoder)

    def _training_clips(self) -> Iterator[Tensor]:
        """One epoch of batches (batch, time, points, 3)."""
        return (clips.to(self.device, self.dtype) for clips, _ in self.data.train_dataloader())
