"""Timing one piece of work."""

import statistics
import time
from collections.abc import Callable

import torch


def milliseconds(work: Callable[[], object], clips: int, repeats: int = 7) -> float:
    """The median for one clip, after two repeats that warm up. A GPU's queue is waited for."""
    times = []
    for _ in range(2 + repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return round(1000 * statistics.median(times[2:]) / clips, 3)
