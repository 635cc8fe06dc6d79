"""Numba loops over NumPy arrays, compiled on first use and cached on disk.

Threads split the frames, or fixed blocks of rows, and partial sums are returned for the caller to
add. No result therefore depends on the number of threads. Innermost loops run over contiguous
memory without branches, which is what lets LLVM vectorise them.

NumPy has no bfloat16, so such a tensor reaches a loop as its uint16 bits. A loop that may get one
reads it with `widened` and writes it with `narrowed`, which do nothing to other types.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload
from torch import Tensor


def jit(loop: Callable[..., Any], **options: Any) -> Any:
    """Numba's `njit`, cached on disk unless there is no folder that can be written in."""
    try:
        return numba.njit(cache=True, nogil=True, **options)(loop)
    except RuntimeError:
        return numba.njit(nogil=True, **options)(loop)


def kernel(*, exact: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Compile a loop, to be called with tensors and run on as many threads as PyTorch uses.

    An `exact` kernel rounds after every operation, as PyTorch does. Others may fuse and reorder.
    """

    def wrap(loop: Callable[..., None]) -> Callable[..., None]:
        fastmath = False if exact else {"contract", "reassoc", "nsz"}
        compiled = jit(loop, parallel=True, fastmath=fastmath)

        def launch(*arguments: Any) -> None:
            threads = torch.get_num_threads()
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            if torch.get_num_threads() != threads:  # Numba's start-up resets a shared OpenMP pool
                torch.set_num_threads(threads)
            compiled(*map(_for_numba, arguments))

        return launch

    return wrap


def widened(value: Any) -> Any:
    """Within a loop, return an array's element as a float."""
    raise NotImplementedError


def narrowed(value: Any, array: Any) -> Any:
    """Within a loop, return a float as an element for `array`, rounded to the nearest."""
    raise NotImplementedError


# Numba requires these to have the very signatures of their lambdas, which have no annotations.
@overload(widened)
def _widened(value):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    if value == numba.uint16:
        return lambda value: np.uint32(np.uint32(value) << np.uint32(16)).view(np.float32)
    return lambda value: value


@overload(narrowed)
def _narrowed(value, array):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    if array.dtype == numba.uint16:
        half = np.uint32(0x8000)  # of the last bit that is kept
        return lambda value, array: np.uint16(
            np.uint32(np.float32(value).view(np.uint32) + half) >> np.uint32(16)
        )
    return lambda value, array: value


def _for_numba(argument: Any) -> Any:
    if not isinstance(argument, Tensor):
        return argument
    tensor = argument.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
