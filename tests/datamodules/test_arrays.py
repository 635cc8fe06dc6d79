"""Arrays are read by several threads at once, as a conversion does."""

import gc
import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from datamodules.formats.arrays import read_npy


class Litter:
    """Garbage whose collection lets another thread run, as closing a forgotten file does."""

    def __init__(self):
        self.cycle = self

    def __del__(self):
        time.sleep(1e-4)


def test_threads_that_interrupt_each_other_all_read_a_good_npy_file():
    array, file = np.arange(24.0).reshape(2, 4, 3), io.BytesIO()
    np.save(file, array)

    def read(depth):
        if depth:  # Python 3.11's parser fails if the threads' stacks differ in depth
            return read(depth - 1)
        Litter()
        return read_npy(io.BytesIO(file.getvalue()))

    usual = gc.get_threshold()
    try:
        for threshold in range(5, 40):
            gc.set_threshold(threshold, 10**6, 10**6)
            with ThreadPoolExecutor(4) as pool:
                assert all(np.array_equal(each, array) for each in pool.map(read, range(20)))
    finally:
        gc.set_threshold(*usual)
