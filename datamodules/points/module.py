"""The DataModule for point cloud video."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from torch import Tensor
from torch.utils.data import Dataset

from datamodules.build import Build
from datamodules.cache.plan import Plan
from datamodules.catalogue import Recording
from datamodules.formats import depth
from datamodules.module import ActionData, DataSettings, Split
from datamodules.points.augmentation import Augmentation
from datamodules.points.clips import Clips, Normalisation, Windows, first_cloud
from datamodules.points.conversion import Frames, to_video
from datamodules.points.description import DepthDescription
from datamodules.points.loading import Opener, ScoringWindows, TrainingClips
from datamodules.points.storage import convert, open_video, plan_depth
from datamodules.points.video import Video
from datamodules.sources import Source

LEAST_COVERED = 0.25  # of a typical recording, by one clip


@dataclass(kw_only=True)
class PointCloudSettings(DataSettings):
    """Depth recordings, and how they are cut into clips.

    Args:
        points: Points sampled from each frame.
        frame_stride: Distance between a clip's frames.
        normalisation: Centre and scale by a recording's first frame, by each clip, or not at all
            but for the data set's fixed scale.
        augmentation: Random changes to training clips.
        windows: An epoch takes one random window of each recording, or all of them.
        as_published: Also give the literature's figure: the best of the test scorings during the
            run, without the recordings shorter than a clip. It never picks a checkpoint.
    """

    dataset: DepthDescription
    points: int = 2048
    frame_stride: int = 1
    normalisation: Normalisation = "recording"
    augmentation: Augmentation = field(default_factory=Augmentation)
    windows: Literal["random", "all"] = "random"
    as_published: bool = False

    suffixes = (*depth.READERS,)
    is_recording = staticmethod(depth.is_recording)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("points", 1, 65_536)
        self.require("frame_stride", 1, 1000)
        if self.as_published and self.val_subjects:
            raise ValueError("as_published scores the test split, which val_subjects forbids")

    @property
    def monitored(self) -> Split | None:
        return "test" if self.as_published else super().monitored

    @property
    def clips(self) -> Clips:
        scale = self.dataset.fixed_scale * self.dataset.gain
        return Clips(self.frames, self.points, self.frame_stride, self.normalisation, scale)

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "points": self.points}

    def read(self, recording: Source | Frames) -> Video:
        if isinstance(recording, Source):
            return depth.read_video(recording, self.dataset)
        return to_video(recording, self.dataset)

    def scoring_clips(self, video: Video) -> Iterator[Windows]:
        clips = self.clips
        return (clips.scoring_frames(video, w) for w in clips.window_groups(len(video.counts)))

    def middle_clip(self, video: Video) -> Tensor:
        windows = self.clips.windows(len(video.counts))
        frames, window = self.clips.scoring_frames(video, windows[len(windows) // 2][None])
        return frames[window]

    def build(self, video: Video) -> Build:
        return Build.of(
            len(video.counts), first_cloud(video).T, self.dataset.unit / self.dataset.gain
        )

    def suspicions(self, typical: Build) -> Iterator[str]:
        if self.clips.span < LEAST_COVERED * typical.frames and self.frames > 1:
            stride = round(0.6 * typical.frames / (self.frames - 1))
            yield (
                f"a clip spans {self.clips.span + 1} of a typical recording's {typical.frames:.0f} "
                f"frames. If an action takes longer, try --data.frame_stride {stride}"
            )


class PointCloudData(ActionData):
    """Trains on windows of each recording, and scores all of them."""

    settings: PointCloudSettings

    def conversion(self) -> tuple[str, Any]:
        return "depth", self.settings.dataset.conversion

    def plan(self) -> Plan:
        dataset = self.settings.dataset
        if dataset.is_own:
            return self.settings.survey().plan(dataset, partial(convert, sensor=dataset))
        return plan_depth(dataset, self.root)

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
