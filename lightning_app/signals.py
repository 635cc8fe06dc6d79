"""Stopping on SIGINT, SIGTERM and SLURM's SIGUSR1. Training first gets the chance to save."""

import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from datamodules.errors import InputError

SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1")

log = logging.getLogger(__name__)


class Stopped(SystemExit):
    """The run ends because of the signal with this `number`."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


class Signals:
    """A signal handler that raises `Stopped`. While `deferring`, it only notes the `number`."""

    def __init__(self) -> None:
        self.number, self.arrived, self.deferring = 0, 0.0, False
        self.process = os.getpid()
        numbers = (getattr(signal, name) for name in SIGNAL_NAMES if hasattr(signal, name))
        self.numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]

    @property
    def waited(self) -> float:
        """Seconds since the signal came, if one has."""
        return time.monotonic() - self.arrived if self.number else 0

    def install(self) -> dict[int, Any]:
        """Become the handler of the signals that are not ignored. Return the handlers before."""
        if threading.current_thread() is not threading.main_thread():
            return {}
        return {number: signal.signal(number, self.receive) for number in self.numbers}

    def receive(self, number: int, frame: object) -> None:
        if os.getpid() != self.process:  # a loader's worker, just forked
            return
        first = not self.number
        if first:
            self.number, self.arrived = number, time.monotonic()
        # A scheduler may repeat itself. Only a person who does so wants no more waiting.
        if (first and not self.deferring) or (not first and number == signal.SIGINT):
            raise Stopped(self.number)


@contextmanager
def listening(signals: Signals) -> Iterator[None]:
    """Let `signals` handle the signals, and put the earlier handlers back afterwards."""
    before = signals.install()
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def stopping_on_signals(resumable: bool) -> Iterator[Signals]:
    """Turn a signal into `Stopped`, and requeue a SLURM job after SIGUSR1.

    Args:
        resumable: Whether running the same command again would continue the run.
    """
    signals = Signals()
    with listening(signals):
        try:
            yield signals
        except (Stopped, Exception) as reason:
            # The signal may also have killed a worker or a peer, and that is no error of its own.
            number = reason.number if isinstance(reason, Stopped) else signals.number
            if not number:
                raise
            signals.number = number  # later signals now change nothing
            name = signal.Signals(number).name
            log.info("Stopped by %s.", name)
            if os.environ.get("SLURM_PROCID", "0") != "0":
                # To srun a failure ends all tasks, and the first may still have to requeue them.
                raise SystemExit(0) from None
            if name == "SIGUSR1" and os.environ.get("LOCAL_RANK", "0") == "0":
                _requeue(resumable)
            raise Stopped(number) from None


def _requeue(resumable: bool) -> None:
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return
    if not resumable:
        raise InputError(f"job {job} is not requeued: without --run_dir it would start afresh")
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
        job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    answer = subprocess.run(["scontrol", "requeue", job], capture_output=True, text=True)
    if answer.returncode:
        raise InputError(f"scontrol could not requeue job {job}: {answer.stderr.strip()}")
    log.info("Requeued job %s.", job)
