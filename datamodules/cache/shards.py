"""Shards: HDF5 files of recordings' pieces, each named by the SHA-256 of its bytes.

A long recording has many pieces, and any other has one. In a shard, `pieces/<slot>` holds a piece's
bytes, uncompressed and in one stretch, so that a loader can read a single frame.
`contents` is a JSON list that says what each slot is.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from datamodules.cache import FORMAT
from datamodules.files import write_whole

SHARD_BYTES = 2**27
# Each shard takes twice the pieces of the one before, so that an early interruption loses little.
MIN_PIECES, MAX_PIECES = 16, 2048


class Piece(NamedTuple):
    """Some consecutive frames of a recording, cleaned and encoded.

    Attributes:
        content: The frames as bytes, in a layout that the modality chooses.
        frames: How many frames there are.
        digest: Changes with any cleaned value, and is the same in every file format.
        signatures: The encoded signatures of the frames. See `datamodules.signatures`.
        facts: Plain values that a loader needs and should not have to work out, such as a centre.
        bodies: How many rows of the encoder's input a clip of the piece takes.
    """

    content: bytes
    frames: int
    digest: str
    signatures: str
    facts: Mapping[str, Any]
    bodies: int = 1


class Stored(NamedTuple):
    """A `Piece` in the cache: where its content lies in a shard, and its other fields.

    Shards and indexes store this as a JSON list, so the order of the fields is part of the format.
    """

    shard: str
    offset: int
    size: int
    frames: int
    digest: str
    signatures: str
    facts: Mapping[str, Any]
    bodies: int


def digest_of(values: np.ndarray, *notes: Any) -> str:
    """Return the digest of cleaned `values`, and of plain `notes` that go with them.

    The fingerprints in run folders of every version depend on this formula.
    """
    digest = hashlib.sha256(json.dumps([values.shape, *notes]).encode())
    digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


class Slot(NamedTuple):
    """A piece on its way into a shard, with its recording's key and its number there, from 0."""

    key: str
    number: int
    is_last: bool
    piece: Piece


class Shards:
    """The shards in a folder.

    Reading all their bytes at each start would take too long. So `checked.json` notes the size and
    the times of the shards that were found whole, and one is read again only when these change.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._checked: dict[str, list[int]] = {}
        with suppress(OSError, ValueError, TypeError):
            self._checked = dict(json.loads((folder / "checked.json").read_bytes()))

    def names(self) -> list[str]:
        """Return the file names of all shards, whole or not."""
        return sorted(path.name for path in self.folder.glob("shard-*.h5"))

    def damaged(self, names: Iterable[str]) -> list[str]:
        """Return the shards among `names` that are missing, or are not as they were written."""
        doubtful = [name for name in names if self._checked.get(name) != self._stamp(name)]
        with ThreadPoolExecutor(4) as pool:
            is_whole = dict(zip(doubtful, pool.map(self._is_whole, doubtful), strict=True))

        if whole := [name for name in doubtful if is_whole[name]]:
            self._note_checked(whole)
        return [name for name in doubtful if not is_whole[name]]

    def recordings(self, names: Iterable[str]) -> dict[str, list[Stored]]:
        """Return, by its key, the pieces of each recording that these shards hold in full."""
        import h5py

        pieces: dict[str, dict[int, Stored]] = defaultdict(dict)
        counts = {}
        for name in names:
            with h5py.File(self.folder / name, "r", locking=False) as file:
                contents = json.loads(file["contents"][()])
            for key, number, is_last, *fields in contents:
                pieces[key][number] = Stored(name, *fields)
                if is_last:
                    counts[key] = number + 1

        return {
            key: [pieces[key][number] for number in range(count)]
            for key, count in counts.items()
            if all(number in pieces[key] for number in range(count))
        }

    def write(self, slots: Sequence[Slot]) -> str:
        """Store pieces as a new shard, and return its name."""
        import h5py

        with BytesIO() as buffer:  # HDF5 copes badly with a full disk
            with h5py.File(buffer, "w") as file:
                file.attrs["format"] = FORMAT
                contents = []
                for position, (key, number, is_last, piece) in enumerate(slots):
                    data = np.frombuffer(piece.content, np.uint8)
                    offset = file.create_dataset(f"pieces/{position}", data=data).id.get_offset()
                    contents.append([key, number, is_last, offset, len(data), *piece[1:]])
                file["contents"] = json.dumps(contents)

            with buffer.getbuffer() as content:
                name = _shard_name(hashlib.sha256(content).hexdigest())
                write_whole(self.folder / name, content)

        self._note_checked([name])
        return name

    def _stamp(self, name: str) -> list[int]:
        path = self.folder / name
        if not path.exists():
            return []
        status = path.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    def _is_whole(self, name: str) -> bool:
        path = self.folder / name
        if not path.exists():
            return False
        with path.open("rb") as file:
            return _shard_name(hashlib.file_digest(file, "sha256").hexdigest()) == name

    def _note_checked(self, names: Iterable[str]) -> None:
        self._checked |= {name: self._stamp(name) for name in names}
        with suppress(OSError):  # a cache may be read-only, or its disk full
            write_whole(self.folder / "checked.json", json.dumps(self._checked).encode())


class ShardWriter:
    """Fills shards with the recordings that any number of threads `add`.

    Attributes:
        written: The names of the shards that have been written so far.
    """

    def __init__(self, shards: Shards) -> None:
        self.written: list[str] = []
        self._shards = shards
        self._lock = Lock()
        self._waiting: list[Slot] = []
        self._waiting_bytes = 0
        self._room = MIN_PIECES

    def add(self, key: str, pieces: Iterable[Piece]) -> None:
        """Store a recording. Two of its pieces are in memory at a time, beside the open shard."""
        remaining = iter(pieces)
        piece: Piece | None = next(remaining)
        number = 0
        while piece is not None:
            following = next(remaining, None)
            with self._lock:
                self._waiting.append(Slot(key, number, following is None, piece))
                self._waiting_bytes += len(piece.content)
                if len(self._waiting) >= self._room or self._waiting_bytes >= SHARD_BYTES:
                    self.flush()
            piece = following
            number += 1

    def flush(self) -> None:
        """Write the pieces that are waiting, if there are any."""
        if self._waiting:
            self.written.append(self._shards.write(self._waiting))
        self._waiting = []
        self._waiting_bytes = 0
        self._room = min(2 * self._room, MAX_PIECES)


def _shard_name(sha256: str) -> str:
    return f"shard-{sha256[:32]}.h5"
