"""Finding the actions of one person, or of one group, in cleaned frames that come one by one.

A detector labels the window around each frame. A classifier was trained on cut clips and has never
seen anyone idle, so its follower takes an action to be a movement between two pauses.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from datamodules.errors import InputError
from datamodules.listing.rows import NO_ACTION, folded
from datamodules.live import MIN_MOVEMENT_SECONDS, Moment, Observer, Watcher
from datamodules.points.live import LiveWindow
from datamodules.preprocessor import Preprocessor
from datamodules.shapes import Profile
from lightning_app.detection import TrackedAction, Tracker, labelled_span
from lightning_app.network.classifier import Network
from lightning_app.network.encoders import mirrored_clouds
from lightning_app.prediction import NOBODY, Action, Event, Prediction, require_finite
from motion_pde.encoder import MotionPointNet
from motion_pde.sliding import SlidingEncoder

# How a classifier's follower cuts actions out of a recording.
MIN_PAUSE_SECONDS = 0.55
MARGIN_SECONDS = 0.25  # an action begins this long before its movement, and ends this long after
REFRESH_SECONDS = 0.15  # between two previews that classify the whole action so far
MAX_LENGTH_RATIO = 1.5  # a movement is cut at so many times the longest training recording

# To a tracker, movement is a single class beside no action.
MOVING = np.array([1.0, 0.0])
STILL = np.array([0.0, 1.0])


class Follower(ABC):
    """Tells what one person or one group does. A `Stream` has one for each.

    Attributes:
        delay: The seconds from an action's end to its event.
        refusals: Why movements got no label, if there is no `cancel` event to tell of them.
    """

    def __init__(self, watcher: Watcher, classes: list[str], delay: float) -> None:
        self._watcher = watcher
        self._classes = classes
        self.delay = delay
        self.refusals: list[str] = []

    def push(self, cleaned: Any) -> tuple[Prediction, list[Event]]:
        """Take a cleaned frame. Return what is happening now, and what has started or ended."""
        self._watcher.push(cleaned)
        return self._advance()

    @abstractmethod
    def _advance(self) -> tuple[Prediction, list[Event]]:
        """Return the prediction and the events for the frame that the watcher has just taken."""

    @abstractmethod
    def finish(self) -> list[Event]:
        """Return the events of the recording's last frames."""

    def _without_label(self, is_anyone_there: bool, reason: str = "") -> Prediction:
        """Return the prediction for a frame that shows no action."""
        if is_anyone_there:
            return Prediction.without_label(self._classes, "no action", reason or "no action")
        return Prediction.without_label(self._classes, "nobody", reason or NOBODY)


class DetectorFollower(Follower):
    """Follows with a detector. It labels a frame once the rest of the frame's window has come.

    It finds the same actions as `motion-pde test` does in the whole recording.

    Args:
        start: The number of the first frame that it will take.
    """

    def __init__(
        self, network: Network, preprocessor: Preprocessor, observer: Observer, start: int
    ) -> None:
        offsets, frame_rate = preprocessor.offsets, preprocessor.dataset.frame_rate

        self._network = network
        self._tracker = Tracker.for_durations(preprocessor.durations, frame_rate)
        self._hop = preprocessor.hop
        self._lookahead = max(int(offsets[-1]), self._hop)
        skipped_windows = math.ceil(max(start - self._lookahead, 0) / self._hop)
        self._position = skipped_windows * self._hop  # the frame that the next window labels
        self._is_anyone_there = False

        memory = self._lookahead - int(offsets[0]) + 1
        delay = (self._lookahead + self._tracker.gap + self._hop) / frame_rate
        watcher = observer.watcher(memory, start)
        super().__init__(watcher, list(preprocessor.dataset.classes), delay)

    def _advance(self) -> tuple[Prediction, list[Event]]:
        events = []
        if self._position + self._lookahead < self._watcher.length:
            events = self._label_next_window()

        if current := self._tracker.current:
            return Prediction.from_probabilities(self._classes, current.probabilities), events
        return self._without_label(self._is_anyone_there), events

    def finish(self) -> list[Event]:
        events = []
        while self._position < self._watcher.length:
            events += self._label_next_window()
        return events + [self._event(action) for action in self._tracker.finish()]

    def _label_next_window(self) -> list[Event]:
        """Classify the next window, and return the events that follow from it."""
        clip, present = self._watcher.window(self._position)
        self._is_anyone_there = bool(present[0])
        if self._is_anyone_there:
            probabilities = self._network(clip)[0].softmax(0).numpy()
            require_finite(probabilities)
        else:
            probabilities = np.zeros(len(self._classes) + 1)
            probabilities[-1] = 1

        start, end = labelled_span(self._position, self._hop, self._watcher.length)
        self._position += self._hop
        return [self._event(action) for action in self._tracker.push(start, end, probabilities)]

    def _event(self, tracked: TrackedAction) -> Event:
        prediction = Prediction.from_probabilities(self._classes, tracked.probabilities)
        action = prediction.as_action(tracked.start, tracked.end)
        return Event("end" if tracked.has_ended else "start", action)


