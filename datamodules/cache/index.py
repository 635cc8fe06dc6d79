"""An index: what became of each recording under one root. It is gzipped JSON."""

import gzip
import json
import zlib
from pathlib import Path
from typing import NamedTuple

from datamodules.atomic import write_whole
from datamodules.cache.plan import key_of
from datamodules.cache.shards import Facts, Stored
from datamodules.description import Description, Identity, ProtocolName, Side


class Entry(NamedTuple):
    """A recording is either `stored` or has a `fault`. One that shows nobody is not `bad`."""

    name: str
    identity: Identity
    side: Side | None
    stored: Stored | None = None
    fault: str = ""
    bad: bool = False


class Index(NamedTuple):
    """The `entries` of a `root`, whose files had this `version`. Their names start at `base`."""

    root: str
    base: str
    version: str
    entries: list[Entry]

    @property
    def shards(self) -> list[str]:
        return sorted({entry.stored.shard for entry in self.entries if entry.stored})


def index_name(dataset: Description, protocol: ProtocolName | None, root: Path | None) -> str:
    """The name of an index or, given no root, a pattern for those of all roots."""
    place = key_of(str(root.absolute())) if root else "*"
    kind = key_of(dataset.labelling)
    return f"index-{kind}-{protocol or 'all'}-{place}.json.gz"


def write_index(path: Path, index: Index) -> None:
    write_whole(path, gzip.compress(json.dumps(index).encode(), compresslevel=1))


def read_index(path: Path) -> Index | None:
    """The index, unless it is missing or damaged."""
    try:
        root, base, version, rows = json.loads(gzip.decompress(path.read_bytes()))
    except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        return None
    entries = []
    for name, identity, side, place, fault, bad in rows:
        stored = Stored(place[0], place[1], Facts(*place[2])) if place else None
        entries.append(Entry(name, Identity(*identity), side, stored, fault, bad))
    return Index(root, base, version, entries)
