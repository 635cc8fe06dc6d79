"""Placing the spans of a `labels.csv` on their recordings, and joining a file's rows for detection.

Which frames a span covers may depend on the file's own times. So such a file is a `LongFile`, whose
rows are only known while it is open. It is opened once, for all of them.

Frames are the file's own, in the order of time. A detector's actions are counted in ticks instead:
the frames after the file has been resampled to the data set's frame rate.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import groupby
from statistics import median
from typing import Any, NamedTuple

from datamodules.errors import InputError
from datamodules.formats.source import Source
from datamodules.formats.times import Clock
from datamodules.listing.rows import (
    NO_ACTION,
    WHOLE,
    ListedRow,
    Row,
    Span,
    WrittenSpan,
    folded,
    subject_key,
)
from datamodules.listing.span_columns import NAME_THE_UNIT

MAX_OVERRUN = 0.5  # seconds by which a span may end after its recording, as a video's often does
MAX_FRAMES_APART = 2  # between the frames of a span and its seconds, if a table gives both
# Two actions may share so many frames, or so many seconds if that is more.
MAX_SHARED_FRAMES, MAX_SHARED_SECONDS = 5, 0.2
MIN_USUAL_FRAMES = 6  # shorter actions suggest labels that count seconds
MIN_TELLING_SPANS = 4  # with fewer, it may be chance that all lie at the start of their files
SEE_FRAME_RATE = "See --data.dataset.frame_rate"


class LongFile(NamedTuple):
    """A source that has spans.

    Attributes:
        rows: The rows that get the fault if the source cannot be read.
        open: Opens the source, and gives its rows, placed and with their `opened` recording.
    """

    rows: Sequence[ListedRow]
    open: Callable[[], AbstractContextManager[Sequence[ListedRow]]]


class SpanPlacer:
    """Places the spans of one listing.

    Args:
        open_source: Opens a source as a raw recording.
        clock_of: Returns the clock of a raw recording.
        frame_rate: The data set's frames a second.
        untrimmed: Whether the rows of each file become one row, with all its actions.
    """

    def __init__(
        self,
        open_source: Callable[[Source], AbstractContextManager[Any]],
        clock_of: Callable[[Any], Clock],
        frame_rate: float,
        untrimmed: bool,
    ) -> None:
        self._open_source = open_source
        self._clock_of = clock_of
        self._frame_rate = frame_rate
        self._untrimmed = untrimmed
        self._any_class = ""
        # Each span that has been placed as frames for want of a unit, with its file's length.
        self._without_unit: list[_Unitless] = []

    def by_file(self, rows: Iterable[ListedRow]) -> Iterable[ListedRow | LongFile]:
        """Return the rows, with those of each source that has spans as one `LongFile`.

        Rows that are lazy stay so. They must run file by file.
        """
        if isinstance(rows, Iterator):
            return self._gathered(rows)

        if self._untrimmed:
            labels = (str(listed.row.label) for listed in rows if listed.row.label)
            self._any_class = next((label for label in labels if folded(label) != NO_ACTION), "")
            rows = sorted(rows, key=lambda listed: listed.row.path)
        return list(self._gathered(rows))

    def require_plausible_frames(self) -> None:
        """Refuse the spans that have been placed, if they name no unit and can hardly be frames."""
        spans = self._without_unit
        if not spans:
            return

        usual = median(span.end - span.start for span in spans)
        is_telling = usual < self._frame_rate or len(spans) >= MIN_TELLING_SPANS
        if usual < min(MIN_USUAL_FRAMES, self._frame_rate / 4):
            doubt = f"an action would last {usual:g} frames as a rule"
        elif is_telling and all(span.fits_as_seconds for span in spans):
            doubt = f"no action would come after frame {max(span.end for span in spans):,}"
        elif 2 * sum(span.start >= span.frames for span in spans) > len(spans):
            doubt = "most actions would start after the end of their recordings"
        else:
            return
        raise InputError(
            f"in labels.csv, a plain start and end count frames, not seconds, and so {doubt}. "
            f"{NAME_THE_UNIT}"
        )

    def _gathered(self, rows: Iterable[ListedRow]) -> Iterator[ListedRow | LongFile]:
        for _, group in groupby(rows, lambda listed: listed.row.path):
            of_file = list(group)
            if of_file[0].source and any(listed.span for listed in of_file):
                yield LongFile(self._as_cached(of_file), partial(self._open, of_file))
            else:
                yield from self._as_cached(of_file)

    @contextmanager
    def _open(self, rows: Sequence[ListedRow]) -> Iterator[list[ListedRow]]:
        assert rows[0].source is not None
        with self._open_source(rows[0].source) as recording:
            clock = self._clock_of(recording)
            spans = [listed.span for listed in rows if listed.span]
            file_time = _FileTime.of(clock, spans)
            self._without_unit += [
                _Unitless(*span.frames, clock.frames, file_time.duration)
                for span in spans
                if span.frames and span.may_be_seconds
            ]

            placed = [file_time.place(listed) for listed in rows]
            placed.sort(key=lambda listed: (listed.row.start or 0, listed.row.end or 0))
            yield [listed._replace(opened=recording) for listed in self._as_cached(placed, clock)]

    def _as_cached(self, rows: list[ListedRow], clock: Clock | None = None) -> list[ListedRow]:
        """Return one file's rows as they are or, for detection, as one row with its actions."""
        if not self._untrimmed:
            return rows

        file_rows = [listed.row for listed in rows]
        actions = _actions(file_rows)
        fault = next((listed.fault for listed in rows if listed.fault), None)
        fault = fault or _contradiction(file_rows)
        if clock:
            actions = [_in_ticks(action, clock) for action in actions]
        if file_rows[0].identity is None:  # a benchmark's published labels are taken as they are
            try:
                actions = _without_overlaps(actions, self._frame_rate)
            except InputError as error:
                fault = fault or error

        label: str | int = ""
        if actions:
            label = actions[0].label
        elif any(row.label for row in file_rows):
            label = (
                self._any_class
            )  # "no action" is all that is labelled. This marks it as labelled

        row = file_rows[0]._replace(label=label, start=None, end=None, actions=actions)
        return [ListedRow(row, rows[0].source, fault, part="untrimmed")]


