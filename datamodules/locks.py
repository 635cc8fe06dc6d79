"""Locking a folder, also on the cluster file systems that have no `flock`.

The lock is a file that its holder touches every second. That of a dead process is taken over at
once on the same machine, and from any other when it has lain untouched for `LEASE` seconds.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from datamodules.errors import InputError

LEASE = 60

log = logging.getLogger(__name__)


@contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[Callable[[], None]]:
    """Hold `folder`. If a living process has it, either `wait`, however long, or refuse.

    A holder that is suspended looks dead. The function yielded raises if it has lost the lock.
    """
    folder.mkdir(parents=True, exist_ok=True)
    path, touches = folder / ".lock", set()

    def holder_lives() -> bool:
        with suppress(FileNotFoundError):
            touches.add(path.stat().st_mtime_ns)
        return len(touches) > 1

    def confirm() -> None:
        if lease.compromise:
            raise InputError(f"{folder} has been taken over by another process")

    lease = SoftFileLease(path, lease_duration=LEASE, heartbeat_interval=1)
    try:
        lease.acquire(timeout=2, cancel_check=holder_lives)
    except Timeout:
        if wait or not holder_lives():
            log.info("Waiting for the process that has locked %s.", folder)
        try:
            lease.acquire(poll_interval=0.25, cancel_check=None if wait else holder_lives)
        except Timeout:
            raise InputError(f"{folder} is in use by another process") from None
    try:
        yield confirm
    finally:
        lease.release()
