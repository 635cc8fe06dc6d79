"""The times of frames: reading them, putting them in order, and resampling to an even rate.

A recording's own *frames* come whenever its sensor gave them. A model works on *ticks*, which are
evenly spaced at its frame rate and begin with the first frame. Without times, ticks are frames.
"""

import math
import re
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from datamodules.errors import InputError
from datamodules.formats.source import MAX_LONG_FRAMES

DAY = 86_400
DOTNET_TICK = 1e-7  # the unit of a Kinect v2's clock
UNIT_WORDS = {
    r"n(s|secs?|anos?|anoseconds?)": 1e-9,
    r"[uµμ](s|secs?)|micro(s|secs?|seconds?)?": 1e-6,
    r"m(s|secs?|illis?|illisecs?|illiseconds?)": 1e-3,
    r"s|secs?|seconds?": 1.0,
    r"mins?|minutes?": 60.0,
}
MAX_USUAL_STEP = 3.5  # seconds from frame to frame. A greater step is taken to be in a finer unit
SPREADSHEET_DAYS = (36_000, 80_000)  # from 1998 to 2119
MAX_CAMERA_RATE = 300  # frames a second
MIN_STEP = 1e-4  # seconds from frame to frame
UNIX_SECONDS = (1e9, 4e9)  # from 2001 to 2096
TIME_OF_DAY = re.compile(
    r"(?<![\d:])(?:(\d+):)?(\d+):(\d\d?(?:[.,]\d+)?)(?::(\d{3}))?(?![\d:])\s*([ap]m)?", re.I
)
DATE_IN_NAME = re.compile(  # as in 2024-03-09_14-05-59.033 and 20240309T140559033
    r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d{0,9})(?!\d)"
)

ON_TICK = 0.1  # a frame that is so few ticks off one is taken to be on it, as times are rounded
MAX_BRIDGED_SECONDS = 1.0  # a longer time between two frames is a pause, in which nobody is there
REMEMBERED_TICKS = 2**16  # of a stream, whose memory must not grow
CHECKED_FRAMES = 3  # a stream whose first frames are all far apart has its times in another unit


def to_seconds(numbers: np.ndarray, name: str = "") -> np.ndarray | None:
    """Return the times (frames,) in seconds, or None if the `numbers` only count the frames.

    Args:
        numbers: Each frame's time in any order, or NaN where it is not known.
        name: What the file calls them. If it names no unit, that is the one of seconds,
            milliseconds, microseconds and nanoseconds which gives a camera's rate.

    Raises:
        InputError: The frames would be too close together for any sensor.
    """
    known = numbers[np.isfinite(numbers)]
    distinct = np.unique(known)
    if len(distinct) < 2:
        return None

    step = float(np.median(np.diff(distinct)))
    frames_per_value = len(known) / len(distinct)  # a coarse clock gives many frames one time
    unit = _unit_in(name) or _likely_unit(distinct, step, frames_per_value)
    if unit is None:
        return None
    if step * unit < MIN_STEP:
        raise InputError(
            f"by its times it has {1 / (step * unit):,.0f} frames a second. Give them in seconds, "
            "with no separator of thousands"
        )
    return numbers * unit


