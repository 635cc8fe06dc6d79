"""Fitting a new network's normalisation to some training batches, before its first step."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor
from torch.optim.swa_utils import update_bn
from torch.utils.data import DataLoader

from datamodules.batches import Batch
from lightning_app.network.classifier import Network
from lightning_app.network.encoding import encode, read_out
from lightning_app.tasks import plain_batches
from skeleton_idem.encoder import PatchEncoder

STATISTICS_BATCHES = 32


@torch.no_grad()
def fit_encoder_statistics(network: Network, trainer: Trainer) -> None:
    """Fit the mean pose of a skeleton encoder, and the batch statistics of any encoder."""
    encoder = network.get_submodule("encoder")
    if isinstance(encoder, PatchEncoder):
        clips = [batch["local"].gather(batch["clips"]) for batch in _some_batches(trainer)]
        encoder.fit_statistics(torch.cat(clips))
    update_bn((batch["clips"] for batch in _some_batches(trainer)), encoder)


@torch.no_grad()
def fit_head_statistics(network: Network, trainer: Trainer) -> None:
    """Standardise the input of a probe's heads, so that one learning rate suits every encoder."""
    vectors: dict[str, list[Tensor]] = {readout: [] for readout in network.readouts}
    for batch in _some_batches(trainer):
        features = encode(network.encoder, batch)
        for readout in network.readouts:
            vectors[readout].append(
                batch["local_labels"].gather(read_out(readout, features, batch))
            )

    for name, head in network.heads.items():
        variance, head.centre = torch.var_mean(torch.cat(vectors[name]), 0, correction=0)
        head.spread = (variance + 1e-5).sqrt()


def _some_batches(trainer: Trainer) -> Iterator[Batch]:
    """Yield the first training batches, without disturbing the Trainer's own loader."""
    trainer.fit_loop.setup_data()
    loader: Any = trainer.train_dataloader
    data = getattr(trainer, "datamodule", None)
    if loader is None and data is not None:  # a run of no steps sets up no loader
        loader = data.train_dataloader()

    if isinstance(loader, DataLoader) and loader.persistent_workers:
        order: dict[str, Any] = {"batch_sampler": loader.batch_sampler}
        if loader.batch_sampler is None:
            order = {"sampler": loader.sampler, "batch_size": None}
        loader = DataLoader(loader.dataset, collate_fn=loader.collate_fn, **order)

    for batch in islice(loader or (), STATISTICS_BATCHES):
        batch = trainer.precision_plugin.convert_input(batch)
        batch = move_data_to_device(batch, trainer.lightning_module.device)
        yield plain_batches.for_training(batch, trainer.global_rank, trainer.world_size)
