"""An index: the rows of one root, and what became of each. It is stored as gzipped JSON.

Raw files may be deleted once they are cached, so an index may be the only way to the only copy of a
recording. A new index therefore never simply overwrites the last. One root has up to three kinds:

    index-NAME.json.gz                  The main index, which stands in when the raw files are gone.
    index-pending-NAME.json.gz          A later listing, in which recordings have gone or gone bad.
                                        It becomes the main index when a command has accepted it.
    index-earlier-VERSION-NAME.json.gz  A replaced index that has recordings which its successor
                                        lacks. Only pruning deletes it.

Beside each index, a `settings-*.json` says in plain text how its recordings were described.
"""

import gzip
import json
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from datamodules.cache import key_of
from datamodules.cache.shards import Stored
from datamodules.errors import InputError, NothingRecorded
from datamodules.files import write_whole
from datamodules.listing.rows import Identity, ProtocolName, Row, Span

# The keys of a description that decide what is read, and are in neither a cache's name nor an
# index's name.
LISTING_KEYS = (
    "readers",
    "columns",
    "frame_pattern",
    "frame_folders",
    "layout",
    "packed",
    "long_videos",
    "frame_rate",
)

Checksums = dict[str, list[Any]]  # by a file's name: [[size, stamp], checksum]


class Entry(NamedTuple):
    """A row, with either its recording's `pieces` or the `fault` for which it has none.

    Attributes:
        bad: Whether the fault stops a run. A recording that shows nobody is not bad.
    """

    row: Row
    pieces: Sequence[Stored] = ()
    fault: str = ""
    bad: bool = False

    @classmethod
    def faulty(cls, row: Row, error: InputError) -> "Entry":
        """Return the entry of a row that cannot be used."""
        return cls(row, (), str(error), bad=not isinstance(error, NothingRecorded))

    @property
    def digest(self) -> str:
        """The digest of the whole recording's cleaned content."""
        digests = [piece.digest for piece in self.pieces]
        return digests[0] if len(digests) == 1 else key_of(digests)


class Index(NamedTuple):
    """The entries of one root. The order of the fields is part of the cache's format.

    Attributes:
        root: The folder, the zip or the packed file that was listed.
        base: The path from which the names of files and rows start.
        version: Changes when a file is touched, or the way in which files are converted changes.
        checksums: The checksum of each file, which is read again only when its stamp changes.
    """

    root: str
    base: str
    version: str
    checksums: Checksums
    entries: list[Entry]

    @property
    def shards(self) -> list[str]:
        """The names of the shards that hold the recordings."""
        return sorted({piece.shard for entry in self.entries for piece in entry.pieces})

    @property
    def digests(self) -> set[str]:
        """The digests of the recordings."""
        return {entry.digest for entry in self.entries if entry.pieces}


class IndexQuery(NamedTuple):
    """Says which index may stand in for the raw files of a `root`.

    Attributes:
        any_root: Whether the index of another root will do, if this root has none.
    """

    root: Path
    protocol: ProtocolName
    any_root: bool

    def find(self, folder: Path, labelling: Any) -> list[Path]:
        """Return the root's main index in a cache or, failing that, those of all roots that do."""
        protocols = (None, self.protocol)
        own = [folder / index_name(labelling, protocol, self.root) for protocol in protocols]
        found = [path for path in own if path.exists()]
        if found or not self.any_root:
            return found[:1]

        patterns = [index_name(labelling, protocol, None) for protocol in protocols]
        return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


# Names


def index_name(labelling: Any, protocol: ProtocolName | None, root: Path | None) -> str:
    """Return the file name of a main index or, given no root, a pattern for those of all roots.

    Args:
        labelling: Plain values that decide how files become rows, such as a benchmark's pattern.
        protocol: The protocol, if another one would give other rows.
    """
    root_key = key_of(str(root.absolute())) if root else "*"
    return f"index-{key_of(labelling)}-{protocol or 'all'}-{root_key}.json.gz"


def index_paths(folder: Path) -> list[Path]:
    """Return the indexes of all kinds in a cache."""
    return sorted(folder.glob("index-*.json.gz"))


def main_path(path: Path) -> Path:
    """Return the path of the main index that an index of any kind belongs to."""
    labelling, protocol, root = path.name.split("-")[-3:]
    return path.with_name(f"index-{labelling}-{protocol}-{root}")


