"""Opening a file so that whatever goes wrong while it is read becomes one short message."""

import errno
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO

from datamodules.errors import InputError
from datamodules.formats.limits import MAX_BYTES, check_bytes
from datamodules.sources import Source

# The system's troubles, which must not be remembered as a file's fault.
PASSING = (errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ETIMEDOUT)


@contextmanager
def opened(
    source: Source, suffixes: Collection[str], limit: int = MAX_BYTES
) -> Iterator[IO[bytes]]:
    """The open file, if it has one of these suffixes and from 1 to `limit` bytes."""
    try:
        with source.open() as file:
            if source.suffix not in suffixes:
                raise InputError(f"not one of the formats {', '.join(suffixes)}")
            if source.size == 0:
                raise InputError("the file is empty")
            check_bytes(source.size, limit)
            yield file
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text") from error
    except Exception as error:  # on damaged bytes, SciPy, zlib and pickle raise nearly anything
        if isinstance(error, OSError) and error.errno in PASSING:
            raise OSError(error.errno, error.strerror, source.path) from error
        if isinstance(error, OSError) and error.filename:
            raise InputError(str(error.strerror).lower()) from error
        raise InputError(f"truncated, or not a {source.suffix} file ({error})") from error


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Name the file in an error. This is for files that many recordings depend on."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source.path}: {error}") from error
