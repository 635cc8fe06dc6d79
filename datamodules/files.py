"""Writing files that are whole or absent whenever the writer dies, and locking folders.

Many cluster file systems have no `flock`, so a lock is a file that its holder touches every second.
The lock of a dead process is taken over at once on the same machine, and from any other machine
when it has lain untouched for `LEASE` seconds.

In the CSV files that we write, `as_text` keeps a user's name from becoming a formula.
"""

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from datamodules.errors import InputError

LEASE = 60
LOCK_NAME = ".lock"

log = logging.getLogger(__name__)

FORMULA_STARTS = tuple("=+-@\t\r")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` if the block succeeds."""
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with _naming(path):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Replace the file at `path`, once all of `content` has reached the disk."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def partial_files(folder: Path) -> list[Path]:
    """Return the temporary files of `replacing` in a folder, whether or not their writers live."""
    hex_digits = "[0-9a-f]" * 32
    return sorted(folder.glob(f"*.{hex_digits}.partial"))


def remove_abandoned(folder: Path) -> None:
    """Delete the temporary files that killed writers have left. The caller holds the lock."""
    for partial in partial_files(folder):
        partial.unlink(missing_ok=True)


def is_writable(folder: Path) -> bool:
    """Return whether a folder can be written in or, if it does not exist, be made."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return os.access(nearest, os.W_OK)


@contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[Callable[[], None]]:
    """Hold the lock of a folder, which is made if need be.

    Args:
        wait: Whether to wait, however long, for a living process that holds the lock.

    Yields:
        A function that raises if the lock has been lost. A suspended holder looks dead to others.

    Raises:
        InputError: A living process holds the lock, and `wait` is false.
    """
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / LOCK_NAME
    lease = SoftFileLease(path, lease_duration=LEASE, heartbeat_interval=1)

    def require_held() -> None:
        if lease.compromise:
            raise InputError(f"{folder} has been taken over by another process")

    with _naming(path):
        _acquire(lease, path, wait)
    try:
        yield require_held
    finally:
        lease.release()


def _acquire(lease: SoftFileLease, path: Path, wait: bool) -> None:
    times_touched = set()

    def holder_lives() -> bool:
        with suppress(FileNotFoundError):
            times_touched.add(path.stat().st_mtime_ns)
        return len(times_touched) > 1

    with suppress(Timeout):
        lease.acquire(timeout=2, cancel_check=holder_lives)
        return

    if wait or not holder_lives():
        log.info("Waiting for the process that has locked %s.", path.parent)
    try:
        lease.acquire(poll_interval=0.25, cancel_check=None if wait else holder_lives)
    except Timeout:
        raise InputError(f"{path.parent} is in use by another process") from None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put `path` into any OSError of the block, since the error of a full disk names no file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def as_text(cell: object) -> object:
    """Return a cell to write, such that a spreadsheet does not take a name for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def as_written(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
