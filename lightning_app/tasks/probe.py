"""A linear classifier on a frozen encoder."""

from typing import Self

import torch

from datamodules.settings import DataSettings
from lightning_app.processes.share import Share
from lightning_app.tasks.classify import ClassifierSettings, Finetune
from lightning_app.tasks.encoding import encode, read_out


class Probe(Finetune):
    """Trains the heads alone. The encoder's weights and normalisation statistics stay as they are.

    Given no weights it is the untrained control, whose statistics are first fitted to the data.
    """

    takes_neck = False

    def __init__(self, settings: ClassifierSettings, data: DataSettings) -> None:
        super().__init__(settings, data)
        self.encoder.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.eval()
        return self

    @torch.no_grad()
    def on_fit_start(self) -> None:
        super().on_fit_start()
        if self.trainer.ckpt_path:
            return
        # Standardised features let one learning rate suit trained and untrained encoders alike.
        names, batches = self.settings.readouts, []
        for clips, _, span, _ in self.some_training_batches():
            features = encode(self.encoder, clips)
            batches.append([Share(*span).gather(read_out(name, features, clips)) for name in names])
        for name, vectors in zip(names, zip(*batches, strict=True), strict=True):
            variance, self.heads[name].centre = torch.var_mean(torch.cat(vectors), 0, correction=0)
            self.heads[name].spread = (variance + 1e-5).sqrt()
