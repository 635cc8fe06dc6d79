"""What an epoch and a scoring pass hold: point clips, skeleton crops or a detector's windows.

An `Examples` object is handed to the loaders' workers, where it reads the cache.
"""

import logging
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from datamodules.catalogue import Catalogue, Recording
from datamodules.description import SkeletonDescription
from datamodules.listing.rows import Split
from datamodules.mirroring import SkeletonMirror, find_mirror_pairs
from datamodules.points.preprocessor import PointPreprocessor
from datamodules.preprocessor import Inputs, Preprocessor
from datamodules.shapes import ShapeStatistics
from datamodules.skeletons.clips import corrupt, pack_people
from datamodules.skeletons.preprocessor import SkeletonPreprocessor
from datamodules.skeletons.sides import opposite_joints
from datamodules.spacing import thinned

NO_LABEL = -1
SCORED_AT_ONCE = 32  # skeleton recordings, or windows of a detector
MAX_BALANCED_GROWTH = 3  # balancing fills a class up to so many times the mean size, at most
MIN_LABELLED_SHARE = 3 / 8  # of the examples, beside unlabelled ones
MIN_COVERED_SHARE = 0.25  # of a typical recording, by one point cloud clip
MAX_COMPARED = 24  # actions of a class, by which its mirror image is found

WINDOWS_INSIDE_ACTION = 3  # in each epoch. Two more are from near the action's ends
WINDOW_SPEED = 0.45  # the logarithm of a window's playback speed is uniform within this
MAX_OPEN_RECORDINGS = 64

log = logging.getLogger(__name__)


class TrainingSet(NamedTuple):
    """The recordings that an epoch is made of.

    Attributes:
        recordings: The recordings to train on, each once.
        withheld: Recordings whose labels training may not know.
        uses_labels: Whether the task learns from labels.
        min_epoch: The examples that a classifier's epoch has at least, however few labels are kept.
        guessed: Further recordings that a classifier trains on, and whose labels it has to guess.
    """

    recordings: Sequence[Recording]
    withheld: frozenset[Recording]
    uses_labels: bool
    min_epoch: int
    guessed: Sequence[Recording] = ()


class Example(NamedTuple):
    """One example of an epoch: a part of a recording, from which clips are drawn at random.

    Attributes:
        label: The class of the recording, or of the action that `frames` lie within.
        frames: For a detector, the frames of which one is drawn and labelled.
        window: For point clips with `windows="all"`, the index of the window.
    """

    recording: Recording
    label: int
    frames: range | None = None
    window: int | None = None


class ScoringGroup(NamedTuple):
    """One scoring batch: the recording of each of its rows, and a function that loads them."""

    recordings: Sequence[Recording]
    load: Callable[[], Inputs]


