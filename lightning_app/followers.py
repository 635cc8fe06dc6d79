"""Finding the actions of one person, or of one group, in cleaned frames that come one by one.

A detector labels the window around each frame. A classifier was trained on cut clips and has never
seen anyone idle, so its follower takes an action to be a movement between two pauses.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from datamodules.errors import InputError
from datamodules.listing.rows import NO_ACTION, folded
from datamodules.live import MAX_SLOWDOWN, MIN_MOVEMENT_SECONDS, Moment, Observer, Watcher
from datamodules.points.live import LiveWindow
from datamodules.preprocessor import Preprocessor
from datamodules.shapes import Profile
from lightning_app.detection import TrackedAction, Tracker, labelled_span
from lightning_app.network.calibration import Calibration
from lightning_app.network.classifier import Assessment, Network
from lightning_app.network.encoders import mirrored_clouds
from lightning_app.prediction import NOBODY, Action, Event, Prediction, require_finite
from motion_pde.encoder import MotionPointNet
from motion_pde.sliding import SlidingEncoder

# How a classifier's follower cuts actions out of a recording.
MIN_PAUSE_SECONDS = 0.55
MARGIN_SECONDS = 0.25  # an action begins this long before its movement, and ends this long after
REFRESH_SECONDS = 0.15  # between two previews that classify the whole action so far
MAX_LENGTH_RATIO = 1.5  # a part is cut at so many times the longest training recording
MIN_ADVANCES = 4  # of a slow movement. A tracker's glitch makes two
USUAL_ADVANCING_SHARE = 0.8  # of the frames of a movement at a usual pace, at least
MIN_HELD_CHANGE = 2  # from a movement's first pose to one that is held in its middle
SURE_PROBABILITY = 0.8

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
        refresh_frames: After so many frames, an assessment is out of date.
        sliding: What Motion PointNet remembers of earlier windows and, if the network looks at
            them, of their mirror images. It is empty if windows are encoded whole.
    """

    def __init__(self, network: Network, window: LiveWindow, refresh_frames: int = 1) -> None:
        self.network = network
        self.window = window
        self.refresh_frames = refresh_frames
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

    def assess(self, start: int) -> Assessment:
        """Return the assessment of the latest window, whatever the action's start."""
        return self.network.assess_encoded([(self._features(), {})])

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
        self.refresh_frames = preprocessor.frames_in(REFRESH_SECONDS)

    def update(self) -> str:
        """Return "": every frame that the watcher accepts can be labelled."""
        return ""

    def assess(self, start: int) -> Assessment:
        """Return the assessment of the action that began at the frame `start`."""
        so_far = self.watcher.recording(range(start, self.watcher.length))
        return self.network.assess(self.preprocessor.scoring_inputs(so_far))


class _Piece(NamedTuple):
    """Some `frames` of a stream, with the model's answer for them.

    Attributes:
        guess: The likeliest action, or None if the frames were not classified or show no action.
        reason: Why they get no label, or None if the guess is their label.
        probability: The label's, or else 0. It is not calibrated, which would bring most near 1.
        is_refused: Whether the `reason` is a fault of the input.
    """

    frames: range
    guess: Action | None = None
    reason: str | None = NO_ACTION
    probability: float = 0
    is_refused: bool = False

    @property
    def label(self) -> str | None:
        return self.guess.label if self.guess and not self.reason else None


@dataclass
class _Movement:
    """All that someone does from one pause to the next, at any pace.

    Attributes:
        advances: The frames in which they have got visibly further.
        parts: The frames of each stretch at a usual pace, which may be an action of its own.
        has_started: Whether it is long enough to be an action.
        held: Its label so far, while they hold a pose in the middle of it.
    """

    advances: list[int] = field(default_factory=list)
    parts: list[range] = field(default_factory=list)
    has_started: bool = False
    held: _Piece | None = None

    @property
    def frames(self) -> range:
        return range(self.advances[0], self.advances[-1] + 1)

    @property
    def is_slow(self) -> bool:
        """Whether too few of its frames show an advance for a usual pace."""
        return len(self.advances) < USUAL_ADVANCING_SHARE * len(self.frames)

    def support_for(self, pieces: Sequence[_Piece]) -> float:
        """Return the sum over the `advances` of the probability of the piece that holds each."""
        return sum(
            piece.probability * sum(frame in piece.frames for frame in self.advances)
            for piece in pieces
        )


