"""Bringing a cache up to date with a listing, in memory that does not grow with the recordings."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from threading import Lock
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
from datamodules.description import DepthDescription, Description
from datamodules.errors import InputError
from datamodules.files import is_writable, locked, remove_abandoned
from datamodules.formats.source import Source
from datamodules.listing.rows import ListedRow, Listing, ProtocolName, Row
from datamodules.listing.spans import LongFile, SpanPlacer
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
        frame_rate: Files with times are resampled to it, and the cleaning goes by it. It is None
            if the files become the same at any rate.
    """

    revision: int
    readers: list[Any]
    listing_settings: list[Any]
    frame_rate: float | None

    @classmethod
    def of(cls, dataset: Description, revision: int) -> "Recipe":
        """Return a data set's recipe. Its custom readers must have been imported."""
        modules = [source_of(path) for path in dataset.readers.values()]
        frame_rate = float(dataset.frame_rate) if depends_on_frame_rate(dataset) else None
        return cls(revision, [dataset.readers, modules], dataset.listing_settings, frame_rate)

    @property
    def plain(self) -> list[Any]:
        """The values that keys are made from. Those of a recipe with no rate end before it."""
        return [value for value in self if value is not None]


def depends_on_frame_rate(dataset: Description) -> bool:
    """Return whether another frame rate may change what a data set's files become.

    The built-in depth data sets have neither times nor spans, and take hours to convert.
    """
    return not (isinstance(dataset, DepthDescription) and dataset.is_built_in)


class Converter(NamedTuple):
    """How the rows of a listing become pieces.

    Attributes:
        convert: Reads, cleans and encodes the recording of a row, or raises InputError.
        placer: Gives the rows of a source that has spans, while it keeps that source open.
        description: The data set's description as plain values, to be noted beside the index.
    """

    convert: Callable[[ListedRow], Iterable[Piece]]
    recipe: Recipe
    placer: SpanPlacer
    description: Mapping[str, Any]


class Conversion(NamedTuple):
    """A row, the `key` of its recording in the shards, and a function that makes the pieces."""

    row: Row
    key: str
    make_pieces: Callable[[], Iterable[Piece]]


class SharedSource(NamedTuple):
    """Rows that are converted in one thread, while their source is open.

    Attributes:
        rows: The rows that get the fault if the source cannot be read.
        open: Opens the source, and gives the conversion or the faulty entry of each of its rows.
    """

    rows: Sequence[Row]
    open: Callable[[], AbstractContextManager[Sequence[Conversion | Entry]]]


Planned = Conversion | Entry | SharedSource
# Only a row and its key are kept of a conversion, which may hold its recording's arrays.
Outcome = tuple[Row, str] | Entry


def index_version(
    stamps: Sequence[tuple[str, int, int]], protocol: ProtocolName | None, recipe: Recipe
) -> str:
    """Return the version of an index, given the name, the size and the stamp of each file."""
    return key_of([stamps, protocol, recipe.plain])


