"""Bringing a cache up to date with a listing, in memory that does not grow with the recordings."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tqdm import tqdm

from datamodules.cache import key_of
from datamodules.cache.access import OpenCache
from datamodules.cache.index import (
    Checksums,
    Entry,
    Index,
    pending_path,
    read_index,
    save_index,
    write_settings,
)
from datamodules.cache.shards import Piece, Shards, ShardWriter
from datamodules.description import Description
from datamodules.errors import InputError
from datamodules.files import is_writable, locked, remove_abandoned
from datamodules.formats.source import Source
from datamodules.listing.rows import ListedRow, Listing, ProtocolName, Row
from datamodules.plugins import source_of
from datamodules.workers import usable_cores

MAX_THREADS = 8

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)


class Recipe(NamedTuple):
    """What decides the conversion of a file, beside the settings that name the cache's folder.

    The keys of stored recordings are made from it, so its fields are part of the cache's format.

    Attributes:
        revision: Rises whenever a reader or the cleaning changes what a file becomes.
        readers: The custom readers' paths by their suffixes, and the text of their modules.
        listing_settings: Settings such as the columns of a table and the pattern of the frames.
    """

    revision: int
    readers: list[Any]
    listing_settings: list[Any]

    @classmethod
    def of(cls, dataset: Description, revision: int) -> "Recipe":
        """Return a data set's recipe. Its custom readers must have been imported."""
        modules = [source_of(path) for path in dataset.readers.values()]
        return cls(revision, [dataset.readers, modules], dataset.listing_settings)


class Converter(NamedTuple):
    """How the rows of a listing become pieces.

    Attributes:
        convert: Reads, cleans and encodes the recording of a row, or raises InputError.
        description: The data set's description as plain values, to be noted beside the index.
    """

    convert: Callable[[ListedRow], Iterable[Piece]]
    recipe: Recipe
    description: Mapping[str, Any]


class Conversion(NamedTuple):
    """A row, the `key` of its recording in the shards, and a function that makes the pieces."""

    row: Row
    key: str
    make_pieces: Callable[[], Iterable[Piece]]


def index_version(
    stamps: Sequence[tuple[str, int, int]], protocol: ProtocolName | None, recipe: Recipe
) -> str:
    """Return the version of an index, given the name, the size and the stamp of each file."""
    return key_of([stamps, protocol, recipe])


def update_cache(main: Path, root: Path, listing: Listing, converter: Converter) -> OpenCache:
    """Return the cache of a listing, after converting whatever it lacks.

    Args:
        main: The path of the root's main index, inside the cache's folder.

    Raises:
        InputError: The cache is read-only and lacks a recording.
    """
    stamps = [(source.name, source.size, source.stamp) for source in listing.sources]
    version = index_version(stamps, listing.protocol, converter.recipe)
    if cache := _open_if_current(main, version, converter):
        return cache

    writable = is_writable(main.parent)
    with locked(main.parent, wait=True) if writable else nullcontext():
        if cache := _open_if_current(main, version, converter):  # another process has built it
            return cache

        checksums = _checksums(listing.sources, main)
        entries = store(main.parent, _conversions(listing.rows, checksums, converter))
        base = listing.sources[0].root.absolute()
        index = Index(str(root.absolute()), str(base), version, checksums, entries)
        if not writable:
            return OpenCache(main, index)

        write_settings(main, index, converter.description)
        return OpenCache(save_index(main, index), index)


def store(folder: Path, planned: Iterable[Conversion | Entry]) -> list[Entry]:
    """Run the conversions whose keys no shard holds, and return an entry for each planned row.

    Args:
        folder: The cache. If it can be written in, the caller holds its lock.
        planned: For each row its conversion or, if it is known to be faulty, its entry.
    """
    shards = Shards(folder)
    writer = ShardWriter(shards) if is_writable(folder) else None
    if writer:
        remove_abandoned(folder)
    whole_shards = _whole_shards(shards)
    stored = shards.recordings(whole_shards)

    # Only rows and keys are kept, since a conversion may hold its recording's arrays.
    rows: list[tuple[Row, str] | Entry] = []

    def unconverted() -> Iterator[Conversion]:
        begun = set(stored)
        for item in planned:
            if isinstance(item, Entry):
                rows.append(item)
                continue
            rows.append((item.row, item.key))
            if item.key not in begun:
                begun.add(item.key)
                yield item

    # A list gives the progress bar its total.
    work = unconverted() if isinstance(planned, Iterator) else list(unconverted())
    faults = dict(_map_in_threads(partial(_run, folder, writer), work, "Converting"))
    if writer:
        writer.flush()
        if writer.written:
            stored = shards.recordings(sorted({*whole_shards, *writer.written}))

    def entry_of(row: Row, key: str) -> Entry:
        fault = faults.get(key)
        return Entry.faulty(row, fault) if fault else Entry(row, stored[key])

    return [item if isinstance(item, Entry) else entry_of(*item) for item in rows]