def pending_path(main: Path) -> Path:
    """Return the path of the pending index that belongs to a main one."""
    return main.with_name(main.name.replace("index-", "index-pending-"))


def is_earlier(path: Path) -> bool:
    """Return whether an index is one that has been replaced."""
    return path.name.startswith("index-earlier-")


def settings_path(path: Path, index: Index) -> Path:
    """Return the path of the settings of the `index` at `path`. It is the same for all kinds."""
    return path.with_name(f"settings-{key_of([main_path(path).name, index.version])}.json")


# Reading


def read_gzipped_json(path: Path) -> Any:
    """Return the content of a gzipped JSON file, or None if it is missing or damaged."""
    try:
        return json.loads(gzip.decompress(path.read_bytes()))
    except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        return None


def read_index(path: Path) -> Index | None:
    """Return the index at `path`, or None if it is missing or damaged."""
    content = read_gzipped_json(path)
    if not content:
        return None

    root, base, version, checksums, listed = content
    entries = [
        Entry(_row_from_json(fields), [Stored(*piece) for piece in pieces], fault, bad)
        for fields, pieces, fault, bad in listed
    ]
    return Index(root, base, version, checksums, entries)


def read_settings(path: Path, index: Index) -> dict[str, Any] | None:
    """Return the description that the `index` at `path` was made with, or None if it is unknown."""
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        return dict(json.loads(settings_path(path, index).read_bytes())["dataset"])
    return None


def differing_keys(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """Return the `LISTING_KEYS` in which two plain descriptions differ."""
    return [key for key in LISTING_KEYS if one.get(key) != other.get(key)]


def damage_error(path: Path) -> InputError:
    """Return the error for a damaged file of a cache that has no raw files to be mended from."""
    return InputError(f"{path} is damaged or missing. Copy the cache again, or pass --data.root")


def _row_from_json(fields: list[Any]) -> Row:
    row = Row(*fields)
    if row.identity is not None:
        row = row._replace(identity=Identity(*row.identity))
    if row.actions is not None:
        row = row._replace(actions=[Span(*span) for span in row.actions])
    return row


# Writing. The caller holds the cache's lock for all but the settings.


def write_index(path: Path, index: Index) -> None:
    """Write an index to `path`, over whatever is there."""
    write_whole(path, gzip.compress(json.dumps(index).encode(), compresslevel=1))


def write_settings(path: Path, index: Index, description: Mapping[str, Any]) -> None:
    """Note the plain `description` that the `index` at `path` was made with, unless it is noted."""
    noted = read_settings(path, index)
    if noted is None or differing_keys(noted, description):
        content = {"root": index.root, "index": main_path(path).name, "dataset": description}
        write_whole(settings_path(path, index), json.dumps(content, indent=1).encode())


def save_index(main: Path, index: Index) -> Path:
    """Save a new index of a root, and return its path. It is pending if it is worse than `main`."""
    pending = pending_path(main)
    _keep_if_needed(pending, successor=index)
    write_index(pending, index)

    previous = read_index(main)
    if previous and _is_worse(index, previous):
        return pending
    promote(main, index)
    return main


def promote(main: Path, index: Index) -> None:
    """Make the pending `index` of a root its `main` index."""
    _keep_if_needed(main, successor=index)
    pending_path(main).replace(main)


def _is_worse(new: Index, old: Index) -> bool:
    """Return whether `new` has a bad file that `old` had not, or has lost one of its recordings.

    A recording that has only been renamed, or replaced by another under its name, is not lost.
    """
    bad_before = {entry.row.name for entry in old.entries if entry.bad}
    if any(entry.bad and entry.row.name not in bad_before for entry in new.entries):
        return True

    names = {entry.row.name for entry in new.entries if entry.pieces}
    digests = new.digests
    return any(
        entry.pieces and entry.row.name not in names and entry.digest not in digests
        for entry in old.entries
    )


def _keep_if_needed(path: Path, successor: Index) -> None:
    """Copy the index at `path` to an earlier one, if it has recordings that `successor` lacks."""
    index = read_index(path)
    if index and not index.digests <= successor.digests:
        name = main_path(path).name.replace("index-", f"index-earlier-{index.version}-")
        write_whole(path.with_name(name), path.read_bytes())
