"""Training the runs of a study side by side, and saying how long they will still take.

Each run has a process of its own, on one GPU or one core.
"""

import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from subprocess import Popen
from typing import Any, NamedTuple, Protocol

import torch
import yaml

from datamodules.errors import InputError
from datamodules.files import write_whole
from datamodules.workers import usable_cores
from lightning_app.records import read_metrics
from lightning_app.run.folder import RunFolder
from lightning_app.run.result import describe_result
from lightning_app.study.runs import Run, RunStage, Status
from lightning_app.terminal import duration_in_words

MAX_CPU_JOBS = 8  # each takes a gigabyte or two
POLL_SECONDS = 0.2
REPORT_EVERY_SECONDS = 60

log = logging.getLogger(__name__)


class Process(Protocol):
    """What the driver needs of a `Popen`."""

    def poll(self) -> int | None: ...

    def terminate(self) -> None: ...

    def wait(self) -> Any: ...


Slot = dict[str, str]  # the environment variables that keep a process to one GPU or one core
Launcher = Callable[[list[str], dict[str, str], Path], Process]


def launch(arguments: list[str], environment: dict[str, str], log_file: Path) -> Process:
    """Start `motion-pde` with these arguments, and append all that it prints to `log_file`."""
    command = [sys.executable, "-P", "-m", "lightning_app", *arguments]
    with log_file.open("ab") as file:
        return Popen(command, stdout=file, stderr=file, env=environment)


def slots_for(runs: Iterable[Run], count: int | None = None) -> list[Slot]:
    """Return a slot for each run that may train at a time: `count`, or one a GPU or a core."""
    accelerators = [stage.config.trainer["accelerator"] for run in runs for stage in run.stages]
    if all(name == "cpu" for name in accelerators) or not torch.cuda.is_available():
        return [{"OMP_NUM_THREADS": "1"} for _ in range(count or min(usable_cores(), MAX_CPU_JOBS))]

    gpus = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(index) for index in range(gpus)]
    return [{"CUDA_VISIBLE_DEVICES": names[slot % gpus]} for slot in range(count or gpus)]


def run_all(
    runs: Mapping[Run, Status], slots: Sequence[Slot], launcher: Launcher | None = None
) -> list[Run]:
    """Train the runs that are still to do, in their order. One that fails stops no other.

    If this is interrupted, every process saves a checkpoint before it returns.

    Args:
        runs: Each run with its status, after the run that it starts from.
        slots: One for each run that may train at a time.
        launcher: Starts the process of a run. By default it is this module's `launch`.

    Returns:
        The runs that are damaged or have failed, and those that would have started from them.
    """
    failed = [run for run, status in runs.items() if status.damage]
    waiting = [run for run, status in runs.items() if status.is_to_do]
    running: dict[Run, tuple[Process, Slot]] = {}
    free = list(slots)

    progress = Progress(list(runs), len(slots))
    log.info("%d of %d runs are to do, %d at a time.", len(waiting), len(runs), len(slots))
    try:
        while waiting or running:
            ended = [run for run, (process, _) in running.items() if process.poll() is not None]
            for run in ended:
                _, slot = running.pop(run)
                free.append(slot)
                if not _report_end(run):
                    failed.append(run)

            for run in list(waiting):
                if run.after in failed:
                    waiting.remove(run)
                    failed.append(run)
                elif free and run.after not in waiting and run.after not in running:
                    waiting.remove(run)
                    slot = free.pop()
                    running[run] = _start(run, slot, launcher or launch), slot

            if ended or progress.is_due:
                progress.report([*running, *waiting])
            time.sleep(POLL_SECONDS)
    finally:
        for process, _ in running.values():
            process.terminate()
        for process, _ in running.values():
            process.wait()
    return failed


def require_success(failed: Sequence[Run], statuses: Mapping[Run, Status]) -> None:
    """Raise an error that says where to look, if any of the runs have `failed`."""
    if not failed:
        return
    damages = [statuses[run].damage for run in failed]
    causes = ". ".join(filter(None, damages)) or f"See {failed[0].log_file}"
    raise InputError(f"{len(failed)} of the runs did not finish. {causes}")


def _start(run: Run, slot: Slot, launcher: Launcher) -> Process:
    log.info("Starting %s", run.folder)
    run.folder.parent.mkdir(parents=True, exist_ok=True)

    files = _write_configs(run)
    arguments = ["chain", *files] if run.is_chain else ["fit", f"--config={files[0]}"]
    arguments += [f"--import={name}" for name in run.imports]
    arguments += run.process_flags
    arguments += [f"--run_dir={run.folder}", "--wait"]  # another table may be training it too

    # A run is not a task of SLURM's, and must neither look for its peers nor requeue them all.
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("SLURM_")}
    return launcher(arguments, inherited | slot, run.log_file)


