"""The datasets and the sampler behind the DataModule's loaders."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from datamodules.augmentation import Augmentation
from datamodules.cache import Cache
from datamodules.catalogue import Recording
from datamodules.clips import Clips


class Windows(NamedTuple):
    """Some or all of one recording's windows.

    Attributes:
        frames: (n, points, 3).
        windows: (windows, time), indices into `frames`.
        recording: its place in the loader's list of recordings.
    """

    frames: Tensor
    windows: Tensor
    recording: int


class TrainingClips(Dataset):
    """One augmented clip for each (epoch, recording), decided by that pair and the seed alone."""

    def __init__(
        self,
        cache: Cache,
        recordings: Sequence[Recording],
        clips: Clips,
        augmentation: Augmentation,
        seed: int,
    ) -> None:
        self.cache, self.recordings, self.clips = cache, recordings, clips
        self.augmentation, self.seed = augmentation, seed

    def __len__(self) -> int:
        return len(self.recordings)

    def __getitem__(self, key: tuple[int, int]) -> tuple[Tensor, int]:
        epoch, index = key
        rng = np.random.default_rng([self.seed, epoch, index + 1])  # 0 is the shuffle's
        recording = self.recordings[index]
        video = self.cache.video(recording.position)
        clip = self.clips.random_clip(video, self.augmentation.draw_speed(rng), rng)
        return self.augmentation.apply(clip, rng), recording.label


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


class ScoringWindows(Dataset):
    """Every window of every recording, a group at a time."""

    def __init__(self, cache: Cache, recordings: Sequence[Recording], clips: Clips) -> None:
        self.cache, self.recordings, self.clips = cache, recordings, clips
        self.groups = [
            (index, windows)
            for index, recording in enumerate(recordings)
            for windows in clips.window_groups(recording.frames)
        ]

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, group: int) -> Windows:
        index, windows = self.groups[group]
        video = self.cache.video(self.recordings[index].position)
        return Windows(*self.clips.scoring_frames(video, windows), index)
