"""What has to be said about a data set of depth maps or of point clouds."""

from dataclasses import dataclass

from datamodules.description import Description
from datamodules.points.sensor import Sensor


@dataclass(kw_only=True)
class DepthDescription(Sensor, Description):
    """A data set of depth maps or of point clouds.

    Args:
        fixed_scale: The divisor of `fixed` normalisation, in metres.
        frame_folders: A recording may be a folder of PNG frames, as in NTU RGB+D.
    """

    fixed_scale: float = 1.4  # a body becomes as tall as one of MSR Action3D
    frame_folders: bool = False

    def __post_init__(self) -> None:
        Sensor.__post_init__(self)
        Description.__post_init__(self)
        if not self.fixed_scale > 0:
            raise ValueError("fixed_scale must be positive")
