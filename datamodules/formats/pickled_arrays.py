"""Reads pickles of plain data and NumPy arrays without running anything that the file names.

Even NumPy's own constructors are kept from it, because they take any size and any raw pointer.
The pickle fills inert records, and the arrays are then built from bytes that are really there.
"""

import pickle
from typing import IO, Any

import numpy as np

from datamodules.errors import InputError

NUMPY = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")


class _Record:
    """Remembers what the pickle would have given to a constructor."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in NUMPY:
            return _Record
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, _: text.encode("latin-1")
        if (module, name) == ("__builtin__", "bytes"):  # and no bytes
            return lambda: b""
        raise InputError(
            f"it holds a pickled {module}.{name}, and only arrays and plain data are admitted"
        )


def load_plain(file: IO[bytes]) -> Any:
    """Lists, dicts, numbers and text. Whatever was NumPy's must then go through `to_array`."""
    return _Unpickler(file, encoding="latin-1").load()


def load_ragged(file: IO[bytes]) -> list[np.ndarray]:
    """The numeric arrays along the first axis of a pickled object array."""
    _, shape, _, _, elements = load_plain(file).state
    # np.array(frames, dtype=object) takes equally long frames apart into Python numbers.
    if len(shape) > 1 and all(isinstance(element, int | float) for element in elements):
        return list(np.array(elements, np.float64).reshape(shape))
    return [to_array(element) for element in elements]


def to_array(record: Any) -> np.ndarray:
    """The array that a record stands for. A single number gives an array of no axes."""
    match record:
        case int() | float():
            return np.array(record)
        case _Record(state=(_, shape, kind, fortran, bytes() | str() as data)):
            return _build(data, kind).reshape(shape, order="F" if fortran else "C")
        case _Record(arguments=(bytes() | bytearray() as data, kind, shape, order)):  # protocol 5
            return _build(data, kind).reshape(shape, order=order)
        case _Record(arguments=(_Record() as kind, bytes() | str() as data)):
            return _build(data, kind).reshape(())
    raise InputError("it holds something else where numbers belong, and only arrays are admitted")


def _build(data: bytes | bytearray | str, kind: _Record) -> np.ndarray:
    dtype = np.dtype(kind.arguments[0]).newbyteorder(kind.state[1])
    return np.frombuffer(data.encode("latin-1") if isinstance(data, str) else data, dtype)
