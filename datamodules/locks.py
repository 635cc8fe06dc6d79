"""Locking a folder, also on the cluster file systems that have no `flock`.

The lock is a file that its holder touches every second. That of a dead process is taken over at
once on the same machine, and from any other when it has lain untouched for `LEASE` seconds.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from datamodules.errors import InputError

LEASE = 60

log = logging.getLogger(__name__)


@contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """Hold `folder`. If a living process has it, either `wait`, however long, or refuse."""
    folder.mkdir(parents=True, exist_ok=True)
    path, touches = folder / ".lock", set()

    def holder_lives() -> bool:
        with suppress(FileNotFoundError):
            touches.add(path.stat().st_mtime_ns)
        return len(touches) > 1

    lease = SoftFileLease(path, lease_duration=LEASE, heartbeat_interval=1)
    try:
        lease.acquire(cancel_check=holder_lives)
    except Timeout:
        if not wait:
            raise InputError(f"{folder} is in use by another process") from None
        log.info("Waiting for the process that is writing to %s.", folder)
        lease.acquire(poll_interval=0.25)
    try:
        yield
    finally:
        lease.release()
