"""Listing the caches with their sizes, and deleting what is outdated.

Raw files may be gone, so nothing is deleted without evidence that it is not the only copy of a
recording. Pruning writes no file, and so works on a full disk.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from datamodules import migrate
from datamodules.cache import FORMAT
from datamodules.cache.access import expired_reservations, reserved_shards
from datamodules.cache.index import (
    Index,
    differing_keys,
    index_paths,
    is_earlier,
    main_path,
    read_gzipped_json,
    read_index,
    read_settings,
    settings_path,
)
from datamodules.cache.shards import Shards
from datamodules.files import LOCK_NAME, locked, partial_files
from datamodules.formats.source import file_source
from datamodules.listing.rows import Row

CACHE_NAME = re.compile(r"(depth|skeleton)-v(?P<version>\d+)-[0-9a-f]{20}")


class Usage(NamedTuple):
    """A cache, and the room that it takes.

    Attributes:
        version: The version of its format.
        roots: The roots that it was made from.
        size: Its bytes in all.
        outdated: The bytes that pruning would free now.
        in_use: The bytes that would be outdated too, if no process had reserved them.
        only_copies: How many of its recordings have no raw file any more.
    """

    folder: Path
    version: int
    roots: list[str]
    size: int
    outdated: int
    in_use: int
    only_copies: int


class Verdict(NamedTuple):
    """What pruning decides about the files of one cache. See `Usage`."""

    outdated: list[Path]
    in_use: list[Path]
    only_copies: int = 0


def list_caches(home: Path) -> list[Usage]:
    """Return the usage of each cache in `home`."""
    usages = []
    for folder, version in _caches(home):
        roots = _roots(folder) if version <= FORMAT else []
        verdict = _judge(folder, version)
        usages.append(
            Usage(
                folder,
                version,
                roots,
                size=_total_size(folder.iterdir()),
                outdated=_total_size(verdict.outdated),
                in_use=_total_size(verdict.in_use),
                only_copies=verdict.only_copies,
            )
        )
    return usages


def prune(home: Path) -> dict[Path, int]:
    """Delete what is outdated in all caches in `home`, and return each deleted file's size."""
    deleted = _delete(path for path in partial_files(home) if path.name.startswith("split-"))
    for folder, version in _caches(home):
        if not _judge(folder, version).outdated:
            continue

        # A build's shards are in no index until it ends, so the verdict needs the lock.
        with _locked_if_possible(folder):
            deleted |= _delete(_judge(folder, version).outdated)
        if version < FORMAT and not any(folder.iterdir()):
            folder.rmdir()
    return deleted


def _caches(home: Path) -> Iterator[tuple[Path, int]]:
    """Yield the folder and the format version of each cache."""
    for folder in sorted(home.glob("*")):
        match = CACHE_NAME.fullmatch(folder.name)
        if match and folder.is_dir():
            yield folder, int(match["version"])


@contextmanager
def _locked_if_possible(folder: Path) -> Iterator[None]:
    """Hold the cache's lock, unless the disk has no room for it.

    A lock that another process holds is still waited for, as that needs no room.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(locked(folder, wait=True))
        yield


def _judge(folder: Path, version: int) -> Verdict:
    if version > FORMAT:
        return Verdict([], [])
    if version == FORMAT:
        return _judge_current_format(folder)
    if migrate.is_cache_superseded(folder):
        files = [path for path in folder.iterdir() if path.is_file() and path.name != LOCK_NAME]
        return Verdict(sorted(files), [])
    return Verdict(partial_files(folder), [])


def _judge_current_format(folder: Path) -> Verdict:
    litter = [*partial_files(folder), *expired_reservations(folder)]
    indexes = {path: index for path in index_paths(folder) if (index := read_index(path))}
    if len(indexes) < len(index_paths(folder)):  # a damaged index may have named any shard
        return Verdict(litter, [])

    shards = Shards(folder)
    raw = _RawFiles()
    spent = _spent_indexes(indexes, shards, raw)
    kept = [index for path, index in indexes.items() if path not in spent]
    unused = set(shards.names()) - _shards_of(kept)

    # A shard that no index names was left by a killed build or by an earlier release. Nothing says
    # which files it came from, so it goes only while every file that is known is still there.
    orphans = unused - _shards_of(indexes.values())
    if orphans and not (kept and all(raw.has_all(index) for index in kept)):
        unused -= orphans

    reserved = unused & reserved_shards(folder)
    # The index of a reserved shard stays, as the evidence on which that shard can go later.
    spent = [path for path in spent if reserved.isdisjoint(indexes[path].shards)]
    settings = {settings_path(path, indexes[path]) for path in indexes if path not in spent}
    stale_settings = sorted(set(folder.glob("settings-*.json")) - settings)

    # Shards go before their index, so that an interrupted prune can be finished by the next.
    outdated = [folder / name for name in sorted(unused - reserved)] + spent + stale_settings
    in_use = [folder / name for name in sorted(reserved)]
    return Verdict(litter + outdated, in_use, _count_only_copies(kept))


class _RawFiles:
    """Tells, by their sizes, whether raw files are still as an index has them."""

    def __init__(self) -> None:
        # The rows of one file follow each other, and so do the files of one zip.
        self._size_of = lru_cache(maxsize=1)(self._size_on_disk)
        self._sizes_in = lru_cache(maxsize=1)(_sizes_in_zip)

    def has(self, index: Index, row: Row) -> bool:
        """Return whether the file of a row is there, with the size that it had."""
        name = _file_of(index, row)
        if name is None:
            return False
        (size, _), _ = index.checksums[name]
        return self._size_of(Path(index.base, name)) == size

    def has_all(self, index: Index) -> bool:
        """Return whether the files of all rows are there, but for rows that stop no run."""
        rows = (entry.row for entry in index.entries if entry.pieces or entry.bad)
        return all(self.has(index, row) for row in rows)

    def _size_on_disk(self, path: Path) -> int | None:
        """Return the size of a file or of a folder's files, which may lie in a zip."""
        with suppress(OSError, zipfile.BadZipFile):
            if path.exists():
                source = file_source(path.parent, path.name)
                return sum(f.size for f in source.files()) if source.is_folder else source.size
            if archive := _enclosing_file(path):
                return self._sizes_in(archive).get(path.relative_to(archive).as_posix())
        return None


