"""Completing the batches of a user's own loader, so that they look like a DataModule's."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor
from torch.utils.data import DistributedSampler

from datamodules.batches import Batch
from datamodules.errors import InputError
from datamodules.local_batch import LocalBatch


def as_dict(batch: Any) -> Batch:
    """Return a batch as a dict, given clips, (clips, labels) or a dict with those keys.

    Clips without labels get the label -1.
    """
    if isinstance(batch, Tensor):
        batch = {"clips": batch}
    elif isinstance(batch, list | tuple) and len(batch) <= 2:
        batch = dict(zip(("clips", "labels"), batch, strict=False))
    if isinstance(batch, Mapping) and ("windows" in batch or "batches" in batch):
        return dict(batch)  # only a DataModule makes these

    clips = batch.get("clips") if isinstance(batch, Mapping) else None
    if not (isinstance(clips, Tensor) and clips.ndim == 4 and clips.shape[3] == 3):
        raise InputError(
            "a batch is clips (batch, time, points or joints, 3), a pair of those and labels "
            "(batch,), or a dict with the keys clips and labels"
        )

    labels = batch.get("labels")
    if labels is None:
        labels = torch.full((len(clips),), -1, device=clips.device)
    if not isinstance(labels, Tensor) or labels.ndim != 1 or labels.is_floating_point():
        raise InputError("a batch's labels are whole numbers, in a tensor of the shape (batch,)")
    return {**batch, "labels": labels.long()}


def require_labels(labels: Tensor, num_classes: int) -> None:
    """Refuse labels (batch,) that name no class.

    This waits for the device, so it is only for a user's own batches.
    """
    if not 0 <= labels.min() <= labels.max() < num_classes:
        raise InputError(f"each clip needs a label from 0 to under {num_classes}")


def for_training(batch: Any, rank: int, world_size: int) -> Batch:
    """Return a batch that knows this rank's rows of the whole batch. The ranks ask each other."""
    batch = as_dict(batch)
    if "local" in batch:
        return batch

    sizes = [len(batch["clips"])] * world_size
    if world_size > 1:
        torch.distributed.all_gather_object(sizes, sizes[0])
    local = LocalBatch(sum(sizes[:rank]), sum(sizes[: rank + 1]), sum(sizes))
    return batch | {"local": local, "local_labels": local}


def for_scoring(batch: Any, loader: Any, clips_done: int, trainer: Trainer) -> Batch:
    """Return a batch in which each clip is a recording of its own, with a number of its own.

    A clip that a `DistributedSampler` repeats gets its first number again, and so counts once.

    Args:
        clips_done: How many clips this rank has scored before this batch.
    """
    batch = as_dict(batch)
    if "number" in batch:
        return batch

    positions = torch.arange(clips_done, clips_done + len(batch["clips"]))
    numbers = positions * trainer.world_size + trainer.global_rank
    if isinstance(getattr(loader, "sampler", None), DistributedSampler):
        numbers %= len(loader.sampler.dataset)
    return batch | {"recordings": batch.get("recordings", numbers), "number": numbers}
