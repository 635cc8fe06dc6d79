"""The DataModule for point cloud video."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch.utils.data import Dataset

from datamodules.cache.plan import Content, Plan
from datamodules.catalogue import Recording
from datamodules.module import ActionData
from datamodules.points.loading import Opener, ScoringWindows, TrainingClips
from datamodules.points.settings import PointCloudSettings
from datamodules.points.storage import convert, open_video, plan_depth
from datamodules.points.video import Video
from datamodules.sources import Source


class PointCloudData(ActionData):
    """Trains on windows of each recording, and scores all of them."""

    settings: PointCloudSettings

    def conversion(self) -> tuple[str, Any]:
        return "depth", self.settings.dataset.conversion

    def convert(self, source: Source) -> Content:
        return convert(source, self.settings.dataset)

    def plan_named(self) -> Plan:
        return plan_depth(self.settings.dataset, self.root)

    def open(self, recording: Recording) -> Video:
        return self._opener()(recording)

    def examples(self) -> list[Recording]:
        recordings, windows = super().examples(), self.settings.clips.windows
        if self.settings.windows == "random":
            return recordings
        return [recording for recording in recordings for _ in windows(recording.frames)]

    def training_set(self, recordings: Sequence[Recording]) -> Dataset:
        clips, augmentation = self.settings.clips, self.settings.augmentation
        every = self.settings.windows == "all"
        return TrainingClips(self._opener(), recordings, clips, augmentation, self.seed, every)

    def scoring_set(self, recordings: Sequence[Recording], references: int) -> Dataset:
        return ScoringWindows(self._opener(), recordings, references, self.settings.clips)

    def _opener(self) -> Opener:
        return partial(open_video, self.catalogue.cache, self.settings.dataset.camera)