@dataclass(eq=False, repr=False)
class Examples:
    """The examples of recordings that show one action each. A subclass cuts them into clips."""

    catalogue: Catalogue
    preprocessor: Preprocessor
    training: TrainingSet

    def __len__(self) -> int:
        """Return how many examples an epoch has."""
        return len(self._given) + len(self.guessed)

    @cached_property
    def epoch(self) -> list[Example]:
        """The examples that an epoch is drawn from. The `guessed` ones come last.

        Beside many of those, the others are repeated, and an epoch has room for only a part of all.
        """
        wanted = math.ceil(len(self.guessed) * MIN_LABELLED_SHARE / (1 - MIN_LABELLED_SHARE))
        return _repeated(self._given, wanted) + self.guessed

    @cached_property
    def guessed(self) -> list[Example]:
        """The examples of the recordings whose labels a classifier has to guess."""
        return self._parts([Example(recording, NO_LABEL) for recording in self.training.guessed])

    @cached_property
    def paired_labels(self) -> set[int]:
        """The labels of the classes whose mirror image is another class."""
        return self._paired_among(self._sample_clips())

    @cached_property
    def skeleton_mirror(self) -> SkeletonMirror | None:
        """What mirrors the training clips at random, if they are skeletons to be mirrored."""
        settings, dataset = self.preprocessor.settings, self.preprocessor.dataset
        is_wanted = settings.mirror and self.training.uses_labels
        if not (is_wanted and isinstance(dataset, SkeletonDescription)):
            return None

        samples = self._sample_clips()
        # A detector's window may have the joints of a second body after those of the first.
        bodies = [clip[0, :, : dataset.joints] for clip in chain.from_iterable(samples.values())]
        opposites = opposite_joints(dataset.layout, bodies)

        # A recording without a label may be of a mirror pair.
        paired = self._paired_among(samples)
        kept_labels = paired | {NO_LABEL} if paired else set()
        return SkeletonMirror(opposites, kept_labels)

    def draw(self, example: Example, rng: np.random.Generator) -> tuple[Any, int]:
        """Return an example's augmented clips (n, time, points or joints, 3), and their label."""
        clips, label = self._unmirrored(example, rng)
        mirror = self.skeleton_mirror
        return (mirror.at_random(clips, label, rng) if mirror else clips), label

    def collate(self, clips: Sequence[Any]) -> Inputs:
        """Return the encoder's input for the clips that `draw` has given."""
        return {"clips": torch.cat(list(clips))}

    def scoring_groups(
        self, recordings: Sequence[Recording], split: Split
    ) -> Iterator[ScoringGroup]:
        """Yield the batches that the `recordings` of a `split` are scored on."""
        raise NotImplementedError

    def open(self, recording: Recording) -> Any:
        """Return a recording from the cache, as the preprocessor's `read` would give it."""
        return self.preprocessor.decode(self.catalogue.cache, self.catalogue.pieces(recording))

    def actions_in(self, recording: Recording) -> list[tuple[int, int]]:
        """Return the label and the middle frame of each action in a recording."""
        return [] if recording.label == NO_LABEL else [(recording.label, recording.frames // 2)]

    def some_actions(
        self, recordings: Sequence[Recording], limit: int
    ) -> dict[int, list[tuple[Recording, int]]]:
        """Return up to `limit` actions of each label, as their recordings and middle frames."""
        actions = defaultdict(list)
        for recording in recordings:
            for label, frame in self.actions_in(recording):
                actions[label].append((recording, frame))
        return {label: thinned(members, limit) for label, members in actions.items()}

    def plain_clip(self, recording: Recording, frame: int) -> Tensor:
        """Return the clip (bodies, time, n, 3) of the action at `frame`, without augmentation."""
        return self.preprocessor.middle_input(self.open(recording))["clips"]

    def count_people(self, recording: Recording, frame: int) -> int:
        """Return how many people take part in the action whose middle is at `frame`."""
        # People who touch in the middle of an action stand apart at its start or its end.
        frames = [0, frame, recording.frames - 1]
        return self.preprocessor.count_people(self.open(recording), frames)

    def warnings(self, typical: ShapeStatistics) -> list[str]:
        """Return the ways in which these clips do not suit a `typical` recording."""
        return []

    def _unmirrored(self, example: Example, rng: np.random.Generator) -> tuple[Any, int]:
        """Do as `draw`, with every augmentation but the `skeleton_mirror`."""
        raise NotImplementedError

    def _paired_among(self, samples: dict[int, list[np.ndarray]]) -> set[int]:
        """Return the labels of the mirror pairs that some clips show, and log their names."""
        pairs = find_mirror_pairs(samples)
        if pairs:
            classes = self.preprocessor.dataset.classes
            names = "; ".join(f"{classes[first]} and {classes[second]}" for first, second in pairs)
            log.info("These classes are each other's mirror image, and keep their side: %s.", names)
        return {label for pair in pairs for label in pair}

    def _sample_clips(self) -> dict[int, list[np.ndarray]]:
        """Return the plain clips of some training actions, by their labels."""
        actions = self.some_actions(self.training.recordings, MAX_COMPARED)
        return {
            label: [self.plain_clip(*action).numpy() for action in members]
            for label, members in actions.items()
        }

    @cached_property
    def _given(self) -> list[Example]:
        return self._parts(self._make_epoch())

    def _parts(self, examples: list[Example]) -> list[Example]:
        """Return the examples that stand in an epoch for those of whole recordings."""
        return examples

    def _make_epoch(self) -> list[Example]:
        training = self.training
        examples = [
            Example(recording, NO_LABEL if recording in training.withheld else recording.label)
            for recording in training.recordings
        ]
        if not training.uses_labels:
            return examples
        if self.preprocessor.settings.balance:
            examples = _balanced(examples)
        return _repeated(examples, training.min_epoch - len(training.guessed))


class PointClips(Examples):
    """Windows of point cloud video: random ones for training, and all of them for scoring."""

    preprocessor: PointPreprocessor

    def _unmirrored(self, example: Example, rng: np.random.Generator) -> tuple[Tensor, int]:
        video, preprocessor = self.open(example.recording), self.preprocessor
        if example.window is None:
            return preprocessor.training_clips(video, rng), example.label
        window = preprocessor.clips.windows(example.recording.frames)[example.window]
        return preprocessor.training_window(video, window, rng), example.label

    def scoring_groups(
        self, recordings: Sequence[Recording], split: Split
    ) -> Iterator[ScoringGroup]:
        for recording in recordings:
            for windows in self.preprocessor.clips.window_groups(recording.frames):
                load = partial(self._load_windows, recording, windows)
                yield ScoringGroup([recording] * len(windows), load)

    def warnings(self, typical: ShapeStatistics) -> list[str]:
        settings = self.preprocessor.settings
        span = (settings.frames - 1) * settings.frame_stride
        if settings.frames == 1 or span >= MIN_COVERED_SHARE * typical.frames:
            return []

        flags = f"--data.frame_stride {round(0.6 * typical.frames / (settings.frames - 1))}"
        if self.preprocessor.step != 1:
            flags += f" --data.resample_to {settings.resample_to:g}"
        return [
            f"a clip spans {span + 1} of a typical recording's {typical.frames:.0f} frames. "
            f"If an action takes longer, try {flags}"
        ]

    def _parts(self, examples: list[Example]) -> list[Example]:
        if self.preprocessor.settings.windows == "random":
            return examples
        return [
            example._replace(window=window)
            for example in examples
            for window in range(len(self.preprocessor.clips.windows(example.recording.frames)))
        ]

    def _load_windows(self, recording: Recording, windows: np.ndarray) -> Inputs:
        clips = self.preprocessor.clips
        inputs = clips.scoring_frames(self.open(recording), windows)._asdict()
        return inputs | {"stretched": not clips.fits(recording.frames)}


class SkeletonCrops(Examples):
    """One clip of each skeleton recording: a random crop for training, the middle for scoring."""

    preprocessor: SkeletonPreprocessor

    def _unmirrored(self, example: Example, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        return self.preprocessor.training_clip(self.open(example.recording), rng), example.label

    def collate(self, clips: Sequence[np.ndarray]) -> Inputs:
        return pack_people(clips)

    def scoring_groups(
        self, recordings: Sequence[Recording], split: Split
    ) -> Iterator[ScoringGroup]:
        for first in range(0, len(recordings), SCORED_AT_ONCE):
            group = recordings[first : first + SCORED_AT_ONCE]
            yield ScoringGroup(group, partial(self._load_middles, group, split))

    def _load_middles(self, recordings: Sequence[Recording], split: Split) -> Inputs:
        settings = self.preprocessor.settings
        corruption = "none" if split == "train" else settings.corruption  # references stay clean
        clips = []
        for recording in recordings:
            people = self.open(recording)
            seed = zlib.crc32(people.xyz.tobytes())  # so that damage depends on the recording alone
            clip = self.preprocessor.scoring_clip(people)
            clips.append(corrupt(clip, corruption, settings.dataset.layout, seed))
        return pack_people(clips)


@dataclass(eq=False, repr=False)
class DetectionWindows(Examples):
    """Windows of untrimmed recordings of either modality.

    A window is labelled with what happens at one of its frames. The label after the last class's
    means that no action does.
    """

    _opened: dict[Recording, Any] = field(default_factory=dict, init=False)

    def _unmirrored(self, example: Example, rng: np.random.Generator) -> tuple[Tensor, int]:
        recording, frames = example.recording, example.frames
        assert frames is not None
        frame = int(rng.integers(frames.start, frames.stop))
        speed = np.exp(rng.uniform(-WINDOW_SPEED, WINDOW_SPEED))

        offsets = np.rint(speed * self.preprocessor.offsets).astype(int)
        window = (frame + offsets).clip(0, recording.frames - 1)
        clip = self.preprocessor.training_window(self._open_untrimmed(recording), window, rng)
        return clip, self._label_at(recording, frame)

    def scoring_groups(
        self, recordings: Sequence[Recording], split: Split
    ) -> Iterator[ScoringGroup]:
        for recording in recordings:
            frames = range(0, recording.frames, self.preprocessor.hop)
            for first in range(0, len(frames), SCORED_AT_ONCE):
                group = frames[first : first + SCORED_AT_ONCE]
                load = partial(self._load_windows, recording, group)
                yield ScoringGroup([recording] * len(group), load)

    def open(self, recording: Recording) -> Any:
        return self.preprocessor.excerpt(self._open_untrimmed(recording))

    def actions_in(self, recording: Recording) -> list[tuple[int, int]]:
        actions = self.catalogue.actions(recording)
        return [(label, (start + end) // 2) for label, start, end in actions]

    def plain_clip(self, recording: Recording, frame: int) -> Tensor:
        return self._load_windows(recording, range(frame, frame + 1))["clips"]

    def count_people(self, recording: Recording, frame: int) -> int:
        reach = self.preprocessor.frames_in(self.preprocessor.durations.usual / 2)
        frames = np.clip([frame - reach, frame, frame + reach], 0, recording.frames - 1)
        return self.preprocessor.count_people(self._open_untrimmed(recording), frames.tolist())

    def _make_epoch(self) -> list[Example]:
        examples = [
            example
            for recording in self.training.recordings
            for example in self._examples_of(recording)
        ]
        inside = [example for example in examples if example.label != NO_LABEL]
        others = [example for example in examples if example.label == NO_LABEL]
        return others + (_balanced(inside) if self.preprocessor.settings.balance else inside)

    def _examples_of(self, recording: Recording) -> Iterator[Example]:
        """Yield examples within each action, around both its ends, and between the actions."""
        usual = self.preprocessor.frames_in(self.preprocessor.durations.usual)

        def between(start: int, end: int) -> Iterator[Example]:
            for first in range(start, end, usual):
                yield Example(recording, NO_LABEL, range(first, min(first + usual, end)))

        previous_end = 0
        for label, start, end in self.catalogue.actions(recording):
            yield from between(previous_end, start)
            previous_end = max(previous_end, end)
            if start >= end:
                continue

            yield from [Example(recording, label, range(start, end))] * WINDOWS_INSIDE_ACTION
            reach = max(min(end - start, usual) // 2, 1)
            for edge in (start, end):
                around = range(max(edge - reach, 0), min(edge + reach, recording.frames))
                yield Example(recording, NO_LABEL, around)
        yield from between(previous_end, recording.frames)

    @cached_property
    def _training_actions(self) -> dict[Recording, np.ndarray]:
        """The labels, starts and ends (3, actions) in each training recording."""
        return {
            recording: np.reshape(self.catalogue.actions(recording), (-1, 3)).T
            for recording in self.training.recordings
        }

    def _label_at(self, recording: Recording, frame: int) -> int:
        labels, starts, ends = self._training_actions[recording]
        ongoing = labels[(starts <= frame) & (frame < ends)]
        return int(ongoing[-1]) if len(ongoing) else len(self.preprocessor.dataset.classes)

    def _load_windows(self, recording: Recording, frames: range) -> Inputs:
        positions = np.array(frames)
        windows = (positions[:, None] + self.preprocessor.offsets).clip(0, recording.frames - 1)
        clips, present = self.preprocessor.cut_windows(self._open_untrimmed(recording), windows)
        return {
            "clips": clips,
            "positions": torch.tensor(frames),
            "present": torch.from_numpy(present),
        }

    def _open_untrimmed(self, recording: Recording) -> Any:
        """Return a whole recording. Opening one takes a while, so the latest ones stay open."""
        if recording not in self._opened:
            if len(self._opened) >= MAX_OPEN_RECORDINGS:
                del self._opened[next(iter(self._opened))]
            pieces = self.catalogue.pieces(recording)
            self._opened[recording] = self.preprocessor.decode_untrimmed(
                self.catalogue.cache, pieces
            )
        return self._opened[recording]


def action_durations(catalogue: Catalogue, recordings: Sequence[Recording]) -> list[float]:
    """Return the seconds of a short, a usual and a long action in untrimmed `recordings`."""
    rate = catalogue.dataset.frame_rate
    lengths = [end - start for r in recordings for _, start, end in catalogue.actions(r)]
    return (np.quantile(lengths or [round(rate)], (0.05, 0.5, 0.95)) / rate).round(3).tolist()


def _repeated(examples: list[Example], count: int) -> list[Example]:
    """Return the examples, repeated in turn until there are at least `count`."""
    return list(islice(cycle(examples), max(len(examples), count)))


def _balanced(examples: list[Example]) -> list[Example]:
    """Return the examples, with each class repeated as often as it fits into the largest."""
    sizes = Counter(example.label for example in examples)
    if not sizes:
        return examples
    full = min(max(sizes.values()), MAX_BALANCED_GROWTH * len(examples) // len(sizes))
    repeats = {label: max(full // size, 1) for label, size in sizes.items()}
    return [
        example
        for turn in range(max(repeats.values()))
        for example in examples
        if turn < repeats[example.label]
    ]
