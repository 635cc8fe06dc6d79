"""Running command lines side by side, one on each GPU or core."""

import logging
import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.utilities import suggested_max_num_workers

from datamodules.errors import InputError
from datamodules.plugins import allow
from lightning_app.arguments import make_parser
from lightning_app.storage.checkpoints import read_checkpoint
from lightning_app.storage.run_folder import RunFolder
from lightning_app.training.fitting import refuse_other_start
from lightning_app.training.parts import given_fingerprint
from lightning_app.training.results import describe_result
from lightning_app.training.stages import Stages, config_of, plan_stages, stacks_of

MOST_CPU_JOBS = 8  # each takes a gigabyte or two

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """The `arguments` of a `fit` or a `chain`, its folder, and a job that it comes `after`."""

    arguments: tuple[str, ...]
    folder: Path
    after: "Job | None" = None

    @property
    def result(self) -> dict[str, Any] | None:
        folder = RunFolder(self.folder)
        return folder.read_result() if folder.result.exists() else None

    @property
    def messages(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.log")

    def stages(self) -> Stages:
        """What it would train. Wrong settings, or a folder of another experiment, are refused."""
        options, flags = make_parser().parse_known_args(self.arguments)
        allow(options.imports or [])
        if options.command == "chain":
            stages = plan_stages(stacks_of(options), flags, self.folder)
        else:
            stages = [(config_of(options, flags), RunFolder(self.folder))]
        for config, folder in stages:
            folder.refuse_other_experiment(config.plain)
            if folder.checkpoint.exists():
                refuse_other_start(read_checkpoint(folder.checkpoint), config.model.weights)
        return stages


def refuse_other_data(jobs: Sequence[Job]) -> None:
    """Finished runs on one data set must agree with each other, and with a --data.root."""
    seen: dict[tuple[str, str], tuple[str, Path]] = {}
    for job in jobs:
        if result := job.result:
            key = result["data"]["name"], result["protocol"]
            fingerprint = result["data"]["fingerprint"]
            if key not in seen:
                config = job.stages()[-1][0]
                given = given_fingerprint(config)
                seen[key] = (given, config.data.location) if given else (fingerprint, job.folder)
            if seen[key][0] != fingerprint:
                raise InputError(f"{job.folder} was run on other recordings than {seen[key][1]}")


def passed_on(options: Namespace, flags: Sequence[str]) -> list[str]:
    """What a command line has for each of its jobs."""
    return [*flags, *(f"--import={name}" for name in options.imports or [])]


def slots(count: int | None = None) -> list[dict[str, str]]:
    """The environment of each job that runs at a time. By default, one for each GPU or core."""
    cores = suggested_max_num_workers(1) + 1 if os.cpu_count() != 1 else 1
    if not (gpus := torch.cuda.device_count()):
        return [{"OMP_NUM_THREADS": "1"}] * (count or min(cores, MOST_CPU_JOBS))
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    return [{"CUDA_VISIBLE_DEVICES": names[slot % gpus]} for slot in range(count or gpus)]


def run_jobs(jobs: Sequence[Job], free: list[dict[str, str]]) -> list[Job]:
    """Run the unfinished jobs in order. Return those that failed, or came after one that did."""
    waiting, failed = [job for job in jobs if not job.result], []
    running: dict[Job, tuple[subprocess.Popen, dict[str, str]]] = {}
    try:
        while waiting or running:
            for job, (process, slot) in [*running.items()]:
                if process.poll() is not None:
                    del running[job]
                    free.append(slot)
                    _report(job)
                    failed += [] if job.result else [job]
            for job in [*waiting]:
                if job.after in failed:
                    waiting.remove(job)
                    failed.append(job)
                elif free and job.after not in waiting and job.after not in running:
                    waiting.remove(job)
                    slot = free.pop()
                    running[job] = _start(job, slot), slot
            time.sleep(0.2)
    finally:
        for process, _ in running.values():
            process.terminate()  # each saves before it ends
        for process, _ in running.values():
            process.wait()
    return failed


def _start(job: Job, slot: dict[str, str]) -> subprocess.Popen:
    log.info("Starting %s", job.folder)
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", "lightning_app", *job.arguments]
    command += [f"--run_dir={job.folder}", "--wait"]  # another table may be running it
    # A job is not a task of SLURM's, and must neither look for its peers nor requeue them all.
    variables = {name: v for name, v in os.environ.items() if not name.startswith("SLURM_")}
    with job.messages.open("ab") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, env=variables | slot)


def _report(job: Job) -> None:
    if result := job.result:
        log.info("%s: %s", job.folder, describe_result(result).splitlines()[0])
    else:
        lines = job.messages.read_text(encoding="utf-8", errors="replace").splitlines()
        log.warning("%s failed, as %s tells: %s", job.folder, job.messages, "".join(lines[-1:]))


def require_success(failed: Sequence[Job]) -> None:
    if failed:
        raise InputError(f"{len(failed)} of the runs did not finish. See {failed[0].messages}")
