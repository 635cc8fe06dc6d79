"""Reads NumPy's pickle of a ragged array without running anything that the file names.

Even NumPy's own constructors are kept from it, because they take any size and any raw pointer.
The pickle fills inert records, and the arrays are then built from bytes that are really there.
"""

import pickle
from typing import IO, Any

import numpy as np

from datamodules.errors import InputError


class _Record:
    """Remembers what the pickle would have given to a constructor."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Record]:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Record
        raise InputError(f"it holds a pickled {module}.{name}, and only arrays are admitted")


def load_ragged(file: IO[bytes]) -> list[np.ndarray]:
    """The numeric arrays along the first axis of a pickled object array."""
    _, shape, _, _, elements = _Unpickler(file, encoding="bytes").load().state
    # np.array(frames, dtype=object) takes equally long frames apart into Python numbers.
    if len(shape) > 1 and all(isinstance(element, int | float) for element in elements):
        return list(np.array(elements, np.float64).reshape(shape))
    return [_build(element) for element in elements]


def _build(record: Any) -> np.ndarray:
    if isinstance(record, _Record):
        _, shape, kind, fortran, data = record.state
        if isinstance(data, bytes):
            dtype = np.dtype(kind.arguments[0]).newbyteorder(kind.state[1])
            return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
    raise InputError("its frames are not all numeric arrays, and only arrays are admitted")
