"""What one task takes from a data set: its recordings, its examples, and the checks on both.

A task says what it `Needs`, and gets a `Selection`. Neither is ever changed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from datamodules import leaks
from datamodules.catalogue import Catalogue, Recording
from datamodules.errors import InputError, some
from datamodules.examples import (
    NO_LABEL,
    DetectionWindows,
    Examples,
    PointClips,
    SkeletonCrops,
    TrainingSet,
    action_durations,
)
from datamodules.listing.rows import Split, distinct
from datamodules.preprocessor import Preprocessor
from datamodules.settings import DataSettings
from datamodules.shapes import Profile, ShapeStatistics
from datamodules.spacing import thinned

MAX_MEASURED = 100  # recordings, whose shapes stand for those of a data set
MAX_COUNTED = 7  # actions of a class, whose numbers of people stand for the class's


@dataclass(frozen=True)
class Needs:
    """All that a task asks of the data.

    Attributes:
        labels: Whether it learns from labels. If not, it also trains on unlabelled recordings.
        seen: What its weights have been trained on, a stage each. Data that gives no split keeps
            the random one that the weights had.
        durations: The action durations that a trained detector has laid its windows out by.
        relates_people: Whether its network sees the people of an example together.
        guesses: Whether it guesses labels, and so wants unlabelled recordings beside the others.
    """

    labels: bool = True
    seen: tuple[leaks.Seen, ...] = ()
    durations: tuple[float, ...] | None = None
    relates_people: bool = False
    guesses: bool = False


class ClassSample(NamedTuple):
    """A `clip` (bodies, time, points or joints, 3) of one class, and the `recording` it is from."""

    label: int
    recording: Recording
    clip: Tensor


class Selection:
    """The recordings and the examples that meet a task's needs.

    Args:
        settings: The data's settings, completed from its recordings.
        catalogue: All the recordings.
        needs: What the task asks.
        seed: Decides the order and augmentation of the examples, and which labels are kept.
    """

    def __init__(
        self, settings: DataSettings, catalogue: Catalogue, needs: Needs, seed: int
    ) -> None:
        self._settings = settings
        self.catalogue = leaks.with_split_of(catalogue, needs.seen)
        self.needs = needs
        self.seed = seed
        self._unseen: set[tuple[Split, tuple[leaks.Seen, ...]]] = set()  # checks that have passed

    @cached_property
    def settings(self) -> DataSettings:
        """The settings that a checkpoint keeps.

        A detector's durations are the user's, or else the weights', or else the training labels'.
        """
        settings = self._settings
        if not settings.untrimmed or settings.durations:
            return settings
        durations = self.needs.durations or action_durations(self.catalogue, self.trained_on())
        return replace(settings, durations=list(durations))

    @cached_property
    def preprocessor(self) -> Preprocessor:
        """The preprocessor for `settings`, and for the task's network."""
        return replace(self.settings.make_preprocessor(), relates_people=self.needs.relates_people)

    @cached_property
    def examples(self) -> Examples:
        """What an epoch and a scoring pass hold."""
        kind: type[Examples]
        if self.settings.untrimmed:
            kind = DetectionWindows
        else:
            kind = SkeletonCrops if self.settings.modality == "skeleton" else PointClips

        training = TrainingSet(
            recordings=self.recordings("train") if self.needs.labels else self.trained_on(),
            withheld=frozenset(self.unlabelled()),
            uses_labels=self.needs.labels,
            min_epoch=len(self._labelled("train")),
            guessed=self.guessed(),
        )
        return kind(self.catalogue, self.preprocessor, training)

    # The recordings

    @cached_property
    def withheld_labels(self) -> range:
        """The labels of the classes that `withhold_every` keeps out of training."""
        every, classes = self._settings.withhold_every, self._settings.dataset.classes
        return range(self.seed % every, len(classes), every) if every else range(0)

    def recordings(self, split: Split) -> list[Recording]:
        """Return a split's labelled recordings, less those that `labels_per_class` withholds."""
        labelled = self._labelled(split)
        if split == "train" and self._settings.labels_per_class:
            return _few_of_each_class(labelled, self._settings.labels_per_class, self.seed)
        return labelled

    def unlabelled(self) -> list[Recording]:
        """Return the training recordings that have no label, or whose label is withheld."""
        labelled = set(self.recordings("train"))
        return [r for r in self._usable("train") if r not in labelled]

    def guessed(self) -> list[Recording]:
        """Return the unlabelled recordings whose labels the task guesses, if it does that."""
        return self.unlabelled() if self.needs.guesses and self.recordings("train") else []

    def trained_on(self) -> list[Recording]:
        """Return the recordings that the task learns from, each once."""
        if self.needs.labels:
            return self.recordings("train") + self.guessed()
        return self._labelled("train") + [r for r in self.unlabelled() if r.label == NO_LABEL]

    def labels_in(self, recording: Recording) -> list[int]:
        """Return the label of each action in a recording: at most one, unless it is untrimmed."""
        return [label for label, _ in self.examples.actions_in(recording)]

    def open(self, recording: Recording) -> Any:
        """Return a recording from the cache, as the preprocessor's `read` would give it."""
        return self.examples.open(recording)

    def moves(self, recording: Recording) -> bool:
        """Return whether anyone in a recording does more than stand and sway."""
        return self.preprocessor.moves(self.open(recording))

    def class_samples(self, limit: int) -> list[ClassSample]:
        """Return a clip of each class or, of more than `limit` classes, of evenly spread ones."""
        firsts: dict[int, tuple[Recording, int]] = {}
        for recording in self.catalogue.recordings:
            if recording.label == NO_LABEL:
                firsts.setdefault(NO_LABEL, (recording, 0))
            for label, frame in self.examples.actions_in(recording):
                firsts.setdefault(label, (recording, frame))

        samples = []
        for label in thinned(sorted(firsts), limit):
            recording, frame = firsts[label]
            clip = self.examples.plain_clip(recording, frame)
            samples.append(ClassSample(label, recording, clip))
        return samples

    # What a checkpoint keeps

    def seen(self) -> leaks.Seen:
        """Return the record of what weights see when they are trained on this selection."""
        return leaks.Seen.of(self.catalogue, self.trained_on())

    def profile(self) -> Profile:
        """Return the range of shapes among the training recordings."""
        return self.preprocessor.profile_of(self._sample(self.trained_on()))

    @cached_property
    def shows_groups(self) -> bool:
        """Whether the training data are groups: in some class, most actions show several people."""
        for counted in self.examples.some_actions(self.recordings("train"), MAX_COUNTED).values():
            groups = [self.examples.count_people(*action) > 1 for action in counted]
            if 2 * sum(groups) > len(groups):
                return True
        return False

    # Refusals and warnings

    def require_recordings(self, *splits: Split) -> None:
        """Refuse bad files, subjects who are not there, and any of the `splits` that is empty."""
        self.catalogue.require_usable_files(self._settings.skip_bad_files)
        self.catalogue.require_subjects()
        every, withheld = self._settings.withhold_every, len(self.withheld_labels)
        classes = len(self._settings.dataset.classes)
        if every and not 0 < withheld < classes - 1:
            raise InputError(
                f"--data.withhold_every {every} would withhold {withheld} of {classes} classes. "
                "It must withhold one, and leave two"
            )
        for split in splits:
            recordings = self.trained_on() if split == "train" else self.recordings(split)
            if not recordings:
                raise InputError(self._why_empty(split))

    def require_batch(self, world_size: int) -> None:
        """Refuse a training batch that has no example for one of `world_size` ranks."""
        count = min(self.settings.batch_size, len(self.examples))
        if count < world_size:
            unit = "clips" if self.settings.views == 1 else "recordings"
            raise InputError(f"--data.batch_size: {world_size} devices cannot share {count} {unit}")

    def require_unseen(self, split: Split, seen: tuple[leaks.Seen, ...] | None = None) -> None:
        """Refuse to score `split` if the weights have seen its recordings or its subjects.

        Args:
            seen: What the weights have been trained on. By default, what the `needs` say.
        """
        seen = self.needs.seen if seen is None else seen
        if (split, seen) not in self._unseen:
            leaks.require_unseen(self.catalogue, seen, split)
            self._unseen.add((split, seen))

    def may_share_people(self, split: Split, seen: tuple[leaks.Seen, ...]) -> bool:
        """Return whether weights that have `seen` these stages may know someone in `split`."""
        return leaks.may_share_people(self.catalogue, seen, self.trained_on(), split)

    def require_joint_order(self, split: Split, profile: Profile) -> None:
        """Refuse to score `split` if the joints of most of it are not in a `profile`'s order."""
        contents, faults = list(self._sample(self.recordings(split))), []
        for content in contents:
            try:
                self.preprocessor.require_joint_order(content, profile)
            except InputError as error:
                faults.append(error)
        if 2 * len(faults) > len(contents):
            raise InputError(f"{self._settings.location}: {faults[0]}")

    def warnings(self) -> list[str]:
        """Return what looks wrong with the data, though it can be trained on."""
        warnings = [*self._missing_classes(), *self._shared_subjects()]
        contents = self._sample(self.catalogue.recordings)
        if shapes := [self.preprocessor.shape_of(content) for content in contents]:
            typical = ShapeStatistics(*np.median(shapes, 0).tolist())
            warnings += typical.warnings() + self.examples.warnings(typical)
        return warnings

    def _labelled(self, split: Split) -> list[Recording]:
        return [r for r in self._usable(split) if r.label != NO_LABEL]

    def _usable(self, split: Split) -> list[Recording]:
        """Return a split's recordings. Those of a withheld class are only ever scored."""
        barred = self.withheld_labels if split == "train" else ()
        return [r for r in self.catalogue.recordings if r.split == split and r.label not in barred]

    def _sample(self, recordings: Sequence[Recording]) -> Iterator[Any]:
        """Yield the contents of evenly spread ones of the `recordings`."""
        return map(self.open, recordings[:: len(recordings) // MAX_MEASURED + 1])

    def _why_empty(self, split: Split) -> str:
        settings = self._settings
        whose = f"subjects {settings.val_subjects}" if split == "val" else "split"
        reason = f"{settings.location} has no recording of the {split} {whose}"
        if split == "train" and self.catalogue.copies:
            reason += ", but for copies of scored ones"
        if split == "test" and self.catalogue.sides.random:
            reason += ". Add recordings, or give the split with folders train and test"
        return reason

    def _missing_classes(self) -> Iterator[str]:
        splits: tuple[Split, ...] = "train", "test"
        for split in splits:
            recordings = self.recordings(split)
            present = {label for recording in recordings for label in self.labels_in(recording)}
            present.update(self.withheld_labels)
            classes = enumerate(self.settings.dataset.classes)
            if missing := [name for label, name in classes if label not in present]:
                yield f"the {split} split has no recording of {some(missing)}"

    def _shared_subjects(self) -> Iterator[str]:
        trained = {r.subject for r in self.catalogue.recordings if r.split == "train"}
        tested = {r.subject for r in self.recordings("test")}
        shared = distinct(trained & tested)
        if shared and self.settings.protocol == "xsub":
            yield f"subjects {some(shared)} are in both splits"


def _few_of_each_class(recordings: Sequence[Recording], count: int, seed: int) -> list[Recording]:
    """Return `count` recordings of each class. A greater count with the same seed adds to them."""
    by_class = defaultdict(list)
    for recording in recordings:
        by_class[recording.label].append(recording)

    chosen: set[Recording] = set()
    for label, members in by_class.items():
        order = np.random.default_rng([seed, label]).permutation(len(members))
        chosen.update(members[index] for index in order[:count])
    return [recording for recording in recordings if recording in chosen]
