"""`.npy` arrays, alone or in an `.npz`, read without trusting their size."""

import math
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from datamodules.errors import InputError
from datamodules.formats.limits import check_bytes
from datamodules.formats.pickled_arrays import load_ragged


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype


def read_header(file: IO[bytes]) -> Header:
    old = npy.read_magic(file) == (1, 0)
    return Header(*(npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file))


def read_array(file: IO[bytes]) -> np.ndarray:
    """The whole array. A ragged one is pickled, and may hold nothing but arrays."""
    shape, _, dtype = read_header(file)
    check_bytes(math.prod(shape) * dtype.itemsize)
    if not dtype.hasobject:
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    rows = load_ragged(file)
    check_bytes(sum(row.nbytes for row in rows))  # a pickle can name one array many times
    return np.fromiter(rows, object)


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
