"""Lightning's Trainer from a config, and its failures in a few words."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment

from datamodules.description import Modality
from datamodules.errors import InputError
from lightning_app.callbacks import AtomicCheckpointIO
from lightning_app.config.trainer_arguments import instantiated
from lightning_app.errors import AllRanksError, one_line
from lightning_app.run.devices import (
    chosen_accelerator,
    default_precision,
    explaining_kernels,
    hiding_unused_gpus,
    is_one_slurm_task,
    require_matching_processes,
)
from lightning_app.tasks.preflight import require_supported_trainer, spawns


def make_trainer(
    settings: Mapping[str, Any],
    modality: Modality,
    folder: Path | None = None,
    callbacks: Sequence[Callback] = (),
) -> Trainer:
    """Return the Trainer for the `settings` under `trainer`, with some further `callbacks`."""
    for name in ("lightning.pytorch", "lightning.fabric"):  # a run says what it does itself
        logging.getLogger(name).setLevel(logging.WARNING)

    try:
        arguments = instantiated(settings)
        accelerator = chosen_accelerator(arguments["accelerator"])
        precision = default_precision(accelerator, modality)
        arguments |= {
            "accelerator": accelerator,
            "default_root_dir": folder,
            "callbacks": [*_as_list(arguments["callbacks"]), *callbacks],
            "plugins": _with_our_plugins(_as_list(arguments["plugins"])),
            "precision": arguments["precision"] or precision,
        }
        trainer = Trainer(**arguments)
    except (MisconfigurationException, ValueError, TypeError, RuntimeError, ImportError) as error:
        raise InputError(f"--trainer: {one_line(error)}") from error

    require_supported_trainer(trainer)
    if spawns(trainer):
        raise InputError(
            "--trainer.strategy: a strategy that spawns or forks works only from Python"
        )
    require_matching_processes(settings["num_nodes"], trainer)
    return trainer


@contextmanager
def explaining_failures(trainer: Trainer) -> Iterator[None]:
    """Run a Trainer with unused GPUs hidden, and explain the settings that only fail this late."""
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


def _with_our_plugins(plugins: list[Any]) -> list[Any]:
    """Add the plugins that a run needs, unless the user has given others of their kind."""
    if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
        plugins.append(AtomicCheckpointIO())
    if is_one_slurm_task() and not any(isinstance(each, ClusterEnvironment) for each in plugins):
        plugins.append(LightningEnvironment())
    return plugins


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return list(value)
    return [value] if value else []