class WindowPreview:
    """Labels a movement that is under way by the latest window of depth maps or clouds.

    With Motion PointNet, a new frame costs only the window's last few slots.

    Attributes:
        sliding: What Motion PointNet remembers of earlier windows and, if the network looks at
            them, of their mirror images. It is empty if windows are encoded whole.
    """

    def __init__(self, network: Network, window: LiveWindow) -> None:
        self.network = network
        self.window = window
        self.sliding: list[SlidingEncoder] = []
        if isinstance(network.encoder, MotionPointNet) and window.shares_frames:
            images = 1 if network.keeps_side is None else 2
            self.sliding = [SlidingEncoder(network.encoder) for _ in range(images)]

    def update(self) -> str:
        """Take the frame that the watcher has just judged. Return why it gets no label, or ""."""
        fault = self.window.update()
        for sliding in self.sliding:
            sliding.forget(self.window.stale_before)
        return fault

    def probabilities(self, start: int) -> np.ndarray:
        """Return the probabilities (classes,) of the latest window, whatever the action's start."""
        return self.network.logits("max", self._features(), {})[0].softmax(0).numpy()

    def _features(self) -> Tensor:
        """Return what `Network.encode` gives for the latest window."""
        frames, clouds = self.window.window(), self.window.clouds
        if not self.sliding:
            return self.network.encode({"clips": clouds(frames)[None]})

        features = self.sliding[0].encode(frames, clouds)
        if self.network.keeps_side is None:
            return features
        mirrored = self.sliding[1].encode(frames, lambda new: mirrored_clouds(clouds(new)))
        return self.network.likelier_image(features, mirrored)


class ActionPreview:
    """Labels a movement that is under way by all of it so far, a few times a second."""

    def __init__(self, network: Network, preprocessor: Preprocessor, watcher: Watcher) -> None:
        self.network = network
        self.preprocessor = preprocessor
        self.watcher = watcher
        self._latest = np.empty(0)
        self._refresh_at = 0  # the length of the stream at which `_latest` is out of date

    def update(self) -> str:
        """Return "": every frame that the watcher accepts can be labelled."""
        return ""

    def probabilities(self, start: int) -> np.ndarray:
        """Return the probabilities (classes,) of the action that began at the frame `start`."""
        now = self.watcher.length
        if now >= self._refresh_at:
            inputs = self.preprocessor.scoring_inputs(self.watcher.recording(start, now))
            self._latest = self.network.probabilities(inputs).numpy()
            self._refresh_at = now + self.preprocessor.frames_in(REFRESH_SECONDS)
        return self._latest


