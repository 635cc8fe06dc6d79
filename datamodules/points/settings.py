"""The settings under `data` for point cloud video."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from torch import Tensor

from datamodules.formats import depth
from datamodules.outline import Outline
from datamodules.points.augmentation import Augmentation
from datamodules.points.clips import Clips, Normalisation, Windows, first_cloud
from datamodules.points.conversion import Frames, to_video
from datamodules.points.description import DepthDescription
from datamodules.points.video import Video
from datamodules.settings import DataSettings, Split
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

    formats: ClassVar[Any] = depth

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
        dataset = self.dataset
        scale = dataset.fixed_scale / dataset.unit * dataset.gain
        return Clips(self.frames, self.points, self.frame_stride, self.normalisation, scale)

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "points": self.points}

    def read(self, recording: Source | Frames) -> Video:
        if isinstance(recording, Source):
            return depth.read_video(recording, self.dataset, self.dataset.own_readers())
        return to_video(recording, self.dataset)

    def scoring_clips(self, video: Video) -> Iterator[Windows]:
        clips = self.clips
        return (clips.scoring_frames(video, w) for w in clips.window_groups(len(video.counts)))

    def middle_clip(self, video: Video) -> Tensor:
        windows = self.clips.windows(len(video.counts))
        frames, window = self.clips.scoring_frames(video, windows[len(windows) // 2][None])
        return frames[window]

    def outline(self, video: Video) -> Outline:
        return Outline.of(
            len(video.counts), first_cloud(video).T, self.dataset.unit / self.dataset.gain
        )

    def suspicions(self, typical: Outline) -> Iterator[str]:
        if self.clips.span < LEAST_COVERED * typical.frames and self.frames > 1:
            stride = round(0.6 * typical.frames / (self.frames - 1))
            yield (
                f"a clip spans {self.clips.span + 1} of a typical recording's {typical.frames:.0f} "
                f"frames. If an action takes longer, try --data.frame_stride {stride}"
            )
