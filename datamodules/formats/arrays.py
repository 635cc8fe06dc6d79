"""Arrays from `.npy` files, MATLAB files and pickles, none of which is trusted.

Sizes are checked before anything is allocated, and no code that a pickle names is run. Even NumPy's
own constructors are kept from a pickle, because they accept any size and any raw pointer. It fills
inert records instead, and `unpickled_array` builds each array from bytes that are really there.
"""

import math
import pickle
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from scipy.io import loadmat, matlab, whosmat

from datamodules.errors import InputError
from datamodules.formats.source import require_byte_count

NUMPY_CONSTRUCTORS = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
NON_NUMERIC_MATLAB_CLASSES = ("cell", "struct", "sparse", "char", "object")

# NumPy parses a header with `ast`, which fails in two threads at once (CPython issue 106905).
_PARSING = threading.Lock()


class NpyHeader(NamedTuple):
    """What an `.npy` file says about its array."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def read_npy_header(file: IO[bytes]) -> NpyHeader:
    """Read the header of an `.npy` file, and leave the file at the start of the data."""
    with _PARSING:
        if npy.read_magic(file) == (1, 0):
            return NpyHeader(*npy.read_array_header_1_0(file))
        return NpyHeader(*npy.read_array_header_2_0(file))


def read_npy(file: IO[bytes]) -> np.ndarray:
    """Read a whole `.npy` array. A ragged one, which is pickled, may hold nothing but arrays."""
    header = read_npy_header(file)
    require_byte_count(math.prod(header.shape) * header.dtype.itemsize)
    if not header.dtype.hasobject:
        file.seek(0)
        with _PARSING:
            return npy.read_array(file, allow_pickle=False)

    entries = _read_ragged(file)
    # A small pickle can refer to one large array many times.
    require_byte_count(sum(entry.nbytes for entry in entries))
    return np.fromiter(entries, object)


def stream_npy(file: IO[bytes], header: NpyHeader) -> Iterator[np.ndarray]:
    """Yield an array's entries along its first axis, from a file whose `header` has been read."""
    if header.dtype.kind not in "buif" or header.fortran_order:
        raise InputError("its arrays must hold plain numbers, in C order")
    count, entry_shape = header.shape[0], header.shape[1:]
    entry_size = math.prod(entry_shape) * header.dtype.itemsize
    require_byte_count(entry_size)

    for index in range(count):
        data = file.read(entry_size)
        if len(data) < entry_size:
            raise InputError(f"truncated: it ends in row {index + 1:,} of {count:,}")
        yield np.frombuffer(data, header.dtype).reshape(entry_shape)


def read_matlab(
    file: IO[bytes],
    names: Sequence[str],
    content: str,
    require_shape: Callable[[tuple[int, ...]], None],
) -> np.ndarray:
    """Read one numeric variable from a MATLAB file of any version.

    Args:
        file: The open file.
        names: The names that the variable may have. The first that the file has is read.
        content: What the variable should hold, for messages, such as "depth maps".
        require_shape: Is called with the variable's shape before it is loaded, and may refuse it.
    """

    def choose(variables: Collection[str]) -> str:
        for name in names:
            if name in variables:
                return name
        wanted = " or ".join(map(repr, names))
        raise InputError(f"not {content}: it holds {list(variables)}, not {wanted}")

    if matlab.matfile_version(file)[0] == 2:  # version 7.3 is HDF5, with the axes reversed
        import h5py

        with h5py.File(file, "r") as variables:
            array = variables[choose(variables)]
            require_shape(array.shape[::-1])
            return array[()].T

    variables = {name: (shape, kind) for name, shape, kind in whosmat(file)}
    name = choose(variables)
    shape, kind = variables[name]
    if kind in NON_NUMERIC_MATLAB_CLASSES:
        raise InputError(f"'{name}' is a {kind} array, not {content}")
    require_shape(shape)
    return loadmat(file, variable_names=[name])[name]


def read_pickle(file: IO[bytes]) -> Any:
    """Read a pickle of lists, dicts, numbers, text and arrays.

    Each NumPy array or scalar in the result is a record, which `unpickled_array` converts.
    """
    return _InertUnpickler(file, encoding="latin-1").load()


def unpickled_array(value: Any) -> np.ndarray:
    """Return the array that a value from `read_pickle` stands for. A number gives a 0-d array."""
    match value:
        case int() | float():
            return np.array(value)
        case _Record(state=(_, shape, dtype, fortran_order, bytes() | str() as data)):
            return _flat_array(data, dtype).reshape(shape, order="F" if fortran_order else "C")
        case _Record(arguments=(bytes() | bytearray() as data, dtype, shape, order)):  # protocol 5
            return _flat_array(data, dtype).reshape(shape, order=order)
        case _Record(arguments=(_Record() as dtype, bytes() | str() as data)):  # a NumPy scalar
            return _flat_array(data, dtype).reshape(())
    raise InputError("it holds something else where numbers belong, and only arrays are admitted")


class _Record:
    """A stand-in for a NumPy constructor, which only remembers what the pickle gives it."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """An unpickler that imports nothing, and refuses every class but NumPy's arrays."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in NUMPY_CONSTRUCTORS:
            return _Record
        if (module, name) == ("_codecs", "encode"):  # protocol 2 writes bytes as this call
            return lambda text, _: text.encode("latin-1")
        if (module, name) == ("__builtin__", "bytes"):  # and empty bytes as this one
            return lambda: b""
        raise InputError(
            f"it holds a pickled {module}.{name}, and only arrays and plain data are admitted"
        )


def _read_ragged(file: IO[bytes]) -> list[np.ndarray]:
    """Read the numeric arrays along the first axis of a pickled object array."""
    _, shape, _, _, elements = read_pickle(file).state
    # np.array(frames, dtype=object) takes frames of equal length apart into Python numbers.
    if len(shape) > 1 and all(isinstance(element, int | float) for element in elements):
        return list(np.array(elements, np.float64).reshape(shape))
    return [unpickled_array(element) for element in elements]


def _flat_array(data: bytes | bytearray | str, pickled_dtype: _Record) -> np.ndarray:
    dtype = np.dtype(pickled_dtype.arguments[0]).newbyteorder(pickled_dtype.state[1])
    return np.frombuffer(data.encode("latin-1") if isinstance(data, str) else data, dtype)