def _open_if_current(main: Path, version: str, converter: Converter) -> OpenCache | None:
    """Return the cache if its main or its pending index has this version, and whole shards."""
    for path in (main, pending_path(main)):
        index = read_index(path)
        if index and index.version == version and not Shards(path.parent).damaged(index.shards):
            # An earlier release noted no settings. The cache may be read-only, or its disk full.
            with suppress(OSError):
                write_settings(path, index, converter.description)
            return OpenCache(path, index)
    return None


def _checksums(sources: Sequence[Source], main: Path) -> Checksums:
    """Return the checksums of `sources`, and read only those that the root's indexes lack."""
    indexes = [index for index in map(read_index, (main, pending_path(main))) if index]
    known = {
        (name, size, stamp): checksum
        for index in indexes
        for name, ((size, stamp), checksum) in index.checksums.items()
    }

    checksums = {source: known.get((source.name, source.size, source.stamp)) for source in sources}
    touched = [source for source, checksum in checksums.items() if checksum is None]
    checksums.update(
        zip(touched, _map_in_threads(Source.checksum, touched, "Reading"), strict=True)
    )
    return {source.name: [[source.size, source.stamp], checksums[source]] for source in sources}


def _conversions(
    rows: Iterable[ListedRow], checksums: Checksums, converter: Converter
) -> Iterable[Conversion | Entry]:
    """Return what `store` takes for each row, lazily if the rows are lazy."""

    def plan(listed: ListedRow) -> Conversion | Entry:
        row = listed.row
        if listed.fault:
            return Entry.faulty(row, listed.fault)

        assert listed.source is not None
        _, checksum = checksums[listed.source.name]
        key = key_of([converter.recipe, checksum, listed.part, row.start, row.end])
        return Conversion(row, key, partial(converter.convert, listed))

    return map(plan, rows) if isinstance(rows, Iterator) else [plan(listed) for listed in rows]


def _whole_shards(shards: Shards) -> list[str]:
    """Return the shards that can be used. A damaged one stays, as it may hold an only copy."""
    names = shards.names()
    damaged = shards.damaged(names)
    for name in damaged:
        log.warning("%s is damaged. Converting its recordings again.", shards.folder / name)
    return [name for name in names if name not in damaged]


def _run(
    folder: Path, writer: ShardWriter | None, conversion: Conversion
) -> tuple[str, InputError | None]:
    """Convert one recording, and return its key with its fault, if it has one.

    Args:
        writer: None if the cache is read-only.
    """
    try:
        if writer:
            writer.add(conversion.key, conversion.make_pieces())
            return conversion.key, None
        next(iter(conversion.make_pieces()))  # a file that cannot be used needs no room
    except InputError as error:
        # A fresh error has no traceback, which would keep the recording's arrays alive.
        return conversion.key, type(error)(str(error))

    raise InputError(
        f"{folder} is read-only, and does not hold {conversion.row.name} as it is now. "
        "Pass a --data.cache_dir that can be written in"
    )


def _map_in_threads(function: Callable[[T], R], items: Iterable[T], title: str) -> Iterator[R]:
    """Yield the function's result for each item in order, working only a few items ahead.

    Threads are enough, since inflating, hashing and NumPy release the GIL.
    """
    threads = min(usable_cores(), MAX_THREADS)
    pause = 0.5 if sys.stderr.isatty() else 10
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in tqdm(items, title, unit=" recordings", mininterval=pause, disable=not items):
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
