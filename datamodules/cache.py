"""The HDF5 cache: written once, named by what went into it, and checked before it is trusted.

A file begins with a 512-byte user block that holds the SHA-256 of the rest. `index` is a JSON list
with an `Entry` for each source, and `videos/<position in that list>` holds each readable one.
"""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

import h5py
from filelock import FileLock
from tqdm import tqdm

from datamodules.atomic import replacing
from datamodules.description import Camera
from datamodules.errors import InputError
from datamodules.formats import read_video
from datamodules.sources import Source
from datamodules.video import DepthVideo, PointVideo, Video

FORMAT = 1
USER_BLOCK = 512
MAX_THREADS = 8

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """What became of one source: its length and a digest of its content, or else a `fault`."""

    name: str
    frames: int = 0
    digest: str = ""
    fault: str = ""


class Cache:
    """The converted `sources`, built in `folder` unless they are there already."""

    def __init__(self, folder: Path, sources: Sequence[Source], camera: Camera) -> None:
        key = [asdict(camera), [(source.name, source.size, source.stamp) for source in sources]]
        name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:20]
        self.path, self.camera = folder / f"depth-v{FORMAT}-{name}.h5", camera
        self._files: dict[int, h5py.File] = {}
        if not _is_intact(self.path):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):
                if not _is_intact(self.path):  # another job may have built it meanwhile
                    _build(self.path, sources, camera)
        with h5py.File(self.path, "r", locking=False) as file:
            self.entries = [Entry(**entry) for entry in json.loads(file["index"][()])]

    def video(self, position: int) -> Video:
        """The recording of `entries[position]`. Its frames are read when they are asked for."""
        if os.getpid() not in self._files:  # an HDF5 handle must not cross into a worker
            self._files[os.getpid()] = h5py.File(self.path, "r", locking=False, rdcc_nbytes=0)
        values = self._files[os.getpid()][f"videos/{position}"]
        if values.ndim == 2:
            return PointVideo(values, values.attrs["counts"])
        return DepthVideo(values, values.attrs["counts"], values.attrs["corner"], self.camera)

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


def _build(path: Path, sources: Sequence[Source], camera: Camera) -> None:
    if path.exists():
        log.warning("The cache %s is damaged. Building it again.", path)
    for abandoned in path.parent.glob(f"{path.name}.*.partial"):
        abandoned.unlink()
    with replacing(path) as partial:
        with h5py.File(partial, "w", locking=False, userblock_size=USER_BLOCK) as file:
            file.attrs["format"] = FORMAT
            entries = []
            converted = tqdm(
                _convert_all(sources, camera),
                "Converting",
                len(sources),
                unit="file",
                mininterval=0.5 if sys.stderr.isatty() else 10,
            )
            for position, (entry, video) in enumerate(converted):
                entries.append(entry._asdict())
                if video is not None:
                    _store(file, f"videos/{position}", video)
            file["index"] = json.dumps(entries)
        with partial.open("r+b") as raw:
            checksum = _checksum(raw)
            raw.seek(0)
            raw.write(checksum)


def _convert_all(sources: Sequence[Source], camera: Camera) -> Iterator[tuple[Entry, Video | None]]:
    """Convert in threads (inflating and NumPy release the GIL), only a few files ahead."""
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending = []
        for source in sources:
            pending.append(pool.submit(_convert, source, camera))
            if len(pending) > 2 * threads:
                yield pending.pop(0).result()
        yield from (job.result() for job in pending)


def _convert(source: Source, camera: Camera) -> tuple[Entry, Video | None]:
    try:
        video = read_video(source, camera)
    except InputError as error:
        return Entry(source.name, fault=str(error)), None
    corner = video.corner.tolist() if isinstance(video, DepthVideo) else []
    digest = hashlib.sha256(
        json.dumps([video.values.shape, video.counts.tolist(), corner]).encode()
    )
    digest.update(video.values)
    return Entry(source.name, len(video.counts), digest.hexdigest()), video


def _store(file: h5py.File, name: str, video: Video) -> None:
    if isinstance(video, DepthVideo):
        chunks = (1, *video.values.shape[1:])
        values = file.create_dataset(name, data=video.values, chunks=chunks, compression="lzf")
        values.attrs["corner"] = video.corner
    else:
        values = file.create_dataset(name, data=video.values)
    values.attrs["counts"] = video.counts