class ClassifierFollower(Follower):
    """Follows with a classifier. It cuts out each movement, and labels it as a whole recording.

    Args:
        start: The number of the first frame that it will take.
        profile: The range of shapes in the training data.
        classify: Returns the prediction for a recording that the preprocessor has read.
        ends_only: Give only `end` events, and spend no time on labelling an action under way.

    Attributes:
        preview: What labels an action that is under way, or None with `ends_only`.
    """

    def __init__(
        self,
        network: Network,
        preprocessor: Preprocessor,
        observer: Observer,
        start: int,
        profile: Profile,
        classify: Callable[[Any], Prediction],
        ends_only: bool = False,
    ) -> None:
        frames_in = preprocessor.frames_in
        longest = profile["frames"][-1] if "frames" in profile else frames_in(10)
        max_frames = max(round(MAX_LENGTH_RATIO * preprocessor.step * longest), frames_in(2))
        self._tracker = Tracker(
            frames_in(MIN_MOVEMENT_SECONDS), frames_in(MIN_PAUSE_SECONDS), max_frames=max_frames
        )
        self._margin = frames_in(MARGIN_SECONDS)
        self._classify = classify

        watcher = observer.watcher(max_frames + frames_in(4), start)
        delay = (self._tracker.gap + watcher.lag - self._margin) / watcher.rate
        super().__init__(watcher, list(preprocessor.dataset.classes), delay)

        self.preview = None if ends_only else _make_preview(network, preprocessor, watcher)
        self._announced: Action | None = None  # by the latest `start` event
        self._previous_end = 0  # of the latest action, which the next may not overlap

        self._is_anyone_there = False
        self._is_arriving = True  # whoever is in view has not stood still yet
        self._last_stood = 0  # the length of the stream when someone was last there, not walking

    def _advance(self) -> tuple[Prediction, list[Event]]:
        moment = self._watcher.judge()
        fault = self.preview.update() if self.preview else ""
        self._follow_presence(moment)

        is_acting = moment.moving and not self._is_arriving and not fault
        judged = max(self._watcher.length - 1 - self._watcher.lag, 0)
        events = self._events(
            self._tracker.push(judged, judged + 1, MOVING if is_acting else STILL)
        )

        movement = self._tracker.current
        if movement and self.preview and not fault:
            return self._label_so_far(movement), events
        return self._without_label(moment.present, fault), events

    def finish(self) -> list[Event]:
        return self._events(self._tracker.finish())

    def _follow_presence(self, moment: Moment) -> None:
        """Note when someone arrives and when they stand, as walking in or out is no action."""
        now = self._watcher.length
        self._is_anyone_there = moment.present
        if moment.present and not moment.walking:
            self._last_stood = now
            self._is_arriving = False
        elif not moment.present and now - self._last_stood > self._tracker.gap:
            self._is_arriving = True

    def _events(self, movements: list[TrackedAction]) -> list[Event]:
        """Return the events for the movements that have just started or ended."""
        events = []
        for movement in movements:
            if movement.has_ended:
                if action := self._label_whole(movement):
                    events.append(Event("end", action))
                elif self._announced:
                    events.append(Event("cancel", self._announced))
            elif self.preview:
                so_far = self._label_so_far(movement)
                self._announced = so_far.as_action(self._start_of(movement), self._watcher.length)
                events.append(Event("start", self._announced))
        return events

    def _start_of(self, movement: TrackedAction) -> int:
        """Return the first frame of the action to which a movement belongs."""
        return max(movement.start - self._margin, self._previous_end)

    def _label_so_far(self, movement: TrackedAction) -> Prediction:
        assert self.preview
        probabilities = self.preview.probabilities(self._start_of(movement))
        return Prediction.from_probabilities(self._classes, probabilities)

    def _label_whole(self, movement: TrackedAction) -> Action | None:
        """Return the action that a finished movement was, or None if it was no action."""
        end = movement.end
        if not self._is_anyone_there:  # walking out of the picture is no part of the action
            end = min(end, self._last_stood - self._watcher.lag)
        if end - movement.start < self._tracker.min_frames:
            return None

        start = self._start_of(movement)
        end = min(end + self._margin, self._watcher.length)
        self._previous_end = end
        try:
            action = self._classify(self._watcher.recording(start, end)).as_action(start, end)
        except InputError as error:
            if not self.preview:  # a live stream's memory must not grow
                self.refusals.append(f"frames {start} to {end}: {error}")
            return None

        # A classifier may have been given "no action" as one of its classes.
        return None if folded(action.label) == NO_ACTION else action


def _make_preview(
    network: Network, preprocessor: Preprocessor, watcher: Watcher
) -> WindowPreview | ActionPreview:
    """Return a preview by the latest window, or by the whole action if clips are not windows."""
    window = watcher.live_window()
    if window is None:
        return ActionPreview(network, preprocessor, watcher)
    return WindowPreview(network, window)
