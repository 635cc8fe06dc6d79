"""The optimiser and its schedule."""

import math
from collections.abc import Iterable
from functools import partial

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler

from datamodules.errors import InputError
from lightning_app.config.settings import TaskSettings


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
