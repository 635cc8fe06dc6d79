"""How the console script's process keeps its memory. An import changes nothing."""

import ctypes
import os
import platform

SHAPE_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
ONE_SHAPE, SHAPES_OF_A_STEP = "1", "128"
# Names those of the variables that the user has not set. Child processes inherit it with them.
LIMITED_BY_US = "_MOTION_PDE_SHAPE_CACHES"


def tune_memory() -> None:
    """Stop glibc from returning each step's tensors to the system, only to fault them in again.

    oneDNN remembers a thousand shapes, and packed rows bring new ones at every step. Scattered over
    a heap that is never returned, they would pin gigabytes.
    """
    if unset := [variable for variable in SHAPE_CACHES if variable not in os.environ]:
        os.environ.update(dict.fromkeys(unset, ONE_SHAPE) | {LIMITED_BY_US: " ".join(unset)})

    if platform.libc_ver()[0] == "glibc":
        # Before 2.35, glibc rejects an mmap threshold above 32 MB. Every version takes these two.
        trim_threshold, max_mmaps = -1, -4
        ctypes.CDLL(None).mallopt(max_mmaps, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)


def remember_shapes() -> None:
    """Lift `tune_memory`'s limit for a network whose shapes recur, before it first computes."""
    for variable in os.environ.get(LIMITED_BY_US, "").split():
        os.environ[variable] = SHAPES_OF_A_STEP
