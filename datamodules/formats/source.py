"""Files in folders and zips: finding them, and opening them so that any fault is a short error.

The size limits of every format are here too. Readers check them before they allocate anything.
"""

import codecs
import errno
import hashlib
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from pathlib import Path, PurePath
from stat import S_ISDIR
from threading import Lock
from typing import IO, Any, NamedTuple, TypeVar
from zipfile import BadZipFile, ZipFile, ZipInfo, is_zipfile

from datamodules.errors import InputError

MAX_FRAMES = 3000  # of a trimmed recording, which is held in memory whole
MAX_LONG_FRAMES = 1_000_000  # of an untrimmed recording
MAX_BYTES = 2**30  # of a file or an array that is read whole
MAX_LONG_BYTES = 2**40  # of a file that is read a frame at a time
MAX_JOINTS = 256
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".mpg", ".mpeg", ".m4v", ".wmv", ".webm")

CustomReaders = Mapping[str, Callable[[IO[bytes]], Any]]
"""A user's readers by suffix. Each turns an open file into the arrays of a recording."""

# These are the system's troubles. They must not be cached as the fault of a file.
TRANSIENT_ERRORS = (
    errno.EIO,
    errno.ESTALE,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOMEM,
    errno.ETIMEDOUT,
)
MAX_SURVEYED_FILES = 100_000
SNIFFED_BYTES = 2**16

PYSKL_SUFFIXES = (".pkl", ".pickle")  # of the files whose entries are recordings
OPTIONAL_LIBRARIES = ("c3d", "OpenEXR")  # the extra `formats` installs them

T = TypeVar("T")

_zip_lock = Lock()
_parse_lock = Lock()


class ZipMember(NamedTuple):
    """The location of a file or a folder within a zip.

    Attributes:
        archive: The zip's path.
        stamp: The zip's `Source.stamp`, so that a zip that has been replaced is opened again.
        name: The path within the zip.
    """

    archive: Path
    stamp: int
    name: str


class Source(NamedTuple):
    """One file under a root, one folder of a recording's frames, or one entry of a file.

    Attributes:
        root: The folder or the zip that was searched.
        name: The path from the root, which may lead through a zip.
        size: The size in bytes, uncompressed.
        stamp: A number that changes whenever the content may have changed.
        member: The location within a zip, or None for a loose file.
        is_folder: Whether this is a folder.
        entry: Which recording this is, of a file that holds many. It ends `name`, after a slash.
    """

    root: Path
    name: str
    size: int = 0
    stamp: int = 0
    member: ZipMember | None = None
    is_folder: bool = False
    entry: str = ""

    @property
    def path(self) -> str:
        """The path at which a user would look for this source."""
        return str(self.root / self.name)

    @property
    def stem(self) -> str:
        """A file's name without its suffix, or the whole name of a folder or an entry."""
        path = PurePath(self.name)
        return path.name if self.is_folder or self.entry else path.stem

    @property
    def suffix(self) -> str:
        """A file's suffix in lower case. A folder has none."""
        return "" if self.is_folder else PurePath(self.container.name).suffix.lower()

    @property
    def container(self) -> "Source":
        """The file that holds this entry. A source that is no entry is its own container."""
        if not self.entry:
            return self
        return self._replace(name=self.name.removesuffix(f"/{self.entry}"), entry="")

    def with_entry(self, entry: str) -> "Source":
        """Return the source for one of the recordings in this file."""
        return self._replace(name=f"{self.name}/{entry}", entry=entry)

    def open(self) -> IO[bytes]:
        """Open the file without any check. Readers use `opened` instead."""
        if self.member:
            return _archive_of(self.member).file.open(self.member.name)
        return Path(self.container.path).open("rb")

    def head(self) -> bytes:
        """Return a file's first bytes, to tell its kind. A file that cannot be read has none."""
        try:
            with opened(self, [self.suffix], MAX_LONG_BYTES) as file:
                return file.read(SNIFFED_BYTES)
        except InputError:
            return b""

    def checksum(self) -> str:
        """Return a hash of a file's suffix and bytes, or of a folder's file names and bytes."""
        digest = hashlib.sha256()
        if self.entry:
            digest.update(ascii((parsed(self.container, Source.checksum), self.entry)).encode())
            return digest.hexdigest()[:32]

        files = self.files() if self.is_folder else [self]
        for source in files:
            name = PurePath(source.name).name if self.is_folder else self.suffix
            digest.update(ascii((name, source.size)).encode())
            try:
                with source.open() as file:
                    while block := file.read(2**20):
                        digest.update(block)
            except Exception:  # the cause is reported when the file is converted
                digest.update(ascii((source.name, source.stamp)).encode())
        return digest.hexdigest()[:32]

    def files(self) -> list["Source"]:
        """Return what lies directly in this folder, sorted by name."""
        if self.member:
            infos = _archive_of(self.member).folders[self.member.name]
            return [_zipped_file(self, info) for info in sorted(infos, key=attrgetter("filename"))]
        names = sorted(path.name for path in Path(self.path).iterdir())
        return [file_source(self.root, f"{self.name}/{name}") for name in names]


