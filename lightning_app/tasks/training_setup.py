"""What a task does beside its steps: the optimiser, and passes over the training recordings."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import move_data_to_device
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.swa_utils import update_bn
from torch.utils.data import DataLoader, DistributedSampler

from datamodules.batches import Batch, TrainedRecordings
from datamodules.errors import InputError
from datamodules.examples import NO_LABEL
from datamodules.selection import Selection
from datamodules.workers import leave_signals_to_parent
from lightning_app.config.settings import TaskSettings
from lightning_app.network.classifier import Network
from lightning_app.network.encoders import encode, read_out
from lightning_app.scores import RecordingVectors
from lightning_app.tasks import plain_batches
from lightning_app.tasks.loaders import trained_batches, training_loader
from lightning_app.tasks.metrics import RecordingMeans
from lightning_app.tasks.scorers import as_in_scoring
from skeleton_idem.encoder import PatchEncoder

STATISTICS_BATCHES = 32


def make_optimiser(
    settings: TaskSettings, parameters: Iterable[torch.nn.Parameter], fused: bool = True
) -> torch.optim.Optimizer:
    """Return the optimiser of those `parameters` that are not frozen."""
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    lr, decay = settings.lr, settings.weight_decay
    if settings.optimiser == "adamw":
        return torch.optim.AdamW(trained, lr, weight_decay=decay, fused=fused)
    return torch.optim.SGD(trained, lr, momentum=0.9, weight_decay=decay)


def make_scheduled_optimiser(
    settings: TaskSettings, parameters: Iterable[torch.nn.Parameter], trainer: Trainer
) -> OptimizerLRScheduler:
    """Return the optimiser with its schedule, as `configure_optimizers` does."""
    steps = trainer.estimated_stepping_batches
    if not 0 <= steps < math.inf:
        raise InputError("the learning rate's schedule needs --trainer.max_epochs or max_steps")

    # Under mixed precision, Lightning refuses to clip the gradients of a fused optimiser.
    is_clipped = trainer.gradient_clip_val and "mixed" in trainer.precision
    fused = trainer.strategy.root_device.type in ("cpu", "cuda") and not is_clipped
    optimiser = make_optimiser(settings, parameters, fused)

    share = partial(_share_of_peak, warmup_steps=int(settings.warmup * steps), steps=steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, share)
    return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def _share_of_peak(step: int, warmup_steps: int, steps: float) -> float:
    """Return a step's learning rate as a share of the peak: a straight rise, then a cosine."""
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return (1 + math.cos(math.pi * (step - warmup_steps) / max(steps - warmup_steps, 1))) / 2


@torch.no_grad()
def fit_encoder_statistics(network: Network, trainer: Trainer) -> None:
    """Fit the mean pose of a skeleton encoder, and the batch statistics of any encoder."""
    encoder = network.get_submodule("encoder")
    if isinstance(encoder, PatchEncoder):
        clips = [batch["local"].gather(batch["clips"]) for batch in _some_batches(trainer)]
        # A detector's window may hold two bodies, one after the other.
        encoder.fit_statistics(torch.cat(torch.cat(clips).split(encoder.places, 2)))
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


def start_new_classes(network: Network, new: Sequence[int], trainer: Trainer) -> None:
    """Start the heads' rows for `new` classes from the features of the training recordings."""
    batches = trained_batches(trainer)
    if batches is None:
        return
    found = describe_trained(network, batches.selection, trainer)
    is_given = found.labels != NO_LABEL
    for name, head in network.heads.items():
        head.add_classes(new, found.vectors[name][is_given], found.labels[is_given])  # type: ignore[operator]


@torch.no_grad()
def describe_trained(network: Network, selection: Selection, trainer: Trainer) -> RecordingVectors:
    """Return each training recording's vectors, as in scoring. Every rank must call this.

    They are the input of each read-out's head, and the mean of all tokens as `mean`.
    """
    batches, device = TrainedRecordings(selection), trainer.lightning_module.device
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=DistributedSampler(batches, trainer.world_size, trainer.global_rank, shuffle=False),
        num_workers=getattr(training_loader(trainer), "num_workers", 0),
        worker_init_fn=leave_signals_to_parent,
    )
    means = RecordingMeans(distributed=trainer.world_size > 1)
    with as_in_scoring(network, device):
        for batch in loader:
            batch = move_data_to_device(trainer.precision_plugin.convert_input(batch), device)
            features = network.encode(batch)
            vectors = {"mean": read_out("mean", features, batch)}
            for readout in network.readouts:
                vectors[readout] = network.vectors(readout, features, batch)
            means.update(batch, vectors)
    return means.compute()[1]


def _some_batches(trainer: Trainer) -> Iterator[Batch]:
    """Yield the first training batches, without disturbing the Trainer's own loader."""
    loader = training_loader(trainer)
    if isinstance(loader, DataLoader) and loader.persistent_workers:
        order: dict[str, Any] = {"batch_sampler": loader.batch_sampler}
        if loader.batch_sampler is None:
            order = {"sampler": loader.sampler, "batch_size": None}
        loader = DataLoader(loader.dataset, collate_fn=loader.collate_fn, **order)

    for batch in islice(loader or (), STATISTICS_BATCHES):
        batch = trainer.precision_plugin.convert_input(batch)
        batch = move_data_to_device(batch, trainer.lightning_module.device)
        yield plain_batches.for_training(batch, trainer.global_rank, trainer.world_size)
