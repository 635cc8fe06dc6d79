"""Finding files, in a folder or in a zip."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO, NamedTuple
from zipfile import BadZipFile, ZipFile

from datamodules.errors import InputError


class Source(NamedTuple):
    """One file under a root.

    Attributes:
        root: the folder or the zip.
        name: the file's path within it, which may lead through a zip.
        size: in bytes, unpacked.
        stamp: a number that changes when the file does.
        member: the open zip that holds the file, if any, and its name there.
    """

    root: Path
    name: str
    size: int
    stamp: int
    member: tuple[ZipFile, str] | None = None

    @property
    def path(self) -> str:
        """Where a user would look for it."""
        return str(self.root / self.name)

    @property
    def stem(self) -> str:
        return PurePath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    def open(self) -> IO[bytes]:
        return self.member[0].open(self.member[1]) if self.member else Path(self.path).open("rb")


def file_source(root: Path, name: str) -> Source:
    """A file in a folder. One that cannot be read gets size and stamp -1, and fails when opened."""
    if not os.access(root / name, os.R_OK):
        return Source(root, name, -1, -1)
    status = (root / name).stat()
    return Source(root, name, status.st_size, status.st_mtime_ns)


def list_sources(root: Path, is_recording: Callable[[Source], bool]) -> list[Source]:
    """Every file in a zip or under a folder, sorted by name.

    If none of a folder's files `is_recording`, the files in its zips are listed too.
    """
    if root.is_dir():
        sources = [file_source(root, name) for name in _walk(root)]
        if not any(map(is_recording, sources)):
            zips = [s.name for s in sources if s.suffix == ".zip" and not s.stem.startswith(".")]
            sources += [member for name in zips for member in _members(root, name)]
    else:
        sources = _members(root, "")
    return sorted(sources, key=lambda source: source.name)


def _members(root: Path, name: str) -> list[Source]:
    try:
        archive = ZipFile(root / name)  # stays open: reading its directory again is slow
    except BadZipFile as error:
        raise InputError(f"{root / name} is neither a folder nor a whole zip") from error
    prefix = f"{name}/" if name else ""
    return [
        Source(root, prefix + m.filename, m.file_size, m.CRC, (archive, m.filename))
        for m in archive.infolist()
        if not m.is_dir()
    ]


def _walk(root: Path) -> Iterator[str]:
    visited = set()
    for folder, children, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:
            children.clear()
            continue
        visited.add(real)
        children.sort()
        yield from (Path(folder, name).relative_to(root).as_posix() for name in names)