def _unit_in(name: str) -> float | None:
    """Return the seconds in the unit that a name such as time_ms gives, if it gives one."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    for pattern, unit in UNIT_WORDS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return unit
    return None


def _likely_unit(distinct: np.ndarray, step: float, frames_per_value: float) -> float | None:
    """Return the seconds in the unit of a clock's `distinct` readings, or None for a counter's.

    Args:
        step: The usual difference between two readings.
        frames_per_value: How many frames share a reading, on average.
    """
    is_unix_time = UNIX_SECONDS[0] < distinct[0] < UNIX_SECONDS[1]
    are_counted = (distinct % 1 == 0).all() and step < MAX_USUAL_STEP and frames_per_value < 3
    if are_counted and not is_unix_time:
        return None
    if step < MIN_STEP and SPREADSHEET_DAYS[0] < distinct[0] < SPREADSHEET_DAYS[1]:
        return DAY
    if math.isclose(step * DOTNET_TICK, 1 / 30, rel_tol=0.02):
        return DOTNET_TICK

    unit = 1.0
    while step / frames_per_value * unit > MAX_USUAL_STEP:
        unit /= 1000
    return unit


def parse_date(text: str) -> float | None:
    """Return the seconds of a date with a time of day, of a time of day, or None for other text.

    Only ISO 8601 leaves no doubt about day and month. Of any other date the time of day is read.
    """
    try:
        return _seconds_of(datetime.fromisoformat(text))
    except ValueError:
        pass

    if match := TIME_OF_DAY.search(text):
        hours, minutes, seconds, milliseconds, half = match.groups()
        hour = int(hours or 0)
        if half:
            hour = hour % 12 + (12 if half.lower() == "pm" else 0)
        second = float(seconds.replace(",", ".")) + int(milliseconds or 0) / 1000
        return 3600 * hour + 60 * int(minutes) + second
    return _date_in_name(text)


def times_in_names(stems: Sequence[str]) -> np.ndarray | None:
    """Return the seconds (frames,) in the names of frames, or None if the names only count them.

    A name holds a time if it has a date, a number with decimals, or a whole number that rises in
    steps such as milliseconds give. Smaller even steps are those of a counter that was thinned.
    """
    dates = [_date_in_name(stem) for stem in stems]
    if None not in dates:
        return to_seconds(np.array(dates), "seconds")

    numbers = [re.findall(r"\d+(?:\.\d+)?", stem) for stem in stems]
    if len({len(found) for found in numbers}) != 1:
        return None
    for column in np.array(numbers, float).T:
        steps = np.diff(np.sort(column))
        if not len(steps) or not steps.all():
            continue
        step = np.median(steps)
        are_uneven = np.gcd.reduce(steps.astype(int)) < step
        if (column % 1).any():
            is_time = step > 1 / MAX_CAMERA_RATE
        else:
            is_time = step >= 33 or (step > 15 and (are_uneven or column[0] > UNIX_SECONDS[0]))
        if is_time:
            return to_seconds(column)
    return None


def evenly_between(times: np.ndarray) -> np.ndarray:
    """Return rising times (frames,), given sorted ones of which some are NaN or repeat.

    Such frames are spread evenly between the frames whose times are known. Two must be.
    """
    known = np.flatnonzero(np.isfinite(times))
    knots = known[np.r_[True, np.diff(times[known]) > 0]]
    if len(knots) == len(times):
        return times
    if len(knots) > 2 and knots[1] - knots[0] > 1 and times[knots[0] + 1] == times[knots[0]]:
        knots = knots[1:]  # a recording begins anywhere within a step of a coarse clock

    step = np.median(np.diff(times[knots]) / np.diff(knots))
    frames = np.arange(len(times))
    beyond = frames - frames.clip(knots[0], knots[-1])
    return np.interp(frames, knots, times[knots]) + beyond * step


class Clock(NamedTuple):
    """When the frames of a recording were taken.

    Attributes:
        times: The rising seconds (frames,) of the frames, or None if they come at the `rate`.
        frames: The number of frames.
        rate: Ticks a second.
    """

    times: np.ndarray | None
    frames: int
    rate: float

    def seconds_at(self, frame: int) -> float:
        """Return the seconds from the first frame to a `frame`, which may be one past the last."""
        if self.times is None:
            return frame / self.rate
        if frame < self.frames:
            return float(self.times[frame] - self.times[0])
        return float(self.times[-1] - self.times[0] + self._last_step())

    def frame_at(self, seconds: float) -> int:
        """Return the frame that is nearest to a time. Beyond the end, the count goes on."""
        if self.times is None:
            return round(seconds * self.rate)
        times, time = self.times, self.times[0] + seconds
        if time >= times[-1]:
            return self.frames - 1 + round(float(time - times[-1]) / self._last_step())
        later = max(int(np.searchsorted(times, time)), 1)
        return later if times[later] - time <= time - times[later - 1] else later - 1

    def tick_at(self, frame: int) -> int:
        """Return the first tick that is not before a `frame`, which may be one past the last."""
        if self.times is None:
            return frame
        ticks = math.floor(_in_ticks(self.times[-1] - self.times[0], self.rate)) + 1
        if frame >= self.frames:
            return ticks + frame - self.frames
        return min(math.ceil(_in_ticks(self.seconds_at(frame), self.rate)), ticks - 1)

    def frame_of_tick(self, tick: int) -> int:
        """Return the first frame that is not before a `tick`."""
        if self.times is None:
            return tick
        if tick >= self.tick_at(self.frames):
            return self.frames
        return int(np.searchsorted(self.times, self.times[0] + (tick - ON_TICK) / self.rate))

    def ticks(self) -> "Ticks":
        """Return where each tick lies among the frames.

        Raises:
            InputError: The times span more ticks than a recording may have.
        """
        assert self.times is not None
        positions = _in_ticks(self.times - self.times[0], self.rate)
        _require_tick_count(positions[-1], self.rate)

        ticks = np.arange(math.floor(positions[-1]) + 1)
        later = np.searchsorted(positions, ticks)
        earlier = (later - 1).clip(0)
        gaps = positions[later] - positions[earlier]
        shares = 1 - (positions[later] - ticks) / np.where(gaps > 0, gaps, 1)
        in_pause = (gaps > MAX_BRIDGED_SECONDS * self.rate + 1) & (shares < 1)
        return Ticks(earlier, later, shares, in_pause)

    def _last_step(self) -> float:
        """Return the seconds that the last frame is taken to last: as those before it did."""
        assert self.times is not None
        steps = np.diff(self.times[-10:])
        return float(np.median(steps)) if len(steps) else 1 / self.rate


class Ticks(NamedTuple):
    """Where the ticks of a recording lie among its frames. Each attribute is (ticks,).

    Attributes:
        earlier, later: The frames between which a tick lies.
        shares: How far it is from the earlier frame to the later, above 0 and up to 1.
        in_pause: Whether those frames are so far apart that nothing is known between them.
    """

    earlier: np.ndarray
    later: np.ndarray
    shares: np.ndarray
    in_pause: np.ndarray

    @property
    def nearest(self) -> np.ndarray:
        """The frame that is nearest to each tick, or that comes before its pause."""
        return np.where(self.in_pause | (self.shares < 0.5), self.earlier, self.later)


def nearest(earlier: Any, later: Any, share: float | None) -> Any:
    """Return the frame that is nearer to a tick. Through a pause the earlier one is held."""
    return earlier if share is None or share < 0.5 else later


class Resampler:
    """Turns a stream's frames into the same ticks as `Clock.ticks` gives for a whole recording.

    Args:
        rate: Ticks a second.
        between: Given two frames and the share of the way from the first to the second, returns
            the frame there. In a pause the share is None.
    """

    def __init__(
        self, rate: float, between: Callable[[Any, Any, float | None], Any] = nearest
    ) -> None:
        self._rate = rate
        self._between = between
        self._frames = 0
        self._ticks = 0
        self._first_time: float | None = None
        self._latest_frame: Any = None
        self._latest_time = 0.0  # in seconds from the first frame
        self._is_unit_doubtful = True
        self._frames_of_ticks = deque[int](maxlen=REMEMBERED_TICKS)

    def push(self, frame: Any, time: float | datetime | None = None) -> list[Any]:
        """Take a frame and its time in seconds, and return the frames of the ticks up to it.

        Raises:
            InputError: The time is refused. The resampler is then as it was before.
        """
        if self._frames and (time is None) != (self._first_time is None):
            raise InputError("give a time with every frame of a stream, or with none")
        if time is None:
            self._frames += 1
            return [frame]

        elapsed = self._accept(time)
        start, end = _in_ticks(np.array([self._latest_time, elapsed]), self._rate).tolist()
        is_pause = end - start > MAX_BRIDGED_SECONDS * self._rate + 1
        frames = []
        for tick in range(self._ticks, math.floor(end) + 1):
            if tick == end:
                frames.append(frame)
            else:
                share = None if is_pause else (tick - start) / (end - start)
                frames.append(self._between(self._latest_frame, frame, share))
            self._frames_of_ticks.append(self._frames)

        self._ticks += len(frames)
        self._frames += 1
        self._latest_frame, self._latest_time = frame, elapsed
        return frames

    def frame_of_tick(self, tick: int) -> int:
        """Return the first of the pushed frames that is not before a `tick`, counted from 0."""
        if self._first_time is None:
            return tick
        if tick >= self._ticks:
            return self._frames
        return self._frames_of_ticks[max(tick - self._ticks, -len(self._frames_of_ticks))]

    def seconds_of_tick(self, tick: int) -> float:
        """Return the seconds from the first frame to a `tick`."""
        return tick / self._rate

    def _accept(self, time: float | datetime) -> float:
        """Return the seconds from the first frame to the next one's `time`, or refuse that time."""
        seconds = _seconds_of(time) if isinstance(time, datetime) else time
        if not isinstance(seconds, Real) or not math.isfinite(seconds):
            raise InputError(f"a frame's time is a number of seconds or a datetime, not {time!r}")
        if self._first_time is None:
            self._first_time = float(seconds)

        elapsed = float(seconds) - self._first_time
        step = elapsed - self._latest_time
        if step < 0:
            raise InputError(f"the frame's time is {-step:.3g} s before that of the last frame")
        _require_tick_count(step * self._rate, self._rate)

        if 0 < step <= MAX_USUAL_STEP:
            self._is_unit_doubtful = False
        if self._is_unit_doubtful and step > 0 and self._frames >= CHECKED_FRAMES - 1:
            raise InputError(f"its frames are {step:.3g} s apart. Give their times in seconds")
        return elapsed


def _in_ticks(seconds: Any, rate: float) -> np.ndarray:
    """Return seconds as ticks, with fractions. Those that are nearly whole become whole."""
    ticks = np.asarray(seconds) * rate
    return np.where(abs(ticks - ticks.round()) <= ON_TICK, ticks.round(), ticks)


def _require_tick_count(ticks: float, rate: float) -> None:
    if ticks >= MAX_LONG_FRAMES:
        raise InputError(
            f"its times span {ticks / rate:,.0f} s, and the limit is {MAX_LONG_FRAMES:,} frames "
            f"at {rate:g} a second. Is one of them wrong?"
        )


def _seconds_of(date: datetime) -> float:
    """Return a date's Unix time. With no zone it is read alike on every machine."""
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _date_in_name(name: str) -> float | None:
    """Return the Unix time of a date in a file's name, or None if it has none."""
    match = DATE_IN_NAME.search(name)
    if not match:
        return None
    year, month, day, hour, minute, second = map(int, match.groups()[:6])
    try:
        date = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    return date.timestamp() + float(f"0.{match[7]}0")
