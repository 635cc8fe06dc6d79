"""Watching a recording as it is made: who is there, and do they move?"""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from datamodules.description import Description
from datamodules.formats.times import nearest

if TYPE_CHECKING:
    from datamodules.points.live import LiveWindow

LAG = 0.13  # seconds over which a movement is measured
MAX_SLOWDOWN = 4  # an action may be so many times slower than usual
MIN_MOVEMENT_SECONDS = 0.25
WALKING_SPEED = 0.45  # body radii a second, by which the whole body moves sideways or away


class Moment(NamedTuple):
    """What a watcher sees in a frame.

    Attributes:
        present: Whether anyone is there.
        moving: Whether they were moving at a usual pace a lag ago.
        walking: Whether they are walking now.
        advancing: Whether they had got visibly further a lag ago, at any pace. In a slow movement,
            that is so only every few frames.
    """

    present: bool
    moving: bool = False
    walking: bool = False
    advancing: bool = False


class Movement(NamedTuple):
    """The change within one lag: whether a part has `moved`, and the whole's `travel` in radii."""

    moved: bool
    travel: float


class Person(NamedTuple):
    """One person of a recording, or everyone in it.

    Attributes:
        content: What the preprocessor's `read` would give if nobody else were there.
        fault: Why there is no `content`, if there is none.
    """

    content: Any
    fault: str = ""


class Observer:
    """Cleans a stream's raw frames one by one, and tells the people in them apart."""

    def clean(self, frame: Any) -> Any:
        """Return the next raw frame, cleaned. A frame that is refused changes nothing."""
        raise NotImplementedError

    def clean_all(self, frames: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        """Yield each raw frame of a stored recording with its cleaned one. It may look ahead."""
        for frame in frames:
            yield frame, self.clean(frame)

    def people_in(self, cleaned: Any) -> dict[int, Any]:
        """Return each person's part of the next cleaned frame, by a number that stays theirs."""
        raise NotImplementedError

    def nobody(self) -> Any:
        """Return a cleaned frame with nobody in it."""
        raise NotImplementedError

    def between(self, earlier: Any, later: Any, share: float | None) -> Any:
        """Return the cleaned frame at a `share` of the way between two, as a `Resampler` asks."""
        return nearest(earlier, later, share)

    def watcher(self, memory: int, start: int = 0) -> "Watcher":
        """Return a new watcher of such frames, or of one person's parts. See `Watcher`."""
        raise NotImplementedError


class Watcher:
    """Keeps the latest cleaned frames of one person or of everyone, and judges their movement.

    Args:
        dataset: The description of the stream's sensor.
        memory: How many frames to keep.
        start: The number of the first frame that it will take.

    Attributes:
        length: The number of frames so far. Frames are numbered from 0.
        lag: The number of frames over which a movement is measured.
        rate: Frames a second.
    """

    def __init__(self, dataset: Description, memory: int, start: int = 0) -> None:
        self.lag = dataset.frames_in(LAG)
        self.rate = dataset.frame_rate
        self.length = start
        self.frames = deque[Any](maxlen=memory)
        self._moved = deque[bool](maxlen=self.lag + 1)
        self._last_advance = start  # the frame from which a slow movement is measured

    def push(self, cleaned: Any) -> None:
        """Take the next frame, which an `Observer` has cleaned."""
        self.frames.append(cleaned)
        self.length += 1

    def judge(self) -> Moment:
        """Return what the latest frame shows. Call it after every `push`, or never."""
        movement = self._movement()
        self._moved.append(movement is not None and bool(movement.moved))
        if movement is None:
            self._last_advance = self.length
            return Moment(present=False)

        # A jump, as after lost tracking, moves a body in only one of two lags.
        moving = self._moved[0] and self._moved[-1]
        walking = movement.travel * self.rate / self.lag > WALKING_SPEED

        now, judged = self.length - 1, self.length - 1 - self.lag
        since = max(self._last_advance, judged - MAX_SLOWDOWN * self.lag)
        # A flicker is gone again after a lag.
        advancing = moving or (
            since < judged and self.change(since, judged) > 1 and self.change(since, now) > 1
        )
        if advancing:
            self._last_advance = judged
        return Moment(True, moving, walking, advancing)

    def change(self, earlier: int, later: int) -> float:
        """Return how much two judged frames differ, in units of the least that is a movement."""
        raise NotImplementedError

    def recording(self, numbers: ArrayLike) -> Any:
        """Return the frames of these numbers, as the preprocessor's `read` would."""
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

    def _movement(self) -> Movement | None:
        """Compare the latest frame with the one a lag before it. Return None if nobody is there."""
        raise NotImplementedError
