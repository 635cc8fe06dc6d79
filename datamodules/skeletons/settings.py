"""The settings under `data` for skeletons."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from datamodules.errors import InputError
from datamodules.formats import skeleton
from datamodules.formats.skeleton import array_tracks, read_tracks
from datamodules.outline import Outline
from datamodules.own.survey import Survey
from datamodules.settings import DataSettings
from datamodules.skeletons.clips import Corruption, SkeletonAugmentation, central_clip, corrupt
from datamodules.skeletons.conversion import described_people
from datamodules.skeletons.description import SkeletonDescription
from datamodules.skeletons.layouts import Layout
from datamodules.skeletons.loading import Bodies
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

    formats: ClassVar[Any] = skeleton

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "corruption": self.corruption}

    def training_clip(self, people: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(people, any frames, joints, 3) to (people, frames, joints, 3)."""
        return self.augmentation.random_clip(people, self.frames, self.dataset.frame_rate, rng)

    def scoring_clip(self, people: np.ndarray, reference: bool = False) -> np.ndarray:
        """Likewise. The damage depends on the recording alone, and spares a `reference`."""
        clip, damage = central_clip(people, self.frames), "none" if reference else self.corruption
        return corrupt(clip, damage, self.dataset.layout, zlib.crc32(people.tobytes()))

    def discover(self, survey: Survey | None = None) -> dict[str, Any]:
        if self.dataset.joints:
            return super().discover(survey)
        survey = survey or self.survey()
        sources = [entry.source for entry in survey.entries if entry.source]
        layouts, faults = Counter[Layout](), []
        for source in sources[:: len(sources) // LOOKED_AT + 1]:
            try:
                layouts[read_tracks(source, self.dataset.own_readers()).layout] += 1
            except InputError as error:
                faults.append(f"{source.path}: {error}")
        if not layouts:
            raise InputError(faults[0] if faults else f"{self.location} holds no recording")
        return super().discover(survey) | {"layout": layouts.most_common(1)[0][0]}

    def read(self, recording: Source | np.ndarray) -> People:
        if isinstance(recording, Source):
            tracks = read_tracks(recording, self.dataset.own_readers())
        else:
            tracks = array_tracks(np.asarray(recording))
        people, placement = described_people(tracks, self.dataset)
        return People(people, placement.metre)

    def scoring_clips(self, people: People) -> Iterator[Bodies]:
        yield self.middle_clip(people)

    def middle_clip(self, people: People) -> Bodies:
        return Bodies.of([self.scoring_clip(people.xyz)])

    def outline(self, people: People) -> Outline:
        return Outline.of(people.xyz.shape[1], people.xyz[0, 0], people.metre * self.dataset.unit)
