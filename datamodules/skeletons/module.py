"""The DataModule for skeletons."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset

from datamodules.build import Build
from datamodules.cache.plan import Plan
from datamodules.catalogue import Recording
from datamodules.errors import InputError
from datamodules.formats.skeleton import READERS, array_tracks, read_tracks
from datamodules.module import ActionData, DataSettings
from datamodules.own.survey import Survey
from datamodules.skeletons.clips import Corruption, SkeletonAugmentation, central_clip, corrupt
from datamodules.skeletons.conversion import described_people, file_content
from datamodules.skeletons.description import SkeletonDescription
from datamodules.skeletons.layouts import Layout
from datamodules.skeletons.loading import Bodies, ScoringCrops, TrainingCrops, collate
from datamodules.skeletons.plans import plan_skeletons
from datamodules.sources import Source

LOOKED_AT = 10  # recordings, to find the layout


class People(NamedTuple):
    """`xyz` (people, frames, joints, 3) at the standard size, and a `metre` in the file's unit."""

    xyz: np.ndarray
    metre: float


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

    suffixes = (*READERS,)

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "corruption": self.corruption}

    def training_clip(self, people: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(people, any frames, joints, 3) to (people, frames, joints, 3)."""
        return self.augmentation.random_clip(people, self.frames, self.dataset.frame_rate, rng)

    def scoring_clip(self, people: np.ndarray, reference: bool = False) -> np.ndarray:
        """Likewise. The damage depends on the recording alone, and spares a `reference`."""
        clip, damage = central_clip(people, self.frames), "none" if reference else self.corruption
        return corrupt(clip, damage, self.dataset.layout, zlib.crc32(people.tobytes()))

    @staticmethod
    def is_recording(source: Source) -> bool:
        return source.suffix in READERS

    def discover(self, survey: Survey | None = None) -> dict[str, Any]:
        if self.dataset.joints:
            return super().discover(survey)
        survey = survey or self.survey()
        sources = [entry.source for entry in survey.entries if entry.source]
        layouts, faults = Counter[Layout](), []
        for source in sources[:: len(sources) // LOOKED_AT + 1]:
            try:
                layouts[read_tracks(source).layout] += 1
            except InputError as error:
                faults.append(f"{source.path}: {error}")
        if not layouts:
            raise InputError(faults[0] if faults else f"{self.location} holds no recording")
        return super().discover(survey) | {"layout": layouts.most_common(1)[0][0]}

    def read(self, recording: Source | np.ndarray) -> People:
        is_file = isinstance(recording, Source)
        tracks = read_tracks(recording) if is_file else array_tracks(np.asarray(recording))  # type: ignore[arg-type]
        people, placement = described_people(tracks, self.dataset)
        return People(people, placement.metre)

    def scoring_clips(self, people: People) -> Iterator[Bodies]:
        yield self.middle_clip(people)

    def middle_clip(self, people: People) -> Bodies:
        return Bodies.of([self.scoring_clip(people.xyz)])

    def build(self, people: People) -> Build:
        return Build.of(people.xyz.shape[1], people.xyz[0, 0], people.metre * self.dataset.unit)


class SkeletonData(ActionData):
    """Trains on one random crop of each recording, and scores its middle 95%."""

    settings: SkeletonSettings
    collate = staticmethod(collate)

    def conversion(self) -> tuple[str, Any]:
        dataset = self.settings.dataset
        usual = not dataset.is_own and dataset.up == "y" and not dataset.surely_3d
        return "skeleton", dataset.layout if usual else [
            dataset.layout,
            dataset.up,
            dataset.surely_3d,
        ]

    def open(self, recording: Recording) -> People:
        stored = self.catalogue.cache.open(recording.position)
        return People(stored[()], float(stored.attrs.get("metre", 1 / self.settings.dataset.unit)))

    def plan(self) -> Plan:
        if (dataset := self.settings.dataset).is_own:
            return self.settings.survey().plan(dataset, partial(file_content, dataset=dataset))
        return plan_skeletons(self.settings.dataset, self.settings.protocol, self.root)

    def training_set(self, recordings: Sequence[Recording]) -> Dataset:
        cache = self.catalogue.cache
        return TrainingCrops(cache, recordings, self.settings.training_clip, self.seed)

    def scoring_set(self, recordings: Sequence[Recording], references: int) -> Dataset:
        cache = self.catalogue.cache
        return ScoringCrops(cache, recordings, references, self.settings.scoring_clip)
