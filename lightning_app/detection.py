"""From the class probabilities of frames to actions with a start and an end, and their scores.

Frames count from 0, and the end of a span is excluded.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

OVERLAPS = (10, 25, 50)  # at which F1 is given, in percent of intersection over union
NO_ACTION_THRESHOLD = 0.5  # the probability of no action from which frames count as idle


class Segment(NamedTuple):
    """An action of the class with the index `label`, in the frames from `start` to `end`."""

    label: int
    start: int
    end: int
    probability: float = 1.0

    def overlap(self, other: "Segment") -> float:
        """Return the intersection over union of two segments' frames."""
        shared = min(self.end, other.end) - max(self.start, other.start)
        spanned = max(self.end, other.end) - min(self.start, other.start)
        return max(shared, 0) / spanned


class TrackedAction(NamedTuple):
    """An action that a `Tracker` reports, once as it starts and once when it `has_ended`.

    Attributes:
        probabilities: The mean (classes,) over the action's frames so far.
    """

    start: int
    end: int
    probabilities: np.ndarray
    has_ended: bool


@dataclass
class _Span:
    """Frames that belong together, and the `total` (classes,) of their `steps`' probabilities."""

    start: int
    end: int
    total: np.ndarray
    steps: int = 1

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def label(self) -> int:
        return int(self.total.argmax())

    def extend(self, later: "_Span") -> None:
        self.end = later.end
        self.total = self.total + later.total
        self.steps += later.steps

    def as_action(self, has_ended: bool) -> TrackedAction:
        return TrackedAction(self.start, self.end, self.total / self.steps, has_ended)


class Tracker:
    """Follows the class probabilities of frames as they come, and reports when actions happen.

    Args:
        min_frames: An action starts once it has lasted this long.
        gap: An action ends after so many idle frames.
        takeover: An action also ends once another class has led for so many frames.
        max_frames: An action is cut at this length.
    """

    def __init__(
        self, min_frames: int, gap: int, takeover: float = math.inf, max_frames: float = math.inf
    ) -> None:
        self.min_frames = min_frames
        self.gap = gap
        self.takeover = takeover
        self.max_frames = max_frames

        self._action: _Span | None = None
        self._rival: _Span | None = None  # the latest frames, while another class leads in them
        self._has_started = False

    @classmethod
    def for_durations(cls, durations: Sequence[float], frame_rate: float) -> Self:
        """Return a detector's tracker, given the seconds of a short, a usual and a long action."""
        short = durations[0] * frame_rate
        usual = durations[1] * frame_rate
        min_frames = max(round(0.7 * short), 1)
        gap = max(round(0.3 * short), 1)
        return cls(min_frames, gap, takeover=max(min_frames, round(0.3 * usual)))

    @property
    def current(self) -> TrackedAction | None:
        """The action that has started and has not ended, if there is one."""
        if self._action and self._has_started:
            return self._action.as_action(has_ended=False)
        return None

    def push(self, start: int, end: int, probabilities: np.ndarray) -> list[TrackedAction]:
        """Take the next frames, and return the actions that have just started or ended.

        Args:
            start: The first of the frames.
            end: The frame after the last.
            probabilities: (classes + 1,), of which the last is that of no action.
        """
        if probabilities[-1] >= NO_ACTION_THRESHOLD:
            latest = self._rival or self._action
            if latest and end - latest.end >= self.gap:
                return self.finish()
            return []

        reports = self._add(_Span(start, end, probabilities[:-1].astype(float)))
        assert self._action

        if not self._has_started and self._action.length >= self.min_frames:
            self._has_started = True
            reports.append(self._action.as_action(has_ended=False))
        if self._action.length >= self.max_frames:
            reports += self.finish()
        return reports

    def finish(self) -> list[TrackedAction]:
        """End the current action and return it. Frames too few for an action are dropped."""
        self._absorb_rival()
        reports = []
        if self._action and self._has_started:
            reports.append(self._action.as_action(has_ended=True))

        self._action = None
        self._has_started = False
        return reports

    def _add(self, step: _Span) -> list[TrackedAction]:
        """Add frames to the action or to its rival. Return the action if the rival takes over."""
        if self._action is None:
            self._action = step
            return []

        if step.label == self._action.label or not self._has_started:
            self._absorb_rival()
            self._action.extend(step)
            return []

        if self._rival is None:
            self._rival = step
        else:
            self._rival.extend(step)
        if self._rival.length < self.takeover:
            return []

        ended = self._action.as_action(has_ended=True)
        self._action, self._rival = self._rival, None
        self._has_started = False
        return [ended]

    def _absorb_rival(self) -> None:
        """Count the rival's frames as the action's: the other class was only a flicker."""
        if self._action and self._rival:
            self._action.extend(self._rival)
        self._rival = None


def labelled_span(position: int, hop: int, frames: int) -> tuple[int, int]:
    """Return the start and the end of the frames that one window of a detector labels.

    Args:
        position: The frame around which the window is cut.
        hop: The frames from one window to the next.
        frames: The length of the recording, to whose end the last window reaches.
    """
    start = position - hop // 2
    end = frames if position + hop >= frames else start + hop
    return max(start, 0), end


