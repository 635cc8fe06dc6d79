"""Compiling the loops that read and clean frames."""

from collections.abc import Callable
from typing import Any

import numba


def jit(loop: Callable[..., Any], **options: Any) -> Any:
    """Compile a `loop` with Numba, and cache it on disk if some folder can be written in."""
    try:
        return numba.njit(cache=True, nogil=True, **options)(loop)
    except RuntimeError:
        return numba.njit(nogil=True, **options)(loop)
