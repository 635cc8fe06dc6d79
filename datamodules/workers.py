"""A loader's workers: how many there are, and how they end."""

import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

MAX_DEFAULT_WORKERS = 8
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """Return the number of cores that this process may run on, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, max(quota // period, 1))
    return cores


def default_workers(devices: int) -> int:
    """Return the workers for each of a node's `devices`: its share of the cores, less one."""
    share = usable_cores() // devices
    if cores := os.environ.get("SLURM_CPUS_PER_TASK"):  # a task may be bound to its own cores
        tasks = int(os.environ.get("SLURM_NTASKS", 1)) // int(os.environ.get("SLURM_NNODES", 1))
        share = min(usable_cores(), int(cores)) // max(devices // max(tasks, 1), 1)
    return min(max(share - 1, 1), MAX_DEFAULT_WORKERS)


def leave_signals_to_parent(worker: int) -> None:
    """Make a loader's worker ignore the signals that stop a run.

    A scheduler signals the workers too, and the run needs them until it has saved.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=_end_when_the_parent_says, daemon=True).start()


def _end_when_the_parent_says() -> None:
    """End this worker on a SIGTERM from its parent, and on no other.

    SIGTERM cannot simply be ignored: it is also how a parent that exits ends its workers.
    """
    parent = multiprocessing.parent_process()
    while parent and signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent.pid:
        pass
    os._exit(0)
