"""Lightning's Trainer from a config, and its failures in a few words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentParser
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment

from datamodules.errors import InputError
from lightning_app.callbacks.checkpointing import AtomicCheckpointIO
from lightning_app.config.layers import new_parser
from lightning_app.errors import AllRanksError, one_line
from lightning_app.tasks.guards import check_trainer, spawns
from lightning_app.training.devices import (
    accelerator_of,
    check_processes,
    default_precision,
    explaining_kernels,
    hiding_unused_gpus,
    is_one_slurm_task,
)


def make_trainer(
    settings: Mapping[str, Any],
    folder: Path | None = None,
    callbacks: Sequence[Callback] = (),
) -> Trainer:
    """From the `settings` under `trainer`, with further `callbacks`."""
    for key in ("accumulate_grad_batches", "check_val_every_n_epoch", "log_every_n_steps"):
        if (value := settings[key]) is not None and value < 1:
            raise InputError(f"--trainer.{key} must be at least 1, not {value}")
    try:
        parsed = _parser().parse_object({"trainer": deepcopy(settings)})  # it changes its input
        options = vars(_parser().instantiate(parsed).trainer)
        plugins = _listed(options["plugins"])
        if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
            plugins.append(AtomicCheckpointIO())
        if is_one_slurm_task() and not any(isinstance(p, ClusterEnvironment) for p in plugins):
            plugins.append(LightningEnvironment())
        accelerator = accelerator_of(options["accelerator"])
        precision = default_precision(accelerator)
        options |= {
            "accelerator": accelerator,
            "default_root_dir": folder,
            "callbacks": [*_listed(options["callbacks"]), *callbacks],
            "plugins": plugins,
            "precision": options["precision"] or precision,
        }
        trainer = Trainer(**options)
    except (MisconfigurationException, ValueError, TypeError, RuntimeError, ImportError) as error:
        raise InputError(f"--trainer: {one_line(error)}") from error
    check_trainer(trainer)
    if not isinstance(settings["val_check_interval"], int | float | None):
        raise InputError("--trainer.val_check_interval must count batches, not time")
    if spawns(trainer):
        raise InputError("--trainer.strategy: one that spawns or forks works only from Python")
    check_processes(settings, trainer)
    return trainer


@contextmanager
def running(trainer: Trainer) -> Iterator[None]:
    """Run the Trainer within this. It hides unused GPUs, and explains settings that fail late."""
    try:
        with explaining_kernels(), hiding_unused_gpus(trainer.strategy.root_device.type):
            yield
    except MisconfigurationException as error:
        raise AllRanksError(f"--trainer: {one_line(error)}") from error
    except (ValueError, RuntimeError) as error:  # neither Lightning nor gloo has classes for these
        if re.search("val_check_interval|Early stopping conditioned|You set `", str(error)):
            raise AllRanksError(f"--trainer: {one_line(error)}") from error
        if trainer.world_size > 1 and re.search("by peer|Broken pipe", str(error)):
            raise AllRanksError("another process of this run has stopped") from error
        if trainer.world_size > 1 and not torch.distributed.is_initialized():
            hint = "Check --trainer.devices, --trainer.num_nodes and $GLOO_SOCKET_IFNAME"
            raise InputError(f"the processes could not meet ({one_line(error)}). {hint}") from error
        raise


@cache
def _parser() -> ArgumentParser:
    parser = new_parser()
    parser.add_class_arguments(Trainer, "trainer", instantiate=False)
    return parser


def _listed(value: Any) -> list[Any]:
    return [*value] if isinstance(value, list) else [value] if value else []
