"""The datasets behind the skeleton loaders, and their batches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.batches import Scored, clip_generator
from datamodules.cache.shards import Reader
from datamodules.catalogue import Recording

SCORED_AT_ONCE = 32


class Bodies(NamedTuple):
    """A batch of clips, with no room taken by people who are absent.

    Attributes:
        xyz: (bodies, frames, joints, 3).
        people: (batch, 2), each clip's first and last body. They are one if it shows one person.
    """

    xyz: Tensor
    people: Tensor

    @classmethod
    def of(cls, clips: Sequence[np.ndarray]) -> "Bodies":
        """From clips (people, frames, joints, 3)."""
        counts = torch.tensor([len(clip) for clip in clips])
        ends = counts.cumsum(0)
        people = torch.stack([ends - counts, ends - 1], 1)
        return cls(torch.from_numpy(np.concatenate(clips)), people)


def collate(examples: Sequence[tuple[np.ndarray, int]]) -> tuple[Bodies, Tensor]:
    clips, labels = zip(*examples, strict=True)
    return Bodies.of(clips), torch.tensor(labels)


class TrainingCrops(Dataset):
    """One random `clip` for each (epoch, recording), decided by that pair and the seed alone."""

    def __init__(
        self,
        cache: Reader,
        recordings: Sequence[Recording],
        clip: Callable[[np.ndarray, np.random.Generator], np.ndarray],
        seed: int,
    ) -> None:
        self.cache, self.recordings, self.clip, self.seed = cache, recordings, clip, seed

    def __getitem__(self, key: tuple[int, int]) -> tuple[np.ndarray, int]:
        recording = self.recordings[key[1]]
        people = self.cache.open(recording.position)[()]
        return self.clip(people, clip_generator(self.seed, *key)), recording.label


class ScoringCrops(Dataset):
    """One `clip` of each recording, in batches. It is told which are the first `references`."""

    def __init__(
        self,
        cache: Reader,
        recordings: Sequence[Recording],
        references: int,
        clip: Callable[[np.ndarray, bool], np.ndarray],
    ) -> None:
        self.cache, self.recordings, self.references = cache, recordings, references
        self.clip = clip
        self.groups = [
            part[first : first + SCORED_AT_ONCE]
            for part in (range(references), range(references, len(recordings)))
            for first in range(0, len(part), SCORED_AT_ONCE)
        ]

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, group: int) -> Scored:
        places = self.groups[group]
        reference = places[0] < self.references
        stored = (self.cache.open(self.recordings[place].position)[()] for place in places)
        clips = [self.clip(people, reference) for people in stored]
        return Scored(Bodies.of(clips), torch.tensor(places), reference)
