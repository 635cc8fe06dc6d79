"""From a file's bytes to a `Video`."""

from datamodules.description import Camera
from datamodules.errors import InputError
from datamodules.formats.limits import check_bytes
from datamodules.formats.matlab import read_mat
from datamodules.formats.msr_binary import read_bin
from datamodules.formats.point_npz import read_npz
from datamodules.sources import Source
from datamodules.video import Video

READERS = {".bin": read_bin, ".mat": read_mat, ".npz": read_npz}


def read_video(source: Source, camera: Camera) -> Video:
    """Read a recording by its suffix. An `InputError` gives the cause, without the file's name."""
    try:
        with source.open() as file:
            if source.suffix not in READERS:
                raise InputError(f"not one of the formats {', '.join(READERS)}")
            if source.size == 0:
                raise InputError("the file is empty")
            check_bytes(source.size)
            return READERS[source.suffix](file, source.size, camera)
    except InputError:
        raise
    except Exception as error:  # on damaged bytes, SciPy, zlib and pickle raise nearly anything
        if isinstance(error, OSError) and error.filename:
            raise InputError(str(error.strerror).lower()) from error
        raise InputError(f"truncated, or not a {source.suffix} file ({error})") from error
