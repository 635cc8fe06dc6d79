"""What a model says about a recording, or about the latest frame of a stream."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from datamodules.errors import InputError

State = Literal["nobody", "no action", "unknown", "action"]

NOBODY = "nobody is in view"
STILL = "no action: they do not move"
UNKNOWN = "unknown action: it is unlike those that the model was taught"


@dataclass(frozen=True)
class Action:
    """An action in a long recording. Its frames count from 0, and the `end` is excluded.

    Attributes:
        start_seconds, end_seconds: The same two moments, in seconds from the first frame.
        person: The number of whoever does it, or None if the action is of everyone in view.
    """

    label: str
    start: int
    end: int
    probability: float
    start_seconds: float = 0.0
    end_seconds: float = 0.0
    person: int | None = None


@dataclass(frozen=True)
class Event:
    """The news that an action in a stream has started or has ended.

    Attributes:
        kind: `cancel` takes a start back, as when the movement turns out to be someone leaving.
        action: The whole action at its end, and what is known so far at its start. If a
            whole movement gets no label, its `cancel` has that movement, under the best guess.
        reason: Why a `cancel` takes the start back.
    """

    kind: Literal["start", "end", "cancel"]
    action: Action
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's answer for a recording, or for the latest frame of a stream.

    Attributes:
        label: The name of the likeliest class, or None if the model sees no action that it knows.
        probability: The probability of the label, or 0 if there is none.
        probabilities: (classes,), in the order of `Model.classes`. All are 0 if there is no guess.
        reason: Why there is no label, or None if there is one.
        state: Whether the model sees nobody, someone who is idle, an unknown action or a known one.
        events: The actions that a stream has seen start or end with this frame, of everyone.
        person: The number of whoever the answer is for, or None if it is for everyone in view.
        others: The answers for the other people in view. See `people`.
        guess: The name of the likeliest class, even with no label. None if nothing was classified.
    """

    label: str | None
    probability: float
    probabilities: np.ndarray
    reason: str | None = None
    state: State = "action"
    events: tuple[Event, ...] = ()
    person: int | None = None
    others: tuple["Prediction", ...] = ()
    guess: str | None = None

    @classmethod
    def from_probabilities(cls, classes: Sequence[str], probabilities: np.ndarray) -> Self:
        """Return the prediction of the likeliest class, given `probabilities` (classes,)."""
        require_finite(probabilities)
        best = int(probabilities.argmax())
        name, probability = classes[best], float(probabilities[best])
        return cls(name, probability, probabilities.astype(np.float32), guess=name)

    @classmethod
    def without_label(cls, classes: Sequence[str], state: State, reason: str) -> Self:
        """Return a prediction that names no class, and gives the `reason`."""
        return cls(None, 0.0, np.zeros(len(classes), np.float32), reason, state)

    def withdrawn(self, reason: str) -> Self:
        """Return this prediction as only a guess, for the `reason` `STILL` or `UNKNOWN`."""
        state: State = "no action" if reason == STILL else "unknown"
        return replace(self, label=None, probability=0.0, reason=reason, state=state)

    @staticmethod
    def of_people(people: Sequence["Prediction"]) -> "Prediction":
        """Return the surest of some `people`'s predictions, with the rest as its `others`."""
        surest = max(people, key=lambda each: (each.probability, each.state == "unknown"))
        return replace(surest, others=tuple(each for each in people if each is not surest))

    @property
    def people(self) -> tuple["Prediction", ...]:
        """The answer for each person, by their numbers, or else the one answer for everyone."""
        if not self.others:
            return (self,)
        everyone = [replace(self, others=(), events=()), *self.others]
        return tuple(sorted(everyone, key=lambda each: each.person or 0))

    @property
    def warnings(self) -> tuple[str, ...]:
        """The `reason` why there is no label, in a tuple that is empty if there is a label."""
        return (self.reason,) if self.reason else ()

    def as_action(self, start: int, end: int) -> Action:
        """Return the likeliest class as an action in the frames from `start` to `end`."""
        assert self.guess is not None
        return Action(self.guess, start, end, float(self.probabilities.max()))


def require_finite(outputs: np.ndarray) -> None:
    """Refuse a model's outputs if any is NaN or infinite."""
    if not np.isfinite(outputs).all():
        raise InputError("the model's outputs are not finite")
