"""`.npy` arrays, alone or in an `.npz`, read without trusting their size."""

import math
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from datamodules.errors import InputError
from datamodules.formats.limits import check_bytes


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype


def read_header(file: IO[bytes]) -> Header:
    old = npy.read_magic(file) == (1, 0)
    return Header(*(npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file))


def read_rows(file: IO[bytes], header: Header) -> Iterator[np.ndarray]:
    """The entries along the first axis, one at a time, from a file whose header has been read."""
    if header.dtype.kind not in "buif" or header.fortran:
        raise InputError("it must hold plain numbers, in C order")
    count, *shape = header.shape
    size = math.prod(shape) * header.dtype.itemsize
    check_bytes(size)
    for row in range(count):
        data = file.read(size)
        if len(data) < size:
            raise InputError(f"truncated: it ends in row {row + 1:,} of {count:,}")
        yield np.frombuffer(data, header.dtype).reshape(shape)
