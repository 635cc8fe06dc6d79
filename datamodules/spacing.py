"""Choosing items that are spread evenly over a sequence."""

import math
from typing import Any, TypeVar

import numpy as np

Items = TypeVar("Items", bound=Any)  # a list, an array or a tensor


def even_indices(length: int, count: int) -> np.ndarray:
    """Return `count` indices into `length` items, from the first to the last. Some may repeat."""
    return np.linspace(0, length - 1, count).round().astype(int)


def thinned(items: Items, limit: int) -> Items:
    """Return every nth of the `items`, for the least n that leaves no more than `limit`."""
    return items[:: max(math.ceil(len(items) / limit), 1)]