def file_source(root: Path, name: str) -> Source:
    """Return the source for the loose file or folder `root / name`, or for a pickle's entry.

    A path that is missing or unreadable gets the size and stamp -1, and fails only when opened.
    """
    path = root / name
    if not os.access(path, os.R_OK):
        if _is_pickle(path.parent):
            return file_source(root, str(PurePath(name).parent)).with_entry(path.name)
        return Source(root, name, size=-1, stamp=-1)

    status = path.stat()
    # A program can restore a file's size and mtime after an edit, but not its ctime and inode.
    stamp = status.st_mtime_ns << 128 | status.st_ctime_ns << 64 | status.st_ino
    return Source(root, name, status.st_size, stamp, is_folder=S_ISDIR(status.st_mode))


def require_byte_count(size: int, limit: int = MAX_BYTES) -> None:
    """Refuse a file or an array of more than `limit` bytes."""
    if size > limit:
        raise InputError(f"it claims {size:,} bytes, and the limit is {limit:,}")


def require_frame_count(frames: int, limit: int = MAX_FRAMES) -> None:
    """Refuse a recording that has no frames, or more than `limit`."""
    if frames > limit:
        raise InputError(f"it claims {frames:,} frames, and the limit is {limit:,}")
    if frames <= 0:
        raise InputError("it has no frames")


@contextmanager
def opened(
    source: Source, suffixes: Collection[str], limit: int = MAX_BYTES
) -> Iterator[IO[bytes]]:
    """Open a file, and turn whatever goes wrong while it is read into an `InputError`.

    Args:
        source: The file to open.
        suffixes: The suffixes that the caller can read.
        limit: The greatest size that is accepted, in bytes.

    Raises:
        InputError: The file has another suffix, or is empty, too large, unreadable or damaged.
        OSError: The system failed in a way that may pass, or lacks a library. The file may be fine.
    """
    try:
        with source.open() as file:
            if source.suffix not in suffixes and source.suffix in VIDEO_SUFFIXES:
                raise InputError(
                    "it is a video, which cannot be read. Run a pose tool on it, and give that "
                    "tool's output to a skeleton model (docs/formats.md)"
                )
            if source.suffix not in suffixes:
                raise InputError(
                    f"{source.suffix or 'a file without a suffix'} is not one of the formats "
                    f"{', '.join(suffixes)}. Convert it, or give its format a reader with "
                    "--data.dataset.readers (docs/extending.md)"
                )
            if source.size == 0:
                raise InputError("the file is empty")
            require_byte_count(source.size, limit)
            yield file
    except InputError:
        raise
    except UnicodeDecodeError as error:
        is_utf16 = error.object.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        fault = "it is not UTF-8 text but UTF-16" if is_utf16 else "it is not UTF-8 text"
        raise InputError(f"{fault}. Save it as UTF-8") from error
    except Exception as error:  # on damaged bytes, SciPy, zlib and pickle raise nearly anything
        if isinstance(error, ModuleNotFoundError) and error.name in OPTIONAL_LIBRARIES:
            advice = f"reading it needs {error.name}: pip install 'motion-pde[formats]'"
            raise OSError(errno.ENOSYS, advice, source.path) from error
        if isinstance(error, OSError) and error.errno in TRANSIENT_ERRORS:
            raise OSError(error.errno, error.strerror, source.path) from error
        if isinstance(error, OSError) and error.filename:
            raise InputError(str(error.strerror).lower()) from error
        raise InputError(f"truncated, or not a {source.suffix} file ({error})") from error


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Put the path of `source` before the message of any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source.path}: {error}") from error


