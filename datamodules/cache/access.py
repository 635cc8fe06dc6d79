"""Using a cache: reading pieces, and telling other processes which shards must stay.

A process that loads batches leaves a reservation in the cache: a file that lists its shards, and
whose name has its machine and its process id. That covers its loader workers too, which end with
it. Other machines cannot see whether the process lives, so it touches the file now and then.
"""

import gc
import json
import os
import socket
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import IO, Any
from weakref import finalize

from datamodules.cache import key_of
from datamodules.cache.index import Index, main_path, pending_path, promote, read_index
from datamodules.cache.shards import Shards, Stored
from datamodules.errors import InputError
from datamodules.files import is_writable, locked

MAX_OPEN_FILES = 64
TOUCH_SECONDS = 30
EXPIRY_SECONDS = 600  # generous, since the clocks of two machines may differ


class OpenCache:
    """The recordings of one `index` in a cache. It may be handed to a forked or a spawned worker.

    Args:
        index_path: Where the index is stored, inside the cache's folder.
    """

    def __init__(self, index_path: Path, index: Index) -> None:
        self.folder = index_path.parent
        self.index = index
        self._index_path = index_path
        self._is_reserved = False
        self._files: dict[tuple[int, str], IO[bytes]] = {}
        finalize(self, _close, self._files)

    @property
    def has_pending_index(self) -> bool:
        """Whether the root has been listed in a state that no command has accepted."""
        return pending_path(main_path(self._index_path)).exists()

    def read(self, piece: Stored, start: int = 0, stop: int | None = None) -> bytes:
        """Return the content of a piece, or its bytes from `start` to `stop`."""
        file = self._open(piece.shard)
        file.seek(piece.offset + start)
        return file.read((piece.size if stop is None else stop) - start)

    def confirm(self) -> None:
        """Note that a command has accepted these recordings, so that they stand in from now on.

        This only matters if recordings have gone or gone bad since the root was last accepted.
        """
        main = main_path(self._index_path)
        if self._index_path == main or not is_writable(self.folder):
            return

        # On a full disk the index stays pending, which loses nothing.
        with suppress(OSError), locked(self.folder, wait=True):
            pending = read_index(self._index_path)
            if pending and pending.version == self.index.version:
                promote(main, pending)
            self._index_path = main

    def reserve(self) -> None:
        """Keep pruning away from the index's shards for as long as this object lives."""
        if self._is_reserved or not is_writable(self.folder):
            return
        self._is_reserved = True

        path = self.folder / f".reserved-{_machine()}-{os.getpid()}-{uuid.uuid4().hex}"
        with suppress(OSError):  # a full disk may leave the file empty, which reserves every shard
            path.write_text(json.dumps(self.index.shards))

        released = Event()
        Thread(target=_keep_touching, args=(path, released), daemon=True).start()
        finalize(self, _release, path, released, os.getpid())

    def _open(self, shard: str) -> IO[bytes]:
        key = os.getpid(), shard  # a forked worker must not move its parent's position
        if key not in self._files:
            if len(self._files) == MAX_OPEN_FILES:
                oldest = next(iter(self._files))
                self._files.pop(oldest).close()
            try:
                self._files[key] = (self.folder / shard).open("rb", buffering=0)
            except FileNotFoundError:
                raise InputError(
                    f"{self.folder / shard} was deleted while it was in use. Run the command again"
                ) from None
        return self._files[key]

    def __reduce__(self) -> tuple[type, tuple[Path, Index]]:
        return OpenCache, (self._index_path, self.index)


def reserved_shards(folder: Path) -> set[str]:
    """Return the names of the shards in a cache that living processes have reserved."""
    if any(folder.glob(f".reserved-{_machine()}-{os.getpid()}-*")):
        gc.collect()  # this process's own reservations may belong to objects that nothing holds

    names: set[str] = set()
    for path in _reservations(folder):
        try:
            if _holder_lives(path):
                names.update(json.loads(path.read_bytes()))
        except FileNotFoundError:  # it has just been released
            continue
        except (ValueError, PermissionError):
            return set(Shards(folder).names())
    return names


def expired_reservations(folder: Path) -> list[Path]:
    """Return the reservations in a cache that killed processes have left."""
    expired = []
    for path in _reservations(folder):
        with suppress(FileNotFoundError):
            if not _holder_lives(path):
                expired.append(path)
    return expired


def _reservations(folder: Path) -> Sequence[Path]:
    return sorted(folder.glob(".reserved-*-[0-9]*-*"))


def _holder_lives(reservation: Path) -> bool:
    _, machine, process_id, _ = reservation.name.split("-", 3)
    if machine != _machine() or os.name != "posix":
        return time.time() - reservation.stat().st_mtime < EXPIRY_SECONDS

    try:
        os.kill(int(process_id), 0)  # signal 0 sends nothing
    except ProcessLookupError:
        return False
    except PermissionError:  # it is another user's process
        return True
    return True


def _machine() -> str:
    """Return a name that processes share only if they can see each other's process ids."""
    namespace = Path("/proc/self/ns/pid")  # containers may have their host's name
    return key_of([socket.gethostname(), namespace.stat().st_ino if namespace.exists() else 0])


def _keep_touching(reservation: Path, released: Event) -> None:
    while not released.wait(TOUCH_SECONDS):
        with suppress(OSError):
            os.utime(reservation)


def _release(reservation: Path, released: Event, holder: int) -> None:
    if os.getpid() == holder:  # a forked worker has a copy of the object, and must leave the file
        released.set()
        with suppress(OSError):
            reservation.unlink()


def _close(files: Mapping[Any, IO[bytes]]) -> None:
    for file in files.values():
        file.close()