def _spent_indexes(indexes: Mapping[Path, Index], shards: Shards, raw: _RawFiles) -> list[Path]:
    """Return the earlier indexes that have no recording's only copy.

    A recording can go if a later index has it too, if its raw file is still there, or if the user
    has replaced that file by another usable one.
    """
    held_elsewhere: set[str] = set()
    for path, index in indexes.items():
        if not is_earlier(path) and not shards.damaged(index.shards):
            held_elsewhere |= index.digests

    def is_spent(path: Path) -> bool:
        index = indexes[path]
        replaced = _replaced_files(path, indexes)
        return all(
            entry.digest in held_elsewhere
            or _file_of(index, entry.row) in replaced
            or raw.has(index, entry.row)
            for entry in index.entries
            if entry.pieces
        )

    return [path for path in indexes if is_earlier(path) and is_spent(path)]


def _replaced_files(path: Path, indexes: Mapping[Path, Index]) -> set[str]:
    """Return the files of the earlier index at `path` that have other, usable content by now."""
    earlier, main = indexes[path], indexes.get(main_path(path))
    if main is None:
        return set()

    # Other settings may have read another part of the file, such as a second camera's frames.
    before, now = read_settings(path, earlier), read_settings(main_path(path), main)
    if before and now and differing_keys(before, now):
        return set()

    usable = {_file_of(main, entry.row) for entry in main.entries if entry.pieces}
    bad = {_file_of(main, entry.row) for entry in main.entries if entry.bad}
    return {
        name
        for name, (_, checksum) in earlier.checksums.items()
        if name in usable and name not in bad and main.checksums[name][1] != checksum
    }


def _count_only_copies(indexes: Iterable[Index]) -> int:
    """Count the recordings whose raw files are gone. For speed, no zip is looked into."""
    cached, on_disk = set(), set()
    for index in indexes:
        cached |= index.digests
        for entry in index.entries:
            path = Path(index.base, entry.row.path)
            with suppress(OSError):
                if path.exists() or _enclosing_file(path):
                    on_disk.add(entry.digest)
    return len(cached - on_disk)


def _enclosing_file(path: Path) -> Path | None:
    """Return the zip or the packed file that a path leads through, if it does."""
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    return nearest if nearest.is_file() else None


def _file_of(index: Index, row: Row) -> str | None:
    """Return the name of a row's file. The path of a packed recording leads into that file."""
    if row.path in index.checksums:
        return row.path
    parents = map(str, PurePosixPath(row.path).parents)
    return next((name for name in parents if name in index.checksums), None)


def _sizes_in_zip(archive: Path) -> dict[str, int]:
    """Return the size of each file in a zip, and for each folder the sum of its files' sizes."""
    sizes: dict[str, int] = {}
    with zipfile.ZipFile(archive) as file:
        for member in file.infolist():
            folder = member.filename.rpartition("/")[0]
            sizes[member.filename] = member.file_size
            sizes[folder] = sizes.get(folder, 0) + member.file_size
    return sizes


def _shards_of(indexes: Iterable[Index]) -> set[str]:
    return {name for index in indexes for name in index.shards}


def _roots(folder: Path) -> list[str]:
    """Return the roots of a cache's indexes. In every format so far, an index begins with it."""
    contents = map(read_gzipped_json, index_paths(folder))
    return sorted({content[0] for content in contents if content})


def _delete(paths: Iterable[Path]) -> dict[Path, int]:
    deleted = {}
    for path in paths:
        with suppress(FileNotFoundError):
            size = path.stat().st_size
            path.unlink()
            deleted[path] = size
    return deleted


def _total_size(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):  # another process may be writing or pruning
            if path.is_file():
                total += path.stat().st_size
    return total
