"""The DataModule for skeletons."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from datamodules.cache.plan import Plan
from datamodules.catalogue import Recording
from datamodules.formats.skeleton import read_tracks
from datamodules.module import ActionData, DataSettings
from datamodules.skeletons.clips import Corruption, SkeletonAugmentation, central_clip, corrupt
from datamodules.skeletons.conversion import standard_people
from datamodules.skeletons.description import SkeletonDescription
from datamodules.skeletons.loading import Bodies, ScoringCrops, TrainingCrops, collate
from datamodules.skeletons.plans import plan_skeletons
from datamodules.sources import Source


@dataclass(kw_only=True)
class SkeletonSettings(DataSettings):
    """Skeleton recordings, and how they are resampled into clips.

    Args:
        augmentation: Random changes to training clips.
        corruption: Damage to the clips that are scored: joint noise, or a hidden right arm.
    """

    dataset: SkeletonDescription
    frames: int = 120
    batch_size: int = 128
    augmentation: SkeletonAugmentation = field(default_factory=SkeletonAugmentation)
    corruption: Corruption = "none"

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "corruption": self.corruption}

    def training_clip(self, people: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(people, any frames, joints, 3) to (people, frames, joints, 3)."""
        return self.augmentation.random_clip(people, self.frames, self.dataset.frame_rate, rng)

    def scoring_clip(self, people: np.ndarray, reference: bool = False) -> np.ndarray:
        """Likewise. The damage depends on the recording alone, and spares a `reference`."""
        clip, damage = central_clip(people, self.frames), "none" if reference else self.corruption
        return corrupt(clip, damage, self.dataset.layout, zlib.crc32(people.tobytes()))

    def scoring_clips(self, source: Source) -> Iterator[Bodies]:
        people, _ = standard_people(read_tracks(source), self.dataset.layout)
        yield Bodies.of([self.scoring_clip(people)])


class SkeletonData(ActionData):
    """Trains on one random crop of each recording, and scores its middle 95%."""

    settings: SkeletonSettings
    collate = staticmethod(collate)

    def conversion(self) -> tuple[str, Any]:
        return "skeleton", self.settings.dataset.layout

    def plan(self) -> Plan:
        return plan_skeletons(self.settings.dataset, self.settings.protocol, self.root)

    def training_set(self, recordings: Sequence[Recording]) -> Dataset:
        cache = self.catalogue.cache
        return TrainingCrops(cache, recordings, self.settings.training_clip, self.seed)

    def scoring_set(self, recordings: Sequence[Recording], references: int) -> Dataset:
        cache = self.catalogue.cache
        return ScoringCrops(cache, recordings, references, self.settings.scoring_clip)