def _write_configs(run: Run) -> list[str]:
    """Write each stage's whole config beside the run's log, and return the paths.

    The run's process then has nothing left to decide, even if the user edits a config meanwhile.
    """
    paths = []
    for config, folder in run.stages:
        stem = f"{run.folder.name}.{folder.name}" if run.is_chain else run.folder.name
        path = run.folder.with_name(f"{stem}.config.yaml").absolute()
        text = yaml.safe_dump(config.to_stored(), sort_keys=False, allow_unicode=True)
        write_whole(path, text.encode())
        paths.append(str(path))
    return paths


def _report_end(run: Run) -> bool:
    """Log an ended run's score or its last message. Return whether it finished."""
    folder = RunFolder(run.folder)
    if folder.result.exists():
        log.info("%s: %s", run.folder, describe_result(folder.read_result()).splitlines()[0])
        return True

    lines = run.log_file.read_text(encoding="utf-8", errors="replace").splitlines()
    log.warning("%s failed (see %s): %s", run.folder, run.log_file, lines[-1] if lines else "")
    return False


class Timing(NamedTuple):
    """The `seconds` that a stage has trained for, and the `share` of its schedule that it did."""

    seconds: float = 0.0
    share: float = 0.0


class Progress:
    """Estimates and logs the time that remains for some `runs`, of which `at_once` train."""

    def __init__(self, runs: Sequence[Run], at_once: int) -> None:
        self.runs, self.at_once = runs, at_once
        self._finished: dict[Path, Timing] = {}  # by the stage's folder, so that it is read once
        self._last_report = time.monotonic()

    @property
    def is_due(self) -> bool:
        """Whether it is time for another report."""
        return time.monotonic() - self._last_report > REPORT_EVERY_SECONDS

    def report(self, unfinished: Sequence[Run]) -> None:
        """Log the time that the `unfinished` runs will take, if there is anything to go by."""
        self._last_report = time.monotonic()
        seconds = self.remaining_seconds(unfinished) if unfinished else None
        if seconds is not None:
            left, total = len(unfinished), len(self.runs)
            log.info("%d of %d runs remain: about %s.", left, total, duration_in_words(seconds))

    def remaining_seconds(self, unfinished: Sequence[Run]) -> float | None:
        """Return the time until the `unfinished` runs end, or None before any epoch has ended.

        A stage that has begun keeps its own pace. One that has not takes as long as that stage in
        the other runs of its name or, if none of those has begun, as the average stage.
        """
        timings = {run: [self._timing(stage) for stage in run.stages] for run in self.runs}
        durations = defaultdict(list)
        for run, stages in timings.items():
            for index, (seconds, share) in enumerate(stages):
                if share:
                    durations[run.name, index].append(seconds / share)
        if not durations:
            return None
        usual = {stage: fmean(values) for stage, values in durations.items()}
        average = fmean(usual.values())

        work: dict[Run | None, float] = {}
        until_end: dict[Run | None, float] = {}  # with the wait for the run that it starts from
        for run in sorted(unfinished, key=_depth):
            work[run] = sum(
                seconds / share - seconds if share else usual.get((run.name, index), average)
                for index, (seconds, share) in enumerate(timings[run])
            )
            until_end[run] = work[run] + until_end.get(run.after, 0)
        return max(sum(work.values()) / self.at_once, *until_end.values())

    def _timing(self, stage: RunStage) -> Timing:
        if stage.folder in self._finished:
            return self._finished[stage.folder]

        folder = RunFolder(stage.folder)
        try:
            if not folder.result.exists():
                return _timing_of_epoch(read_metrics(folder.metrics)[-1], stage)
            self._finished[stage.folder] = Timing(folder.read_result()["seconds"], 1.0)
            return self._finished[stage.folder]
        except (InputError, OSError, LookupError, ValueError):
            return Timing()  # it has not begun, or it is damaged, which is reported elsewhere


def _timing_of_epoch(row: dict[str, float], stage: RunStage) -> Timing:
    """Return the timing of a stage whose `metrics.csv` ends in this row."""
    max_epochs, max_steps = (
        stage.config.trainer[name] or 0 for name in ("max_epochs", "max_steps")
    )
    of_epochs = (row["epoch"] + 1) / max_epochs if max_epochs > 0 else 0.0
    of_steps = row["step"] / max_steps if max_steps > 0 else 0.0
    return Timing(row["seconds"], min(max(of_epochs, of_steps), 1.0))


def _depth(run: Run) -> int:
    """Return the number of runs that have to finish, one after another, before this one starts."""
    return 1 + _depth(run.after) if run.after else 0
