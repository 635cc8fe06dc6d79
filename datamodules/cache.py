"""The HDF5 cache: written once, named by what went into it, and checked before it is trusted.

A file begins with a 512-byte user block that holds the SHA-256 of the rest. `index` is a JSON list
with an `Entry` for each recording, and `recordings/<position in that list>` holds each usable one.
"""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from filelock import FileLock
from tqdm import tqdm

from datamodules.atomic import replacing
from datamodules.description import Identity, Side
from datamodules.errors import InputError, NothingRecorded
from datamodules.sources import Source

FORMAT = 1
USER_BLOCK = 512
MAX_THREADS = 8

log = logging.getLogger(__name__)


class Content(NamedTuple):
    """What is kept of a recording. Integer `values` are compressed, a frame at a time."""

    frames: int
    values: np.ndarray
    attributes: Mapping[str, np.ndarray] = {}


class Job(NamedTuple):
    """A recording to convert. Only a file that fixes the split itself gives it a `side`."""

    name: str
    identity: Identity
    convert: Callable[[], Content]
    side: Side | None = None


class Entry(NamedTuple):
    """What became of a job: its length and a digest of its content, or else a `fault`."""

    name: str
    identity: Identity
    side: Side | None
    frames: int = 0
    digest: str = ""
    fault: str = ""
    bad: bool = False


class Plan(NamedTuple):
    """How to build a cache of this `kind`. The `sources` and the `settings` decide its content."""

    kind: str
    sources: Sequence[Source]
    settings: Any
    jobs: Iterable[Job]


class Cache:
    """The outcome of a `plan`, built in `folder` unless it is there already."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        key = [plan.settings, [(source.name, source.size, source.stamp) for source in plan.sources]]
        name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:20]
        self.path = folder / f"{plan.kind}-v{FORMAT}-{name}.h5"
        self._files: dict[int, h5py.File] = {}
        if not _is_intact(self.path):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):
                if not _is_intact(self.path):  # another job may have built it meanwhile
                    _build(self.path, plan.jobs)

    def entries(self) -> list[Entry]:
        with h5py.File(self.path, "r", locking=False) as file:
            index = json.loads(file["index"][()])
        return [Entry(**entry | {"identity": Identity(*entry["identity"])}) for entry in index]

    def open(self, position: int) -> h5py.Dataset:
        """The values of `entries()[position]`, which are read when they are indexed."""
        if os.getpid() not in self._files:  # an HDF5 handle must not cross into a worker
            self._files[os.getpid()] = h5py.File(self.path, "r", locking=False, rdcc_nbytes=0)
        return self._files[os.getpid()][f"recordings/{position}"]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_files": {}}


def _checksum(file: BufferedIOBase) -> bytes:
    file.seek(USER_BLOCK)
    return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _is_intact(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(USER_BLOCK).rstrip(b"\0") == _checksum(file)


def _build(path: Path, jobs: Iterable[Job]) -> None:
    if path.exists():
        log.warning("The cache %s is damaged. Building it again.", path)
    for abandoned in path.parent.glob(f"{path.name}.*.partial"):
        abandoned.unlink()
    with replacing(path) as partial:
        with h5py.File(partial, "w", locking=False, userblock_size=USER_BLOCK) as file:
            file.attrs["format"] = FORMAT
            entries = []
            converted = tqdm(
                _convert_all(jobs),
                "Converting",
                len(jobs) if isinstance(jobs, Sized) else None,
                unit=" recordings",
                mininterval=0.5 if sys.stderr.isatty() else 10,
            )
            for position, (entry, content) in enumerate(converted):
                entries.append(entry._asdict())
                if content is not None:
                    _store(file, f"recordings/{position}", content)
            file["index"] = json.dumps(entries)
        with partial.open("r+b") as raw:
            checksum = _checksum(raw)
            raw.seek(0)
            raw.write(checksum)


def _convert_all(jobs: Iterable[Job]) -> Iterator[tuple[Entry, Content | None]]:
    """Convert in threads (inflating and NumPy release the GIL), only a few recordings ahead."""
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending = []
        for job in jobs:
            pending.append(pool.submit(_convert, job))
            if len(pending) > 2 * threads:
                yield pending.pop(0).result()
        yield from (future.result() for future in pending)


def _convert(job: Job) -> tuple[Entry, Content | None]:
    entry = Entry(job.name, job.identity, job.side)
    try:
        content = job.convert()
    except InputError as error:
        return entry._replace(fault=str(error), bad=not isinstance(error, NothingRecorded)), None
    notes = [content.values.shape, *(array.tolist() for array in content.attributes.values())]
    digest = hashlib.sha256(json.dumps(notes).encode())
    digest.update(content.values.data)
    return entry._replace(frames=content.frames, digest=digest.hexdigest()), content


def _store(file: h5py.File, name: str, content: Content) -> None:
    values = content.values
    packing = {"chunks": (1, *values.shape[1:]), "compression": "lzf"}
    stored = file.create_dataset(name, data=values, **(packing if values.dtype.kind == "u" else {}))
    stored.attrs.update(content.attributes)
