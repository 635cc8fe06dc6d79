"""The order of training batches, and the shape of a batch for scoring."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.data import Sampler


class Scored(NamedTuple):
    """Clips to score.

    Attributes:
        clips: `Windows` or `Bodies`.
        recordings: (clips,), the place of each clip's recording in the loader's list.
        reference: whether these are training recordings, there only to look labels up in.
    """

    clips: Any
    recordings: Tensor
    reference: bool = False


def clip_generator(seed: int, epoch: int, index: int) -> np.random.Generator:
    """The source of everything random about one recording's clip in one epoch."""
    return np.random.default_rng([seed, epoch, index + 1])  # 0 is the shuffle's


class ShuffledBatches(Sampler):
    """An epoch's worth of whole batches, from wherever `batches_done` says that training stands.

    It keeps no state, so a resumed run sees the batches that an unbroken one would.
    """

    def __init__(self, count: int, size: int, seed: int, batches_done: Callable[[], int]) -> None:
        self.count, self.size, self.seed = count, min(size, count), seed
        self.batches_done = batches_done

    def __len__(self) -> int:
        return self.count // self.size

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        done, order = self.batches_done(), None
        for batch in range(done, done + len(self)):
            epoch, place = divmod(batch, len(self))
            if order is None or place == 0:
                order = np.random.default_rng([self.seed, epoch, 0]).permutation(self.count)
            yield [(epoch, int(i)) for i in order[place * self.size : (place + 1) * self.size]]
