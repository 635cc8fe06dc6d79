"""Which device a run gets, and whether it is the one that was asked for."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.accelerators import MPSAccelerator
from lightning.pytorch.plugins.environments import SLURMEnvironment, TorchElasticEnvironment

from datamodules.description import Modality
from datamodules.errors import InputError
from lightning_app.errors import one_line
from motion_pde.ops.gpu import KernelError

log = logging.getLogger(__name__)


def chosen_accelerator(given: Any) -> Any:
    """Return the accelerator for the `given` setting. This asks NVML, and does not start CUDA."""
    if given in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        return "cuda"
    if given in ("auto", "gpu", "mps") and MPSAccelerator.is_available():
        if given != "auto":
            raise InputError(f"--trainer.accelerator {given}: an Apple GPU has no float64. Use cpu")
        log.info("An Apple GPU has no float64, which batch statistics need. Using the CPU.")
        return "cpu"
    return given


def default_precision(accelerator: Any, modality: Modality) -> str:
    """Return the precision for a chosen accelerator. This starts CUDA, or says why it cannot."""
    if accelerator != "cuda" or not torch.cuda.is_available():
        has_bfloat16 = accelerator in ("auto", "cpu") and cpu_has_bfloat16()
        # On a processor, bfloat16 has cost the point encoder a point or two of accuracy.
        return "bf16-mixed" if has_bfloat16 and modality == "skeleton" else "32-true"
    try:
        return "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "32-true"
    except RuntimeError as error:
        raise InputError(
            f"there is a GPU, and CUDA cannot start: {one_line(error)[:160]}. Update the driver, "
            "install a PyTorch for an older CUDA, or pass --trainer.accelerator cpu"
        ) from error


def cpu_has_bfloat16() -> bool:
    """Whether the processor has instructions for bfloat16. Without them it is very slow."""
    capabilities = torch.cpu.get_capabilities()
    has_instructions = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return bool(has_instructions) and torch.backends.mkldnn.is_available()


@contextmanager
def hiding_unused_gpus(device_type: str) -> Iterator[None]:
    """Hide the GPUs from a run on the CPU, whose optimiser would otherwise start CUDA."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if device_type == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        yield
    finally:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        if visible is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = visible


@contextmanager
def explaining_kernels() -> Iterator[None]:
    """Turn the failure of a GPU kernel into advice."""
    try:
        yield
    except KernelError as error:
        advice = "Triton needs a C compiler and Python.h. Or pass --model.encoder.kernels plain"
        raise InputError(f"{one_line(error)}. {advice}") from error


def is_one_slurm_task() -> bool:
    """Whether SLURM has started a single task, in which Lightning would start no processes."""
    return os.environ.get("SLURM_NTASKS") == "1" and not TorchElasticEnvironment.detect()


def require_matching_processes(num_nodes: int, trainer: Trainer) -> None:
    """Refuse to be one of several processes that would each train alone, or wait for ever."""
    if TorchElasticEnvironment.detect():
        starter, started = "torchrun", TorchElasticEnvironment().world_size()
    else:
        name = "SLURM_NTASKS" if SLURMEnvironment.detect() else "SLURM_STEP_NUM_TASKS"
        starter, started = "SLURM", int(os.environ.get(name, 1))
    asked = trainer.num_devices * trainer.num_nodes
    if started != asked and (started > 1 or (num_nodes > 1 and is_one_slurm_task())):
        raise InputError(
            f"{starter} started {started} processes, and --trainer.devices times "
            f"--trainer.num_nodes is {asked}. Make them match"
        )


def describe_devices(trainer: Trainer, kernels: str | None, workers: int) -> str:
    """Return a line like `2 x NVIDIA A100, bf16-mixed, Triton kernels, 8 loader workers each`."""
    device = trainer.strategy.root_device
    threads = torch.get_num_threads()
    name, tuned = "CPU (1 thread)" if threads == 1 else f"CPU ({threads} threads)", "Numba"
    if device.type == "cuda":
        name, tuned = torch.cuda.get_device_name(device), "Triton"
    elif device.type != "cpu":
        name, tuned = device.type, "plain"
    kind = tuned if kernels == "auto" else "plain"
    devices = f"{trainer.world_size} x {name}"
    return f"{devices}, {trainer.precision}, {kind} kernels, {workers} loader workers each"
