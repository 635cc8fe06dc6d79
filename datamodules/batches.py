"""The order of the batches, their shapes, and each process's part of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset, Sampler


class Span(NamedTuple):
    """Of a step's `total` rows, a process holds those from `start` up to `stop`."""

    start: int
    stop: int
    total: int


class Batch(NamedTuple):
    """One process's part of a training step.

    Attributes:
        clips: (batch, time, points, 3), or `Bodies`.
        labels: (batch,).
        span: where the clips stand among those of all processes.
        body_span: the same for the encoder's rows. A skeleton clip of two people takes two.
    """

    clips: Any
    labels: Tensor
    span: Span
    body_span: Span


class Scored(NamedTuple):
    """Clips to score.

    Attributes:
        clips: `Windows` or `Bodies`.
        recordings: (clips,), the place of each clip's recording in the loader's list. It is empty
            if the clips are there only to keep this process in step with the others.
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


@dataclass
class RankBatches(Dataset):
    """Given the keys of a whole batch, it loads the part of process `rank`. Parts may be uneven.

    Attributes:
        examples: a clip and its label for each (epoch, recording).
        bodies: the rows that a clip of each recording takes.
    """

    examples: Dataset
    collate: Callable[[Any], Any]
    bodies: Sequence[int]
    rank: int
    processes: int

    def __getitem__(self, keys: Sequence[tuple[int, int]]) -> Batch:
        start, stop = (len(keys) * rank // self.processes for rank in (self.rank, self.rank + 1))
        clips, labels = self.collate([self.examples[key] for key in keys[start:stop]])
        before = [0, *accumulate(self.bodies[recording] for _, recording in keys)]
        spans = Span(start, stop, len(keys)), Span(before[start], before[stop], before[-1])
        return Batch(clips, labels, *spans)


@dataclass
class RankGroups(Dataset):
    """The `Scored` groups that fall to process `rank`. Every process gets equally many."""

    groups: Any
    rank: int
    processes: int

    def __len__(self) -> int:
        return -(-len(self.groups) // self.processes)

    def __getitem__(self, turn: int) -> Scored:
        place = turn * self.processes + self.rank
        group = self.groups[place % len(self.groups)]
        return (
            group if place < len(self.groups) else group._replace(recordings=group.recordings[:0])
        )