class _Unitless(NamedTuple):
    """A span's two numbers, and the length of its recording in `frames` and in `seconds`."""

    start: int
    end: int
    frames: int
    seconds: float

    @property
    def fits_as_seconds(self) -> bool:
        """Whether it lies at the very start as frames, and within the recording as seconds."""
        return self.end <= min(self.frames / 4, 1.5 * self.seconds)  # the rate may be wrong too


class _FileTime(NamedTuple):
    """Turns the seconds of one file's spans into its frames.

    Attributes:
        duration: The file's length in seconds.
        origin: The time that the spans give its first frame.
    """

    clock: Clock
    duration: float
    origin: float

    @classmethod
    def of(cls, clock: Clock, spans: Sequence[WrittenSpan]) -> "_FileTime":
        """Count from the first frame, unless all the `spans` lie on the file's own clock."""
        duration = clock.seconds_at(clock.frames)
        first = 0.0 if clock.times is None else float(clock.times[0])
        times = [time - first for span in spans for time in span.seconds or ()]
        is_own_clock = all(-MAX_OVERRUN <= time <= duration + MAX_OVERRUN for time in times)
        return cls(clock, duration, first if is_own_clock else 0.0)

    def place(self, listed: ListedRow) -> ListedRow:
        """Return a row with the frames that its seconds cover, or with the fault that they have."""
        span = listed.span
        if not (span and span.seconds):
            return listed
        try:
            start, end = self._frames_of(span)
        except InputError as error:
            return listed._replace(fault=InputError(f"line {span.line} of labels.csv {error}"))
        return listed._replace(row=listed.row._replace(start=start, end=end))

    def _frames_of(self, span: WrittenSpan) -> tuple[int, int]:
        assert span.seconds is not None
        clock = self.clock
        start, end = (max(time - self.origin, 0) for time in span.seconds)
        has_times = clock.times is not None

        # Another rate is harmless until it moves the span.
        if span.rate and not has_times and abs(span.rate - clock.rate) * end > MAX_FRAMES_APART:
            raise InputError(
                f"gives {span.rate:g} frames a second, and the recording is read at "
                f"{clock.rate:g}. Pass --data.dataset.frame_rate {span.rate:g} or, if that is only "
                "a video's rate, remove the column"
            )
        if start >= self.duration or end > self.duration + MAX_OVERRUN:
            advice = NAME_THE_UNIT if has_times else f"{SEE_FRAME_RATE}. {NAME_THE_UNIT}"
            raise InputError(
                f"ends at {end:,.2f} s, and the recording at {self.duration:,.2f} s. {advice}"
            )

        first, after = clock.frame_at(start), min(clock.frame_at(end), clock.frames)
        if span.frames is None:
            if first >= after:
                raise InputError("covers no frame")
            return first, after

        if max(abs(span.frames[0] - first), abs(span.frames[1] - after)) > MAX_FRAMES_APART:
            raise InputError(
                f"gives the frames {span.frames[0]} to {span.frames[1]}, and its seconds are the "
                f"frames {first} to {after}. {SEE_FRAME_RATE}, or remove two of the columns"
            )
        return span.frames


# The actions of one file


def _actions(rows: Sequence[Row]) -> list[Span]:
    """Return the actions that the rows of one file label, in the order of their starts."""
    spans = [
        Span(row.label, row.start or 0, WHOLE if row.end is None else row.end)
        for row in rows
        if row.label and folded(str(row.label)) != NO_ACTION
    ]
    return sorted((span for span in spans if span.start < span.end), key=lambda span: span.start)


def _in_ticks(action: Span, clock: Clock) -> Span:
    """Return an action in ticks. One that ends after its recording still does, to be refused."""

    def tick_of(frame: int) -> int:
        beyond = max(frame - clock.frames, 0)
        return WHOLE if frame == WHOLE else clock.tick_at(frame - beyond) + beyond

    return Span(action.label, tick_of(action.start), tick_of(action.end))


def _contradiction(rows: Sequence[Row]) -> InputError | None:
    """Return why the rows of one file cannot be one recording, or None if they can."""
    labelled = [row for row in rows if row.label]
    if len({(subject_key(row.subject), row.split) for row in labelled}) > 1:
        return InputError("its rows name several subjects or splits")

    blank = [row for row in rows if row.end and not row.label]
    if labelled and blank:
        return InputError(f"its row from frame {blank[0].start} has no label")
    return None


def _without_overlaps(actions: Sequence[Span], frame_rate: float) -> list[Span]:
    """Return sorted actions, with the few frames that two neighbours share divided between them.

    Raises:
        InputError: Two actions share more, or more than half of the shorter one.
    """
    allowed = max(MAX_SHARED_FRAMES, MAX_SHARED_SECONDS * frame_rate)
    parted: list[Span] = []
    for action in actions:
        start = action.start
        if parted and parted[-1].end > start:
            earlier = parted[-1]
            shared = earlier.end - start
            shortest = min(earlier.end - earlier.start, action.end - start)
            if shared > min(allowed, shortest / 2):
                raise InputError(f"two of its actions overlap, at frame {start}. Mend their spans")
            start += shared // 2
            parted[-1] = earlier._replace(end=start)
        parted.append(action._replace(start=start))
    return parted
