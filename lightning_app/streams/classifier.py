"""The stream of a model that was trained on cut clips, and so knows nothing of doing nothing.

An action is taken to be a burst of movement between two pauses. The model says which it is.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from datamodules.errors import InputError
from datamodules.outline import Profile
from datamodules.points.watching import PointWatcher
from datamodules.preprocessor import Preprocessor
from datamodules.rows import NO_ACTION, folded
from lightning_app.detection import TrackedAction, Tracker
from lightning_app.networks.network import Network
from lightning_app.prediction import Action, Event, Prediction
from lightning_app.streams.latest import LatestWindow
from lightning_app.streams.stream import Stream

# In seconds:
LEAST, PAUSE = 0.25, 0.55  # the shortest movement that is an action, and pause that ends one
MARGIN = 0.25  # an action begins so long before its movement, and ends so long after
REFRESH = 0.15  # between two labels of a skeleton's action that is under way
LONGEST = 1.5  # times the longest training recording. A longer movement is cut there
MOVING, STILL = np.eye(2)


class ClassifierStream(Stream):
    """`label` gives the prediction for a cut recording. A `quiet` stream only gives end events."""

    def __init__(
        self,
        network: Network,
        preprocessor: Preprocessor,
        profile: Profile,
        label: Callable[[Any], Prediction],
        quiet: bool = False,
    ) -> None:
        frames_in, step = preprocessor.frames_in, getattr(preprocessor, "step", 1)
        longest = round(LONGEST * step * profile.get("frames", [frames_in(10)])[-1])
        self._tracker = Tracker(
            frames_in(LEAST), frames_in(PAUSE), max_frames=max(longest, frames_in(2))
        )
        self._margin, self._label, self._quiet = frames_in(MARGIN), label, quiet
        super().__init__(network, preprocessor, profile, self._tracker.max_frames + frames_in(4))
        self._latest = None
        if isinstance(self._watcher, PointWatcher) and not quiet:
            self._latest = LatestWindow(network, self._watcher, profile)
        self.delay = (self._tracker.gap + self._watcher.lag - self._margin) / self._watcher.rate
        self._is_arriving, self._is_there = True, False
        self._settled = self._ended = self._refreshed = 0  # frames, when each last happened
        self._so_far, self._begun = self._no_label("no action"), Action("", 0, 0, 0)
        self.refusals: list[str] = []  # why movements got no label, for a quiet stream

    def _advance(self, frame: Any) -> tuple[Prediction, Sequence[Event]]:
        moment, now = self._watcher.judge(), self._watcher.length
        fault = self._latest.push(frame) if self._latest else ""
        if moment.present and not moment.walking:
            self._settled, self._is_arriving = now, False
        elif now - self._settled > self._tracker.gap and not moment.present:
            self._is_arriving = True
        self._is_there, at = moment.present, max(now - 1 - self._watcher.lag, 0)
        is_acting = moment.moving and not self._is_arriving and not fault
        news = self._tracker.push(at, at + 1, MOVING if is_acting else STILL)
        events = [event for found in news for event in self._events(found)]
        if (current := self._tracker.current) and not (self._quiet or fault):
            return self._under_way(current), events
        return self._no_label("no action" if moment.present else "nobody", fault), events

    def _finish(self) -> Sequence[Event]:
        return [event for found in self._tracker.finish() for event in self._events(found)]

    def _under_way(self, found: TrackedAction) -> Prediction:
        now = self._watcher.length
        if self._latest:
            return Prediction.from_probabilities(self._classes, self._latest.probabilities())
        if now - self._refreshed >= self._preprocessor.frames_in(REFRESH):
            content = self._watcher.recording(max(found.start - self._margin, self._ended), now)
            votes = self._network.probabilities(self._preprocessor.scoring_inputs(content))
            self._so_far, self._refreshed = (
                Prediction.from_probabilities(self._classes, votes.numpy()),
                now,
            )
        return self._so_far

    def _events(self, found: TrackedAction) -> list[Event]:
        start, end = max(found.start - self._margin, self._ended), found.end
        if not found.has_ended:
            if self._quiet:
                return []
            self._refreshed = -(2**31)
            self._begun = self._under_way(found).as_action(start, self._watcher.length)
            return [Event("start", self._begun)]
        if not self._is_there:  # walking out of the picture is no part of it
            end = min(end, self._settled - self._watcher.lag)
        if end - found.start >= self._tracker.min_frames:
            self._ended = end = min(end + self._margin, self._watcher.length)
            try:
                prediction = self._label(self._watcher.recording(start, end))
                if folded(str(prediction.label)) != NO_ACTION:  # which it may have as a class
                    return [Event("end", prediction.as_action(start, end))]
            except InputError as error:
                if self._quiet:
                    self.refusals.append(f"frames {start} to {end}: {error}")
        return [] if self._quiet else [Event("cancel", self._begun)]
