"""Finding files, in a folder or in a zip."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from datamodules.errors import InputError


class Source(NamedTuple):
    """One file under a root.

    Attributes:
        root: the folder or the zip.
        name: the file's path within it.
        size: in bytes, unpacked.
        stamp: a number that changes when the file does.
    """

    root: Path
    name: str
    size: int
    stamp: int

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

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.root.is_dir():
            with (self.root / self.name).open("rb") as file:
                yield file
        else:
            with zipfile.ZipFile(self.root) as archive, archive.open(self.name) as member:
                yield member


def file_source(root: Path, name: str) -> Source:
    """A file in a folder. One that cannot be read gets size and stamp -1, and fails when opened."""
    if not os.access(root / name, os.R_OK):
        return Source(root, name, -1, -1)
    status = (root / name).stat()
    return Source(root, name, status.st_size, status.st_mtime_ns)


def list_sources(root: Path) -> list[Source]:
    """Every file in a zip, or anywhere under a folder, sorted by name."""
    if root.is_dir():
        return sorted(file_source(root, name) for name in _walk(root))
    try:
        with zipfile.ZipFile(root) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
    except zipfile.BadZipFile as error:
        raise InputError(f"--data.root {root} is neither a folder nor a whole zip") from error
    return sorted(Source(root, m.filename, m.file_size, m.CRC) for m in members)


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