class ClassifierFollower(Follower):
    """Follows with a classifier. It cuts out each movement, and labels it as a whole recording.

    A slow action looks much like several quick ones with short pauses. So a movement is labelled
    whole and in its parts, and is split only if the model is surer of the parts.

    Args:
        start: The number of the first frame that it will take.
        profile: The range of shapes in the training data.
        assess: Returns the assessment of a recording that the preprocessor has read, or refuses it.
        ends_only: Give no `start` events, and spend no time on labelling an action under way.

    Attributes:
        preview: What labels an action that is under way, or None with `ends_only`.
    """

    def __init__(
        self,
        network: Network,
        calibration: Calibration,
        preprocessor: Preprocessor,
        observer: Observer,
        start: int,
        profile: Profile,
        assess: Callable[[Any], Assessment],
        ends_only: bool = False,
    ) -> None:
        frames_in = preprocessor.frames_in
        longest = round(preprocessor.step * profile["frames"][1]) if profile else frames_in(10)
        max_part = max(round(MAX_LENGTH_RATIO * longest), frames_in(2))
        self._min_frames, self._pause = map(frames_in, (MIN_MOVEMENT_SECONDS, MIN_PAUSE_SECONDS))
        self._max_frames = max(round(MAX_SLOWDOWN * longest), max_part)
        self._margin = frames_in(MARGIN_SECONDS)
        self._part_tracker = Tracker(self._min_frames, self._pause, max_frames=max_part)
        self._movement = _Movement()
        self._assess, self._moves, self._calibration = assess, preprocessor.moves, calibration

        watcher = observer.watcher(self._max_frames + frames_in(4), start)
        delay = (self._pause + watcher.lag - self._margin) / watcher.rate
        super().__init__(watcher, list(preprocessor.dataset.classes), delay)

        self.preview = None if ends_only else _make_preview(network, preprocessor, watcher)
        self._previewed: Prediction | None = None
        self._refresh_at = 0  # the length of the stream at which `_previewed` is out of date
        self._announced: Action | None = None  # by a `start` event that still awaits its end
        self._previous_end = 0  # of the latest action, which the next may not overlap

        self._is_anyone_there = False
        self._is_arriving = True  # whoever is in view has not stood still yet
        self._last_stood = 0  # the length of the stream when someone was last there, not walking

    def _advance(self) -> tuple[Prediction, list[Event]]:
        moment = self._watcher.judge()
        fault = self.preview.update() if self.preview else ""
        self._follow_presence(moment)

        judged = max(self._watcher.length - 1 - self._watcher.lag, 0)
        self._extend(judged, Moment(present=False) if self._is_arriving or fault else moment)
        events = self._start_if_due()
        if self._movement.advances and self._is_over(judged):
            events += self.finish()

        if self._movement.has_started and self.preview and not fault:
            return self._label_so_far(), events
        return self._without_label(moment.present, fault), events

    def finish(self) -> list[Event]:
        self._keep_parts(self._part_tracker.finish())
        pieces = self._best_pieces() if self._movement.has_started else []
        self._movement = _Movement()

        events = []
        for piece in pieces:
            self._previous_end = max(self._previous_end, piece.frames.stop)
            if piece.guess:
                if self.preview and not self._announced:
                    events.append(Event("start", piece.guess))
                events.append(Event("cancel" if piece.reason else "end", piece.guess, piece.reason))
                self._announced = None
            elif piece.is_refused and not self.preview:  # a live stream's memory must not grow
                frames = piece.frames
                self.refusals.append(f"frames {frames.start} to {frames.stop}: {piece.reason}")

        if self._announced:
            events.append(Event("cancel", self._announced, pieces[-1].reason))
            self._announced = None
        return events

    def _follow_presence(self, moment: Moment) -> None:
        """Note when someone arrives and when they stand, as walking in or out is no action."""
        now = self._watcher.length
        self._is_anyone_there = moment.present
        if moment.present and not moment.walking:
            self._last_stood = now
            self._is_arriving = False
        elif not moment.present and now - self._last_stood > self._pause:
            self._is_arriving = True

    def _extend(self, frame: int, moment: Moment) -> None:
        """Add to the movement what the watcher has seen in a `frame`."""
        pace = MOVING if moment.moving else STILL
        self._keep_parts(self._part_tracker.push(frame, frame + 1, pace))
        if moment.advancing:
            self._movement.advances.append(frame)
            self._movement.held = None

    def _keep_parts(self, tracked: list[TrackedAction]) -> None:
        self._movement.parts += [range(each.start, each.end) for each in tracked if each.has_ended]

    def _start_if_due(self) -> list[Event]:
        """Start the movement once it is long enough, and return any event that tells of it."""
        movement = self._movement
        is_long = (
            len(movement.advances) >= MIN_ADVANCES and len(movement.frames) >= self._min_frames
        )
        if movement.has_started or not (is_long or self._part_tracker.current):
            return []

        movement.has_started = True
        if not self.preview:
            return []
        start = self._start_of(movement.frames, self._previous_end)
        self._announced = self._label_so_far().as_action(start, self._watcher.length)
        return [Event("start", self._announced)]

    def _is_over(self, frame: int) -> bool:
        """Return whether the movement has ended by a `frame`.

        A slow action has slow pauses. So it may go on from a pose that is held far from its first,
        unless it has had a usual pace and the model is already sure of it.
        """
        movement = self._movement
        idle = frame + 1 - movement.frames.stop
        if idle < self._pause:
            return len(movement.frames) >= self._max_frames
        if idle == self._pause and movement.has_started and self._is_far_from_start(frame):
            movement.held = self._label(movement.frames, self._previous_end)
        if movement.held and (movement.is_slow or movement.held.probability < SURE_PROBABILITY):
            return idle >= MAX_SLOWDOWN * self._pause
        return True

    def _is_far_from_start(self, frame: int) -> bool:
        """Return whether a `frame`'s pose is less than halfway back to the movement's first."""
        first, *later = self._movement.advances
        farthest = max(self._watcher.change(first, each) for each in later[:: len(later) // 16 + 1])
        return self._watcher.change(first, frame) > max(farthest / 2, MIN_HELD_CHANGE)

    def _best_pieces(self) -> list[_Piece]:
        """Return the finished movement labelled whole, or in its parts if those are surer."""
        movement = self._movement
        whole = [movement.held or self._label(movement.frames, self._previous_end)]
        if all(len(movement.frames) - len(part) <= 2 * self._margin for part in movement.parts):
            return whole

        parts: list[_Piece] = []
        for part in movement.parts:
            parts.append(self._label(part, parts[-1].frames.stop if parts else self._previous_end))
        if all(part.label == whole[0].label for part in parts):
            return whole

        # One part that is merely the least unsure is rather the clearest stretch of a slow action.
        surer = [part.probability for part in parts if part.probability > whole[0].probability]
        if len(surer) < min(2, len(parts)) and max(surer, default=0) < SURE_PROBABILITY:
            return whole
        return max(whole, parts, key=movement.support_for)

    def _start_of(self, moving: range, earliest: int) -> int:
        """Return the first frame of the action to which some `moving` frames belong."""
        return max(moving.start - self._margin, earliest)

    def _label_so_far(self) -> Prediction:
        assert self.preview
        if self._previewed is None or self._watcher.length >= self._refresh_at:
            start = self._start_of(self._movement.frames, self._previous_end)
            assessment = self.preview.assess(start)
            self._previewed = self._calibration.answer(self._classes, assessment, moves=True)
            self._refresh_at = self._watcher.length + self.preview.refresh_frames
        return self._previewed

    def _label(self, moving: range, earliest: int) -> _Piece:
        """Return some `moving` frames with their margins, but none before `earliest`, labelled."""
        end = moving.stop
        if not self._is_anyone_there:  # walking out of the picture is no part of the action
            end = min(end, self._last_stood - self._watcher.lag)
        if end - moving.start < self._min_frames:
            return _Piece(range(earliest, earliest))

        start = self._start_of(moving, earliest)
        end = min(end + self._margin, self._watcher.length)
        try:
            content = self._watcher.recording(range(start, end))
            assessment = self._assess(content)
            answer = self._calibration.answer(self._classes, assessment, self._moves(content))
        except InputError as error:
            return _Piece(range(start, end), reason=str(error), is_refused=True)

        guess = answer.as_action(start, end)
        if folded(guess.label) == NO_ACTION:  # which may be one of a classifier's classes
            return _Piece(range(start, end))
        probability = 0 if answer.reason else float(assessment.probabilities.max())
        return _Piece(range(start, end), guess, answer.reason, probability)


def _make_preview(
    network: Network, preprocessor: Preprocessor, watcher: Watcher
) -> WindowPreview | ActionPreview:
    """Return a preview by the latest window, or by the whole action if clips are not windows."""
    window = watcher.live_window()
    if window is None:
        return ActionPreview(network, preprocessor, watcher)
    return WindowPreview(network, window, round(preprocessor.step))  # at the model's own rate
