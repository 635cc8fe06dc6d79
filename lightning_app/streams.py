"""Who does what in a recording that comes frame by frame. `Model.detect` runs a stream, too."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import torch

from datamodules.description import Description
from datamodules.formats.times import Resampler
from datamodules.live import Observer
from lightning_app.followers import Follower
from lightning_app.prediction import NOBODY, Event, Prediction

MAX_ABSENCE_SECONDS = 2  # beyond the stream's delay, after which a person's follower is dropped


@dataclass
class _Followed:
    """A person's `follower`, and the number of the frame in which they were `last_seen`."""

    follower: Follower
    last_seen: int


class Stream:
    """Tells what happens in a recording that comes frame by frame. Get one from `Model.stream`.

    It begins with one follower, of everyone in view. Unless the model labels groups, each person
    gets a follower of their own from the first frame that shows two at once.

    Args:
        observer: Cleans the frames, and tells the people apart.
        follow: Returns a new follower, given the number of the first frame that it will take.
        dataset: The description of the sensor and the classes.
        groups: Whether the model labels everyone together.

    Attributes:
        delay: The seconds from an action's end to its event.
        lone_person: The number of whoever was in view last, before two were there at once.
        has_seen_several: Whether people are followed one by one, so that answers have a `person`.
    """

    def __init__(
        self,
        observer: Observer,
        follow: Callable[[int], Follower],
        dataset: Description,
        groups: bool,
    ) -> None:
        self.observer = observer
        self._follow = follow
        self._dataset = dataset
        self._groups = groups

        first = follow(0)
        self._followed: dict[int | None, _Followed] = {None: _Followed(first, 0)}
        self._resampler = Resampler(dataset.frame_rate, observer.between)
        self._length = 0  # in frames at the model's rate, as followers count them
        self._nobody = Prediction.without_label(dataset.classes, "nobody", NOBODY)
        self._latest = self._nobody
        self._past_refusals: list[str] = []  # of the followers that have been dropped

        self.delay = first.delay
        self.lone_person: int | None = None
        self.has_seen_several = False

    @property
    def refusals(self) -> list[str]:
        """Why movements got no label, if the stream has no `cancel` event to tell of them."""
        followers = [followed.follower for followed in self._followed.values()]
        return self._past_refusals + [why for each in followers for why in each.refusals]

    def push(self, frame: np.ndarray | None, time: float | datetime | None = None) -> Prediction:
        """Add a frame, and return what is happening now, with any actions that started or ended.

        Args:
            frame: A depth map (height, width), a cloud (points, 3), or joints (joints, 3) or
                (people, joints, 3). For skeletons, None is a frame with nobody in it.
            time: When it was taken, in seconds or as a datetime. Give it with every frame or with
                none. Without it, frames are taken to come at the `frame_rate`.

        Raises:
            InputError: If the frame or its time is refused. The stream goes on without it.
        """
        return self.push_cleaned(self.observer.clean(frame), time)

    @torch.inference_mode()
    def push_cleaned(self, cleaned: Any, time: float | datetime | None) -> Prediction:
        """Do as `push`, for a frame that the `observer` has cleaned."""
        events = []
        for resampled in self._resampler.push(cleaned, time):
            self._latest, news = self._advance(resampled)
            events += news
        return replace(self._latest, events=tuple(map(self._in_pushed_frames, events)))

    @torch.inference_mode()
    def finish(self) -> tuple[Event, ...]:
        """Return the events that are still due when the recording ends."""
        events = []
        for person, followed in self._followed.items():
            events += _of_person(followed.follower.finish(), person)
        return tuple(map(self._in_pushed_frames, events))

    def _advance(self, cleaned: Any) -> tuple[Prediction, list[Event]]:
        """Hand each follower its part of a cleaned frame, and return their answers together."""
        parts = self._parts_of(cleaned)
        for person in parts:
            if person not in self._followed:
                self._followed[person] = _Followed(self._new_follower(), self._length)
            self._followed[person].last_seen = self._length

        answers, events = [], []
        for person, followed in self._followed.items():
            answer, news = followed.follower.push(parts.get(person, self.observer.nobody()))
            events += _of_person(news, person)
            if person is None or answer.state != "nobody":
                answers.append(replace(answer, person=person))

        self._length += 1
        events += self._drop_absent()
        if not answers:
            return self._nobody, events
        return Prediction.of_people(answers), events

    def _parts_of(self, cleaned: Any) -> dict[int | None, Any]:
        """Return the parts of a cleaned frame, by the keys of the followers that take them."""
        if self._groups:
            return {None: cleaned}

        people = self.observer.people_in(cleaned)
        if len(people) > 1 and not self.has_seen_several:
            self.has_seen_several = True
            so_far = self._followed.pop(None)
            if self.lone_person is not None:
                self._followed[self.lone_person] = so_far
        if self.has_seen_several:
            return {person: people[person] for person in sorted(people)}

        if not people:
            return {None: cleaned}
        [(self.lone_person, part)] = people.items()
        return {None: part}

    def _new_follower(self) -> Follower:
        """Return a follower of someone who comes in the next frame."""
        if self._length == 0:
            return self._follow(0)

        # An empty frame first tells it that they have just arrived, as it would if they were alone.
        follower = self._follow(self._length - 1)
        follower.push(self.observer.nobody())
        return follower

    def _drop_absent(self) -> list[Event]:
        """Stop following those who have gone, and return their last events."""
        oldest = self._length - self._dataset.frames_in(self.delay + MAX_ABSENCE_SECONDS)
        events = []
        for person, followed in list(self._followed.items()):
            if followed.last_seen < oldest - 1:
                events += _of_person(followed.follower.finish(), person)
                self._past_refusals += followed.follower.refusals
                del self._followed[person]
        return events

    def _in_pushed_frames(self, event: Event) -> Event:
        """Return a follower's event with its span in the frames as they came, and in seconds."""
        action, resampler = event.action, self._resampler
        action = replace(
            action,
            start=resampler.frame_of_tick(action.start),
            end=resampler.frame_of_tick(action.end),
            start_seconds=round(resampler.seconds_of_tick(action.start), 3),
            end_seconds=round(resampler.seconds_of_tick(action.end), 3),
        )
        return replace(event, action=action)


def _of_person(events: list[Event], person: int | None) -> list[Event]:
    """Return a follower's `events` with the number of the `person` whom it follows."""
    return [replace(event, action=replace(event.action, person=person)) for event in events]
