"""How many loader workers a job gets."""

import os

import pytest

from datamodules import workers


@pytest.mark.parametrize(
    ("slurm", "bound", "quota", "devices", "expected"),
    [
        ((9, 8, 2), 9, "max 100000", 4, 8),  # the shipped batch script
        ((4, 4, 1), 128, "max 100000", 4, 3),  # tasks that are not bound to their cores
        ((16, 1, 1), 16, "max 100000", 4, 3),  # one task that starts a process for each device
        ((), 16, "max 100000", 4, 3),
        ((), 128, "400000 100000", 1, 3),  # a container
        ((), 1, "max 100000", 2, 1),
    ],
)
def test_workers_go_by_the_jobs_cores(
    tmp_path, monkeypatch, slurm, bound, quota, devices, expected
):
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    for name, value in zip(("CPUS_PER_TASK", "NTASKS", "NNODES"), slurm, strict=False):
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(bound))
    monkeypatch.setattr(workers, "CPU_QUOTA", tmp_path / "cpu.max")
    workers.CPU_QUOTA.write_text(quota)
    assert workers.default_workers(devices) == expected
