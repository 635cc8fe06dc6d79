"""What has to be said about a data set of skeletons."""

from dataclasses import dataclass

from datamodules.description import Description
from datamodules.skeletons.layouts import LayoutName


@dataclass(kw_only=True)
class SkeletonDescription(Description):
    """A data set of skeleton recordings.

    Args:
        layout: The joints that the model sees, and their order. Files are mapped to it.
        frame_rate: Frames a second.
        packed: Regular expression that begins the names of its CTR-GCN and pyskl files, if any.
        long_videos: Each file holds many actions, with label and split files as in PKU-MMD. The
            pattern then has the groups `video` and `view`.
    """

    layout: LayoutName
    frame_rate: float
    packed: str | None = None
    long_videos: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.frame_rate > 0:
            raise ValueError("frame_rate must be positive")

    @property
    def groups(self) -> tuple[str, ...]:
        return ("video", "view") if self.long_videos else super().groups

    @property
    def protocols(self) -> list[str]:
        return ["xsub", "xview"] if self.long_videos else super().protocols