def update_cache(main: Path, root: Path, listing: Listing, converter: Converter) -> OpenCache:
    """Return the cache of a listing, after converting whatever it lacks.

    Args:
        main: The path of the root's main index, inside the cache's folder.

    Raises:
        InputError: The cache is read-only and lacks a recording, or the spans cannot be meant.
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
        converter.placer.require_plausible_frames()

        base = listing.sources[0].root.absolute()
        index = Index(str(root.absolute()), str(base), version, checksums, entries)
        if not writable:
            return OpenCache(main, index)

        write_settings(main, index, converter.description)
        return OpenCache(save_index(main, index), index)


def store(folder: Path, planned: Iterable[Planned]) -> list[Entry]:
    """Run the conversions whose keys no shard holds, and return an entry for each planned row.

    Args:
        folder: The cache. If it can be written in, the caller holds its lock.
        planned: For each row its conversion or, if it is known to be faulty, its entry.

    Raises:
        InputError: The cache is read-only and lacks a recording.
    """
    shards = Shards(folder)
    writer = ShardWriter(shards) if is_writable(folder) else None
    if writer:
        remove_abandoned(folder)
    whole_shards = _whole_shards(shards)
    stored = shards.recordings(whole_shards)

    runner = _Runner(folder, writer, stored)
    outcomes: list[list[Outcome]] = []

    def tasks() -> Iterator[Callable[[], None]]:
        for item in planned:
            if isinstance(item, SharedSource):
                outcomes.append([])
                yield partial(runner.run_shared, item, outcomes[-1])
            else:
                outcomes.append([_outcome_of(item)])
                if isinstance(item, Conversion) and runner.claim(item):
                    yield partial(runner.run, item)

    # A list gives the progress bar its total.
    work = tasks() if isinstance(planned, Iterator) else list(tasks())
    for _ in _map_in_threads(lambda task: task(), work, "Converting"):
        runner.require_room()
    if writer:
        writer.flush()
        if writer.written:
            stored = shards.recordings(sorted({*whole_shards, *writer.written}))

    def entry_of(row: Row, key: str) -> Entry:
        fault = runner.faults.get(key)
        return Entry.faulty(row, fault) if fault else Entry(row, stored[key])

    in_order = (outcome for of_item in outcomes for outcome in of_item)
    return [each if isinstance(each, Entry) else entry_of(*each) for each in in_order]


class _Runner:
    """Runs conversions in any number of threads, each key only once.

    Args:
        writer: None if the cache is read-only.
        stored: The keys that the shards already hold.

    Attributes:
        faults: Why a key's recording cannot be used.
    """

    def __init__(self, folder: Path, writer: ShardWriter | None, stored: Iterable[str]) -> None:
        self.faults: dict[str, InputError] = {}
        self._folder = folder
        self._writer = writer
        self._claimed = set(stored)
        self._lock = Lock()
        self._without_room: list[Row] = []

    def claim(self, conversion: Conversion) -> bool:
        """Return whether a conversion is still to be run. The caller then has to run it."""
        with self._lock:
            is_new = conversion.key not in self._claimed
            self._claimed.add(conversion.key)
        return is_new

    def run(self, conversion: Conversion) -> None:
        """Convert and store one recording, or note its fault."""
        try:
            if self._writer:
                self._writer.add(conversion.key, conversion.make_pieces())
            else:
                next(iter(conversion.make_pieces()))  # a file that cannot be used needs no room
                self._without_room.append(conversion.row)
        except InputError as error:
            self.faults[conversion.key] = _without_traceback(error)

    def run_shared(self, shared: SharedSource, outcomes: list[Outcome]) -> None:
        """Convert what is new among the rows of one source, and add each row to `outcomes`."""
        running = None
        try:
            with shared.open() as planned:
                for item in planned:
                    if isinstance(item, Conversion) and self.claim(item):
                        running = item.key
                        self.run(item)
                outcomes += map(_outcome_of, planned)
        except InputError as error:
            outcomes += [Entry.faulty(row, error) for row in shared.rows]
            if running:  # a copy of the source may have left this key to us
                self.faults[running] = _without_traceback(error)

    def require_room(self) -> None:
        """Refuse a read-only cache, once a usable recording has turned up that it lacks."""
        if self._without_room:
            raise InputError(
                f"{self._folder} is read-only, and does not hold {self._without_room[0].name} as "
                "it is now. Pass a --data.cache_dir that is writable"
            )


def _outcome_of(item: Conversion | Entry) -> Outcome:
    return item if isinstance(item, Entry) else (item.row, item.key)


def _without_traceback(error: InputError) -> InputError:
    """Return a fresh error, since a traceback would keep the recording's arrays alive."""
    return type(error)(str(error))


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
) -> Iterable[Planned]:
    """Return what `store` takes for each row, lazily if the rows are lazy."""

    def plan_row(listed: ListedRow) -> Conversion | Entry:
        row = listed.row
        if listed.fault:
            return Entry.faulty(row, listed.fault)

        assert listed.source is not None
        _, checksum = checksums[listed.source.name]
        key = key_of([converter.recipe.plain, checksum, listed.part, row.start, row.end])
        return Conversion(row, key, partial(converter.convert, listed))

    @contextmanager
    def open_and_plan(file: LongFile) -> Iterator[list[Conversion | Entry]]:
        with file.open() as placed:
            yield [plan_row(listed) for listed in placed]

    def plan(item: ListedRow | LongFile) -> Planned:
        if isinstance(item, ListedRow):
            return plan_row(item)
        return SharedSource([listed.row for listed in item.rows], partial(open_and_plan, item))

    items = converter.placer.by_file(rows)
    return map(plan, items) if isinstance(items, Iterator) else [plan(item) for item in items]


def _whole_shards(shards: Shards) -> list[str]:
    """Return the shards that can be used. A damaged one stays, as it may hold an only copy."""
    names = shards.names()
    damaged = shards.damaged(names)
    for name in damaged:
        log.warning("%s is damaged. Converting its recordings again.", shards.folder / name)
    return [name for name in names if name not in damaged]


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
