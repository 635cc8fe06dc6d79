"""The stream of a model that was trained for detection."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from datamodules.outline import Profile
from datamodules.preprocessor import Preprocessor
from lightning_app.detection import TrackedAction, Tracker, labelled_span
from lightning_app.networks.network import Network
from lightning_app.prediction import Event, Prediction, require_finite
from lightning_app.streams.stream import Stream


class DetectorStream(Stream):
    """Labels a frame once the rest of its window has come, just as `motion-pde test` does."""

    def __init__(self, network: Network, preprocessor: Preprocessor, profile: Profile) -> None:
        assert preprocessor.durations
        offsets, rate = preprocessor.offsets, preprocessor.dataset.frame_rate
        self._hop, self._next, self._is_anyone_there = preprocessor.hop, 0, False
        self._ahead = max(int(offsets[-1]), self._hop)
        super().__init__(network, preprocessor, profile, self._ahead - int(offsets[0]) + 1)
        self._tracker = Tracker.for_durations(preprocessor.durations, rate)
        self.delay = (self._ahead + self._tracker.gap + self._hop) / rate

    def _advance(self, frame: Any) -> tuple[Prediction, Sequence[Event]]:
        events = self._label_next() if self._next + self._ahead < self._watcher.length else []
        if current := self._tracker.current:
            return Prediction.from_probabilities(self._classes, current.probabilities), events
        return self._no_label("no action" if self._is_anyone_there else "nobody"), events

    def _finish(self) -> Sequence[Event]:
        events = []
        while self._next < self._watcher.length:
            events += self._label_next()
        return [*events, *map(self._event, self._tracker.finish())]

    def _label_next(self) -> list[Event]:
        clip, [self._is_anyone_there] = self._watcher.window(self._next)
        probabilities = np.eye(1, len(self._classes) + 1, len(self._classes))[0]
        if self._is_anyone_there:
            probabilities = self._network(clip)[0].softmax(0).numpy()
            require_finite(probabilities)
        frames = labelled_span(self._next, self._hop, self._watcher.length)
        self._next += self._hop
        return [*map(self._event, self._tracker.push(*frames, probabilities))]

    def _event(self, found: TrackedAction) -> Event:
        action = Prediction.from_probabilities(self._classes, found.probabilities).as_action(
            found.start, found.end
        )
        return Event("end" if found.has_ended else "start", action)
