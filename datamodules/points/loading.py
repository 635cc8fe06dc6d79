"""The datasets behind the point cloud loaders."""

from collections.abc import Callable, Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.batches import Scored, clip_generator
from datamodules.catalogue import Recording
from datamodules.points.augmentation import Augmentation
from datamodules.points.clips import Clips
from datamodules.points.video import Video

Opener = Callable[[Recording], Video]


class TrainingClips(Dataset):
    """One augmented clip for each (epoch, recording), decided by that pair and the seed alone.

    With `every_window`, a recording stands in the list once for each of its windows.
    """

    def __init__(
        self,
        video: Opener,
        recordings: Sequence[Recording],
        clips: Clips,
        augmentation: Augmentation,
        seed: int,
        every_window: bool,
    ) -> None:
        self.video, self.recordings, self.clips = video, recordings, clips
        self.augmentation, self.seed = augmentation, seed
        self.turns = [t for _, same in groupby(recordings) for t, _ in enumerate(same)]
        self.every_window = every_window

    def __getitem__(self, key: tuple[int, int]) -> tuple[Tensor, int]:
        rng, recording = clip_generator(self.seed, *key), self.recordings[key[1]]
        video = self.video(recording)
        if self.every_window:
            window = self.clips.windows(recording.frames)[self.turns[key[1]]]
            clip = self.clips.fresh_clip(video, window, rng)
        else:
            clip = self.clips.random_clip(video, self.augmentation.draw_speed(rng), rng)
        return self.augmentation.apply(clip, rng), recording.label


class ScoringWindows(Dataset):
    """Every window of every recording, a group at a time. The first `references` are training's."""

    def __init__(
        self, video: Opener, recordings: Sequence[Recording], references: int, clips: Clips
    ) -> None:
        self.video, self.recordings, self.references = video, recordings, references
        self.clips = clips
        self.groups = [
            (index, windows)
            for index, recording in enumerate(recordings)
            for windows in clips.window_groups(recording.frames)
        ]

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, group: int) -> Scored:
        index, windows = self.groups[group]
        clips = self.clips.scoring_frames(self.video(self.recordings[index]), windows)
        return Scored(clips, torch.full((len(windows),), index), index < self.references)