def find_segments(
    positions: np.ndarray,
    probabilities: np.ndarray,
    *,
    frames: int,
    hop: int,
    durations: Sequence[float],
    frame_rate: float,
) -> list[Segment]:
    """Return the actions in a whole recording, from a detector's answer for each of its windows.

    Args:
        positions: The frame (windows,) around which each window is cut, in order.
        probabilities: (windows, classes + 1), of which the last is that of no action.
        frames: The length of the recording.
        hop: The frames from one window to the next.
        durations: The seconds of a short, a usual and a long action.
        frame_rate: The recording's frames a second.
    """
    tracker = Tracker.for_durations(durations, frame_rate)
    reports = []
    for position, row in zip(positions.tolist(), probabilities, strict=True):
        start, end = labelled_span(position, hop, frames)
        reports += tracker.push(start, end, row)
    reports += tracker.finish()

    return [
        Segment(int(mean.argmax()), start, end, float(mean.max()))
        for start, end, mean, has_ended in reports
        if has_ended
    ]


class _SegmentIndex:
    """Finds the segments around some frames by bisection. The segments may overlap each other."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = sorted(segments, key=lambda segment: segment.start)
        self._starts = [segment.start for segment in self._segments]
        self._latest_ends = list(accumulate((segment.end for segment in self._segments), max))

    def near(self, other: Segment) -> list[Segment]:
        """Return a short run of the segments, in order, that has all which overlap `other`."""
        first = bisect_right(self._latest_ends, other.start)
        return self._segments[first : bisect_left(self._starts, other.end)]


class Timeline(NamedTuple):
    """The `true` actions in a recording of so many `frames`, and the actions that were `found`."""

    path: str
    frames: int
    true: Sequence[Segment]
    found: Sequence[Segment]

    @property
    def correct_frames(self) -> int:
        """The number of frames that have their true label, with no action as a class."""
        return int((self._frame_labels(self.true) == self._frame_labels(self.found)).sum())

    def hits(self, min_overlap: float) -> list[bool]:
        """Return, for each found action, whether it matches a true action, by MS-TCN's rule.

        A found action takes the true action of its class that it overlaps best. If another has
        taken that one, it is a false alarm, whatever else it overlaps. The likeliest choose first,
        which changes the mean average precision but not the number of hits.
        """
        by_class = defaultdict(list)
        for segment in self.true:
            by_class[segment.label].append(segment)
        indexes = {label: _SegmentIndex(segments) for label, segments in by_class.items()}

        hits = [False] * len(self.found)
        taken = set()
        for index, found in sorted(enumerate(self.found), key=lambda pair: -pair[1].probability):
            candidates = indexes[found.label].near(found) if found.label in indexes else []
            best = max(candidates, key=found.overlap, default=None)
            if best and found.overlap(best) >= min_overlap and best not in taken:
                hits[index] = True
                taken.add(best)
        return hits

    def _frame_labels(self, segments: Sequence[Segment]) -> np.ndarray:
        """Return each frame's class (frames,), and -1 where there is no action."""
        labels = np.full(self.frames, -1)
        for segment in segments:
            labels[segment.start : segment.end] = segment.label
        return labels


def detection_scores(timelines: Sequence[Timeline], frame_rate: float) -> dict[str, Any]:
    """Return a detector's scores over some recordings, under their keys in `result.json`.

    `accuracy` is by frame, `map` is at 50% overlap, and a false alarm is a found action that
    matches nothing at 10%.
    """
    true = [segment for timeline in timelines for segment in timeline.true]
    found = [segment for timeline in timelines for segment in timeline.found]
    frames = sum(timeline.frames for timeline in timelines)
    correct = sum(timeline.correct_frames for timeline in timelines)
    hits = {
        overlap: [hit for timeline in timelines for hit in timeline.hits(overlap / 100)]
        for overlap in OVERLAPS
    }

    scores: dict[str, Any] = {
        "accuracy": correct / frames,
        "correct": correct,
        "recordings": len(timelines),
        "scored_frames": frames,
        "actions": len(true),
    }
    for overlap in OVERLAPS:
        scores[f"f1_{overlap}"] = 2 * sum(hits[overlap]) / max(len(true) + len(found), 1)
    scores["map"] = _mean_average_precision(true, found, hits[50])
    scores["false_alarms_per_minute"] = hits[10].count(False) * 60 * frame_rate / frames
    return scores


def _mean_average_precision(
    true: Sequence[Segment], found: Sequence[Segment], hits: Sequence[bool]
) -> float:
    """Return the mean, over the classes that occur, of the interpolated average precision."""
    if not true:
        return 0.0

    ranking = np.argsort([-segment.probability for segment in found], kind="stable")
    ranked_labels = np.array([segment.label for segment in found])[ranking]
    ranked_hits = np.array(hits, bool)[ranking]

    averages = []
    labels, counts = np.unique([segment.label for segment in true], return_counts=True)
    for label, count in zip(labels, counts, strict=True):
        class_hits = ranked_hits[ranked_labels == label]
        precision = class_hits.cumsum() / np.arange(1, len(class_hits) + 1)
        # Interpolation raises each precision to the best that is reached further down the ranking.
        interpolated = np.maximum.accumulate(precision[::-1])[::-1]
        averages.append(interpolated[class_hits].sum() / count)
    return float(np.mean(averages))