def parsed(source: Source, parse: Callable[[Source], T]) -> T:
    """Return `parse(source)`, which is kept so that a file is not read again for each entry."""
    with _parse_lock:
        return _parse_once(source, parse)


def list_sources(
    root: Path,
    suffixes: Collection[str],
    is_recording: Callable[[Source], bool],
    unique_names: bool = True,
    is_companion: Callable[[Source], bool] = lambda _: False,
) -> tuple[list[Source], list[Source]]:
    """Find the files and the frame folders under `root`, including those in zips.

    Users often leave a zip beside what they unpacked from it. So if a folder has loose recordings,
    its zips add only the recordings that have not been unpacked.

    Args:
        root: A folder, a zip or a pickle.
        suffixes: The suffixes of the files to list.
        is_recording: Tells recordings from other files and folders.
        unique_names: Whether the stem alone identifies a recording, as in a benchmark. Otherwise
            a zipped recording counts as unpacked if its path in the zip ends a loose one's path.
        is_companion: Picks the zipped files, such as labels, that are listed in any case.

    Returns:
        The sources, sorted by name, and the zips and folders that could not be searched.
    """
    if _is_pickle(root) and _suffix(root.name) in suffixes:
        return [file_source(root.parent, root.name)], []
    if not root.is_dir():
        return sorted(_list_zip(root, "", suffixes, is_recording), key=attrgetter("name")), []

    sources: list[Source] = []
    broken: list[Source] = []
    zip_names: list[str] = []
    for folder, names in _walk(root, on_unreadable=broken.append):
        if is_recording(folder):
            sources.append(_with_totals(folder))
        sources += [file_source(root, name) for name in names if _suffix(name) in suffixes]
        zip_names += [name for name in names if _is_visible_zip(name)]

    loose = [source for source in sources if source.is_folder or is_recording(source)]
    unpacked = {source.stem for source in loose} if unique_names else _path_endings(loose)

    def is_wanted(source: Source) -> bool:
        assert source.member is not None
        if not unpacked or is_companion(source):
            return True
        name = source.stem if unique_names else source.member.name
        return name not in unpacked and (source.is_folder or is_recording(source))

    for name in sorted(zip_names):
        try:
            members = _list_zip(root, name, suffixes, is_recording)
            sources += [source for source in members if is_wanted(source)]
        except InputError:
            broken.append(file_source(root, name))
    return sorted(sources, key=attrgetter("name")), broken


def why_broken(source: Source) -> str:
    """Return the reason why `list_sources` could not search this zip or folder."""
    return "the folder cannot be read" if source.is_folder else "truncated, or not a zip"


def suffixes_under(root: Path) -> list[str]:
    """Return the suffixes of the files in a folder or a zip, the most common first."""
    names: Iterable[str]
    if is_zipfile(root):
        with ZipFile(root) as archive:
            names = archive.namelist()
    else:
        names = (name for _, _, files in os.walk(root) for name in files)

    counts = Counter(PurePath(name).suffix.lower() for name in islice(names, MAX_SURVEYED_FILES))
    return [suffix for suffix, _ in counts.most_common() if suffix]


def close_zips() -> None:
    """Release the zips that were kept open, their directories, and the files that were `parsed`."""
    _open_archive.cache_clear()
    _parse_once.cache_clear()


@lru_cache(maxsize=2)
def _parse_once(source: Source, parse: Callable[[Source], Any]) -> Any:
    return parse(source)


