"""Drivers, schedulers and containers, through stand-ins that behave as their sources say."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from lightning.pytorch.accelerators import MPSAccelerator
from lightning.pytorch.plugins.environments import LightningEnvironment
from recordings import write
from runs import ended, free_port, slurm_task, started, wait_for

from datamodules.demo import perform
from lightning_app import InputError, Model, memory
from lightning_app.callbacks import highest
from lightning_app.network.classifier import Network
from lightning_app.run.processes import command_processes
from motion_pde.ops.gpu import KernelError


@pytest.fixture
def old_driver(monkeypatch):
    """NVML finds a card, and CUDA does not start."""

    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020).")

    def count():
        return int(os.environ.get("CUDA_VISIBLE_DEVICES") != "")

    def accelerator(check_available=False):
        return torch.device("cuda") if count() or not check_available else None

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(count()))
    monkeypatch.setattr(torch.cuda, "device_count", count)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", accelerator)
    monkeypatch.setattr(torch.accelerator, "current_stream", start)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)


def test_with_an_old_driver_only_training_on_the_gpu_fails(cli, small, old_driver, tmp_path):
    assert cli("prepare", *small).status == 0 and Model.load("msr").classes
    assert (
        cli("predict", "--ckpt_path=msr", write(tmp_path / "a.bin", perform(1, 1, 1))).status == 0
    )
    cli("fit", *small, "--trainer.accelerator=auto").refused("driver", "--trainer.accelerator cpu")
    assert cli("fit", *small, "--trainer.accelerator=cpu").status == 0
    assert torch.cuda.is_available()
    outcome = cli("reproduce", "table7", "--dry_run", "-c", "msr.yaml", *small[2:])  # on the CPU
    assert outcome.status == 0 and "6 of 6 runs are to do" in outcome.err


def test_a_forecast_explains_a_missing_compiler(cli, small, monkeypatch):
    def launch(*_):
        raise KernelError("the GPU kernel could not start (Failed to find C compiler)")

    monkeypatch.setattr("motion_pde.ops.cpu.farthest_points", launch)
    cli("reproduce", "table7", "--dry_run", *small).refused("Python.h", "plain")


def test_an_apple_gpu_gives_way_to_the_cpu_and_the_first_line_says_what_runs(
    cli, small, monkeypatch
):
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    outcome = cli("fit", *small, "--trainer.accelerator=auto", "--model.encoder.kernels=plain")
    said, first, *_ = outcome.err.splitlines()
    assert "Apple GPU" in said and outcome.status == 0
    assert first.startswith("On 1 x CPU") and ", plain kernels, 0 loader workers" in first
    cli("fit", *small, "--trainer.accelerator=mps").refused("float64")


def test_slurm_tasks_never_train_each_alone(cli, small, monkeypatch):
    for name, value in slurm_task(2, 4).items():
        monkeypatch.setenv(name, value)
    cli("fit", *small).refused("SLURM started 4 processes", "--trainer.devices")


@pytest.mark.slow
def test_after_a_signal_only_the_first_slurm_task_fails(small, tmp_path):
    command = [
        "fit",
        *small,
        "--trainer.devices=2",
        "--trainer.max_epochs=999",
        "--run_dir",
        tmp_path,
    ]
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    with (
        started(*command, **slurm_task(0, 2), **place) as first,
        started(*command, **slurm_task(1, 2), **place) as second,
    ):
        wait_for(first, "epoch 1/")
        second.terminate()
        assert [ended(process)[0] for process in (first, second)] == [143, 0]
    assert (
        "--kill-on-bad-exit=1" in (Path(__file__).parents[2] / "cluster/train.sbatch").read_text()
    )


@pytest.mark.slow
def test_the_kernels_load_where_numba_can_write_nowhere():
    script = """
import numba.core.caching as caching
def refuse(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
import lightning_app.model
from datamodules.points.clips import choose
print(sorted(choose(3, 3, 0).tolist()))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[0, 1, 2]\n", done.stderr


@pytest.mark.parametrize("chosen", ["tf32", "ieee"])
def test_convolutions_are_scored_without_tf32_and_trained_as_chosen(
    cli, small, monkeypatch, request, chosen
):
    logits, convolutions, used = Network.logits, torch.backends.cudnn.conv, {}

    def watched(network, *arguments):
        used[network.training] = convolutions.fp32_precision
        return logits(network, *arguments)

    monkeypatch.setattr(Network, "logits", watched)
    request.addfinalizer(lambda: setattr(convolutions, "fp32_precision", "tf32"))
    convolutions.fp32_precision = chosen
    assert cli("fit", *small).status == 0
    assert used == {True: chosen, False: "ieee"} and convolutions.fp32_precision == chosen


@pytest.mark.parametrize(("backend", "status"), [("gloo", 0), ("nccl", 1)])
def test_a_failed_child_tells_lightning_unless_its_peers_would_notice(backend, status, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_backend", lambda: backend)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    strategy = SimpleNamespace(cluster_environment=LightningEnvironment())
    with pytest.raises(SystemExit) as ending, command_processes(resumable=False) as processes:
        processes.trainers.append(SimpleNamespace(strategy=strategy, local_rank=1, global_rank=1))
        raise OSError("the disk has gone")
    assert ending.value.code == status


def test_the_network_interface_is_named_if_only_gloo_cannot_meet(monkeypatch):
    def new_group(backend):
        raise RuntimeError("connectFullMesh failed")

    monkeypatch.setattr(torch.distributed, "get_backend", lambda: "nccl")
    monkeypatch.setattr(torch.distributed, "new_group", new_group)
    with pytest.raises(InputError, match="GLOO_SOCKET_IFNAME"):
        highest(SimpleNamespace(world_size=2), 0)


def test_point_clouds_train_in_float32_on_a_processor_with_bfloat16(cli, small, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    assert cli("fit", *small, "--json").json["precision"] == "32-true"


def test_only_our_own_limit_on_onednns_shapes_is_lifted_even_in_a_child_process(monkeypatch):
    users, ours = memory.SHAPE_CACHES
    monkeypatch.setattr(memory, "os", SimpleNamespace(environ={users: "1"}))
    monkeypatch.setattr(memory.platform, "libc_ver", lambda: ("", ""))  # leaves this heap alone
    environment = memory.os.environ

    memory.tune_memory()
    assert (environment[users], environment[ours]) == ("1", "1")
    memory.tune_memory()  # as a table's run does, in the environment that it has inherited
    memory.remember_shapes()
    assert (environment[users], environment[ours]) == ("1", "128")
