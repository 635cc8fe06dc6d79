"""The DataModule for skeletons."""

from collections.abc import Sequence
from typing import Any

from torch.utils.data import Dataset

from datamodules.cache.plan import Content, Plan
from datamodules.catalogue import Recording
from datamodules.module import ActionData
from datamodules.skeletons.conversion import file_content
from datamodules.skeletons.loading import ScoringCrops, TrainingCrops, collate
from datamodules.skeletons.plans import plan_skeletons
from datamodules.skeletons.settings import People, SkeletonSettings
from datamodules.sources import Source


class SkeletonData(ActionData):
    """Trains on one random crop of each recording, and scores its middle 95%."""

    settings: SkeletonSettings
    collate = staticmethod(collate)

    def conversion(self) -> tuple[str, Any]:
        dataset = self.settings.dataset
        return "skeleton", [dataset.layout, dataset.up, dataset.surely_3d, dataset.is_own]

    def open(self, recording: Recording) -> People:
        stored = self.catalogue.cache.open(recording.position)
        return People(stored[()], float(stored.attrs.get("metre", 1 / self.settings.dataset.unit)))

    def convert(self, source: Source) -> Content:
        return file_content(source, self.settings.dataset)

    def plan_named(self) -> Plan:
        return plan_skeletons(self.settings.dataset, self.settings.protocol, self.root)

    def training_set(self, recordings: Sequence[Recording]) -> Dataset:
        cache = self.catalogue.cache
        return TrainingCrops(cache, recordings, self.settings.training_clip, self.seed)

    def scoring_set(self, recordings: Sequence[Recording], references: int) -> Dataset:
        cache = self.catalogue.cache
        return ScoringCrops(cache, recordings, references, self.settings.scoring_clip)