def _walk(
    root: Path, on_unreadable: Callable[[Source], None]
) -> Iterator[tuple[Source, list[str]]]:
    """Yield each folder under `root` with its files' paths from the root, following links."""

    def report(error: OSError) -> None:
        path = Path(error.filename)
        if not path.name.startswith((".", "lost+found")):
            on_unreadable(Source(root, path.relative_to(root).as_posix(), is_folder=True))

    for folder, children, files in os.walk(root, onerror=report, followlinks=True):
        name = Path(folder).relative_to(root).as_posix()
        if _is_link_loop(root, name):
            children.clear()
            continue
        children.sort()
        prefix = "" if name == "." else f"{name}/"
        yield Source(root, name, is_folder=True), [prefix + file for file in files]


def _is_link_loop(root: Path, name: str) -> bool:
    """Return whether the folder `root / name` is a link to a folder that leads to it."""
    path = root / name
    if not path.is_symlink():
        return False
    target = path.resolve()
    return any((root / parent).resolve().is_relative_to(target) for parent in Path(name).parents)


def _suffix(name: str) -> str:
    # This runs for each of millions of frame files, where `PurePath` is too slow.
    return name[name.rfind(".") :].lower()


def _is_pickle(path: Path) -> bool:
    return _suffix(path.name) in PYSKL_SUFFIXES and path.is_file()


def _is_visible_zip(name: str) -> bool:
    return _suffix(name) == ".zip" and not PurePath(name).name.startswith(".")


def _path_endings(sources: Iterable[Source]) -> set[str]:
    """Return every ending of the sources' names: `a/b/c` gives `a/b/c`, `b/c` and `c`."""
    endings = set()
    for source in sources:
        parts = PurePath(source.name).parts
        for start in range(source.name.count("/") + 1):
            endings.add("/".join(parts[start:]))
    return endings


def _with_totals(folder: Source) -> Source:
    """Return the folder with a size and a stamp that cover all its files."""
    files = [(file.name, file.size, file.stamp) for file in folder.files()]
    stamp = int.from_bytes(hashlib.sha256(repr(files).encode()).digest()[:8])
    return folder._replace(size=sum(size for _, size, _ in files), stamp=stamp)


class _Archive(NamedTuple):
    """An open zip, and the files that lie directly in each of its folders."""

    file: ZipFile
    folders: dict[str, list[ZipInfo]]


def _list_zip(
    root: Path, name: str, suffixes: Collection[str], is_recording: Callable[[Source], bool]
) -> Iterator[Source]:
    """Yield the frame folders and the files with these `suffixes` in the zip `root / name`."""
    top = ZipMember(root / name, file_source(root, name).stamp, "")
    for inner, infos in _archive_of(top).folders.items():
        if inner.startswith("__MACOSX"):
            continue
        path = "/".join(part for part in (name, inner) if part)
        folder = Source(root, path, member=top._replace(name=inner), is_folder=True)
        if is_recording(folder):
            yield _with_totals(folder)
        for info in infos:
            if _suffix(info.filename) in suffixes:
                yield _zipped_file(folder, info)


def _zipped_file(folder: Source, info: ZipInfo) -> Source:
    """Return the source for a file that lies directly in a zipped `folder`."""
    assert folder.member is not None
    name = f"{folder.name}/{info.filename.rpartition('/')[2]}".lstrip("/")
    member = folder.member._replace(name=info.filename)
    return Source(folder.root, name, info.file_size, info.CRC, member)


def _archive_of(member: ZipMember) -> _Archive:
    with _zip_lock:
        return _open_archive(member.archive.absolute(), member.stamp)


# A zip's directory is slow to read, but those of all NTU RGB+D's zips would take gigabytes.
@lru_cache(maxsize=2)
def _open_archive(path: Path, stamp: int) -> _Archive:
    """Open a zip and group its files by folder. The `stamp` serves only as a cache key."""
    try:
        file = ZipFile(path)
    except (BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{path} is neither a folder nor a whole zip") from error

    folders: dict[str, list[ZipInfo]] = {}
    for info in file.infolist():
        files = folders.setdefault(info.filename.rpartition("/")[0], [])
        if not info.is_dir():
            files.append(info)
    return _Archive(file, folders)
