"""Shards: HDF5 files of recordings, each named by the SHA-256 of its bytes.

In a shard, `recordings/<slot>` holds the values, and `contents` is a JSON list with the key and the
facts of each slot.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from datamodules.atomic import write_whole
from datamodules.cache import FORMAT
from datamodules.cache.plan import Content

MOST_OPEN = 64


class Facts(NamedTuple):
    """What is known of a recording without reading it."""

    frames: int
    bodies: int
    digest: str


class Stored(NamedTuple):
    shard: str
    slot: int
    facts: Facts


class Draft:
    """A shard that is being filled. It is in memory, because HDF5 copes badly with a full disk."""

    def __init__(self) -> None:
        self.buffer = BytesIO()
        self.file = h5py.File(self.buffer, "w")
        self.file.attrs["format"] = FORMAT
        self.contents: list[tuple[str, Facts]] = []
        self.size = 0

    def add(self, key: str, content: Content, facts: Facts) -> None:
        values, packing = content.values, {}
        if values.dtype.kind == "u":
            packing = {"chunks": (1, *values.shape[1:]), "compression": "lzf", "shuffle": True}
        name = f"recordings/{len(self.contents)}"
        stored = self.file.create_dataset(name, data=values, **packing)
        stored.attrs.update(content.attributes)
        self.contents.append((key, facts))
        self.size += stored.id.get_storage_size()


class Shards:
    """The shards in a folder.

    Reading all their bytes at each start would take too long. So `checked.json` notes the size and
    the times of those that were found whole, and a shard is read again when these change.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checked: dict[str, list[int]] = {}
        with suppress(OSError, ValueError, TypeError):
            self.checked = dict(json.loads((folder / "checked.json").read_bytes()))

    def names(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("shard-*.h5"))

    def damaged(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that are missing, or not as they were written."""
        doubtful = [name for name in names if self.checked.get(name) != self._stamp(name)]
        with ThreadPoolExecutor(4) as pool:
            whole = {*compress(doubtful, pool.map(self._is_whole, doubtful))}
        if whole:
            self._note(whole)
        return [name for name in doubtful if name not in whole]

    def contents(self, name: str) -> Iterator[tuple[str, Stored]]:
        """Each recording in a shard, after its key."""
        with h5py.File(self.folder / name, "r", locking=False) as file:
            listed = json.loads(file["contents"][()])
        for slot, (key, facts) in enumerate(listed):
            yield key, Stored(name, slot, Facts(*facts))

    def write(self, draft: Draft) -> str:
        """Store a draft, and return its name."""
        draft.file["contents"] = json.dumps(draft.contents)
        draft.file.close()
        with draft.buffer, draft.buffer.getbuffer() as content:
            name = _name(hashlib.sha256(content))
            write_whole(self.folder / name, content)
        self._note([name])
        return name

    def _stamp(self, name: str) -> list[int]:
        if not (self.folder / name).exists():
            return []
        status = (self.folder / name).stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    def _is_whole(self, name: str) -> bool:
        if not (self.folder / name).exists():
            return False
        with (self.folder / name).open("rb") as file:
            return _name(hashlib.file_digest(file, "sha256")) == name

    def _note(self, names: Iterable[str]) -> None:
        self.checked |= {name: self._stamp(name) for name in names}
        with suppress(OSError):  # a cache may be read-only
            write_whole(self.folder / "checked.json", json.dumps(self.checked).encode())


class Reader:
    """Opens the recordings at these `places`. It may be handed to a forked or a spawned worker."""

    def __init__(self, folder: Path, places: Sequence[Stored | None]) -> None:
        self.folder, self.places = folder, places
        self._files: dict[tuple[int, str], h5py.File] = {}

    def open(self, position: int) -> h5py.Dataset:
        """The values of a recording, which are read when they are indexed."""
        place = self.places[position]
        assert place is not None
        key = os.getpid(), place.shard  # an HDF5 handle must not cross into a worker
        if key not in self._files:
            if len(self._files) == MOST_OPEN:
                del self._files[next(iter(self._files))]
            path = self.folder / place.shard
            self._files[key] = h5py.File(path, "r", locking=False, rdcc_nbytes=0)
        return self._files[key][f"recordings/{place.slot}"]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_files": {}}


def _name(checksum: Any) -> str:
    return f"shard-{checksum.hexdigest()[:32]}.h5"
