"""Watching a recording as it is made: is anyone there, and do they move?"""

from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from datamodules.description import Description

if TYPE_CHECKING:
    from datamodules.points.live import LiveWindow

LAG = 0.13  # seconds over which a movement is measured
WALKING_SPEED = 0.45  # body radii a second, by which the whole body moves sideways or away


class Moment(NamedTuple):
    """Whether anyone is `present`, whether they were `moving` a lag ago, and are now `walking`."""

    present: bool
    moving: bool = False
    walking: bool = False


class Movement(NamedTuple):
    """The change within one lag: whether a part has `moved`, and the whole's `travel` in radii."""

    moved: bool
    travel: float


class Watcher:
    """Cleans a stream's frames one by one, keeps the latest, and judges the movement in them.

    Args:
        dataset: The description of the stream's sensor.
        memory: How many frames to keep.

    Attributes:
        length: The number of frames so far. Frames are numbered from 0.
        lag: The number of frames over which a movement is measured.
        rate: Frames a second.
    """

    def __init__(self, dataset: Description, memory: int) -> None:
        self.lag = dataset.frames_in(LAG)
        self.rate = dataset.frame_rate
        self.length = 0
        self.frames = deque[Any](maxlen=memory)
        self._moved = deque[bool](maxlen=self.lag + 1)

    def push(self, frame: Any) -> None:
        """Take the next raw frame. A frame that is refused changes nothing."""
        self.frames.append(self._clean(frame))
        self.length += 1

    def judge(self) -> Moment:
        """Return what the latest frame shows. Call it after every `push`, or never."""
        movement = self._movement()
        self._moved.append(movement is not None and bool(movement.moved))
        if movement is None:
            return Moment(present=False)

        # A jump, as after lost tracking, moves a body in only one of two lags.
        moving = self._moved[0] and self._moved[-1]
        walking = movement.travel * self.rate / self.lag > WALKING_SPEED
        return Moment(True, moving, walking)

    def recording(self, start: int, end: int) -> Any:
        """Return the frames from `start` up to `end`, as the preprocessor's `read` would."""
        raise NotImplementedError

    def window(self, frame: int) -> tuple[Tensor, np.ndarray]:
        """Return a detector's clip (1, time, n, 3) of a frame, and whether anyone is there (1,)."""
        raise NotImplementedError

    def live_window(self) -> "LiveWindow | None":
        """Return a window that follows the latest frames, if the modality's clips are windows."""
        return None

    def _kept(self, numbers: ArrayLike) -> list[Any]:
        """Return the cleaned frames of these numbers, or the nearest that are still kept."""
        return [self.frames[index] for index in self._indices(numbers)]

    def _indices(self, numbers: ArrayLike) -> np.ndarray:
        """Return where in `frames` the frames of these numbers are, or the nearest to them."""
        oldest = self.length - len(self.frames)
        return (np.array(numbers) - oldest).clip(0, len(self.frames) - 1)

    def _clean(self, frame: Any) -> Any:
        """Return a raw frame in the form in which it is kept."""
        raise NotImplementedError

    def _movement(self) -> Movement | None:
        """Compare the latest frame with the one a lag before it. Return None if nobody is there."""
        raise NotImplementedError
