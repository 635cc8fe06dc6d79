"""The DataModule for point cloud video."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import platformdirs
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from datamodules.augmentation import Augmentation
from datamodules.catalogue import Catalogue, Recording
from datamodules.clips import Clips, Normalisation
from datamodules.description import Description
from datamodules.errors import InputError
from datamodules.loading import ScoringWindows, ShuffledBatches, TrainingClips

Split = Literal["train", "val", "test"]

LARGEST = {"frames": 1024, "points": 65_536, "frame_stride": 1000, "batch_size": 65_536}


@dataclass
class DataSettings:
    """The data, and how it is cut into clips.

    Args:
        dataset: The data set's description.
        root: A folder, searched recursively, or a zip. By default the data set's folder under
            $MOTION_PDE_DATA, or under ./data.
        cache_dir: Where converted recordings are kept. By default under the user's cache folder.
        frames: Frames in a clip.
        points: Points sampled from each frame.
        frame_stride: Distance between a clip's frames.
        normalisation: Centre and scale by a recording's first frame, by each clip, or not at all
            but for the data set's fixed scale.
        batch_size: Clips in a training step.
        val_subjects: Training subjects to leave out of training and to score, such as [1,2].
        augmentation: Random changes to training clips.
        skip_bad_files: Go on without the files that cannot be read.
        workers: Loader processes. With 0 the training process loads its own clips.
    """

    dataset: Description
    root: str | None = None
    cache_dir: str | None = None
    frames: int = 24
    points: int = 2048
    frame_stride: int = 1
    normalisation: Normalisation = "recording"
    batch_size: int = 16
    val_subjects: list[int] = field(default_factory=list)
    augmentation: Augmentation = field(default_factory=Augmentation)
    skip_bad_files: bool = False
    workers: int = 0

    def __post_init__(self) -> None:
        for name, largest in LARGEST.items():
            if not 1 <= getattr(self, name) <= largest:
                raise ValueError(f"{name} must be from 1 to {largest}, not {getattr(self, name)}")
        if self.workers < 0:
            raise ValueError(f"workers must be at least 0, not {self.workers}")
        subjects = self.dataset.train_subjects
        if not set(self.val_subjects) < set(subjects):
            raise ValueError(f"val_subjects must be some of the training subjects {subjects}")

    @property
    def clips(self) -> Clips:
        scale = self.dataset.fixed_scale
        return Clips(self.frames, self.points, self.frame_stride, self.normalisation, scale)

    def subjects(self, split: Split) -> list[int]:
        if split == "train":
            return [s for s in self.dataset.train_subjects if s not in self.val_subjects]
        return self.val_subjects if split == "val" else self.dataset.test_subjects


class PointCloudData(LightningDataModule):
    """Random clips for training, and every window of each recording for scoring.

    Args:
        seed: Decides the order and the content of the training clips.
        score_with_training: Put the training recordings in front of each scored split, for a
            nearest-neighbour classifier to look labels up in.
    """

    def __init__(
        self, settings: DataSettings, seed: int = 0, score_with_training: bool = False
    ) -> None:
        super().__init__()
        self.settings, self.seed, self.score_with_training = settings, seed, score_with_training
        default_root = Path(os.environ.get("MOTION_PDE_DATA") or "data", settings.dataset.folder)
        self.root = Path(settings.root or default_root).expanduser()

    @cached_property
    def catalogue(self) -> Catalogue:
        """The recordings. Asking for them builds the cache if it is missing."""
        cache_dir = self.settings.cache_dir or platformdirs.user_cache_dir("motion-pde")
        return Catalogue(self.settings.dataset, self.root, Path(cache_dir).expanduser())

    def recordings(self, split: Split) -> list[Recording]:
        subjects = self.settings.subjects(split)
        return [r for r in self.catalogue.recordings if r.subject in subjects]

    def check(self, *needed: Split) -> None:
        """Refuse bad files, unless they are to be skipped, and a `needed` split that is empty."""
        bad = [f"\n  {file.path}: {file.reason}" for file in self.catalogue.left_out if file.bad]
        if bad and not self.settings.skip_bad_files:
            advice = "Mend or remove them, or pass --data.skip_bad_files true"
            raise InputError(f"{len(bad)} of the files cannot be used. {advice}:{''.join(bad)}")
        for split in needed:
            if not self.recordings(split):
                subjects = self.settings.subjects(split)
                raise InputError(f"{self.root} has no recording of the {split} subjects {subjects}")

    def train_dataloader(self) -> DataLoader:
        settings, recordings = self.settings, self.recordings("train")
        cache, workers = self.catalogue.cache, settings.workers
        dataset = TrainingClips(cache, recordings, settings.clips, settings.augmentation, self.seed)
        batches = ShuffledBatches(len(dataset), settings.batch_size, self.seed, self._batches_done)
        return DataLoader(
            dataset, batch_sampler=batches, num_workers=workers, persistent_workers=workers > 0
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self.scoring_dataloader("val") if self.settings.val_subjects else []

    def test_dataloader(self) -> DataLoader:
        return self.scoring_dataloader("test")

    def scoring_dataloader(self, split: Split) -> DataLoader:
        recordings = self.scoring_recordings(split)
        dataset = ScoringWindows(self.catalogue.cache, recordings, self.settings.clips)
        return DataLoader(dataset, batch_size=None, num_workers=self.settings.workers)

    def scoring_recordings(self, split: Split) -> list[Recording]:
        """What `scoring_dataloader` goes through, in order."""
        return (self.recordings("train") if self.score_with_training else []) + self.recordings(
            split
        )

    def _batches_done(self) -> int:
        if self.trainer is None:
            return 0
        return self.trainer.global_step * self.trainer.accumulate_grad_batches
