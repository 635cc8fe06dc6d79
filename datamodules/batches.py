"""What a batch holds, the order of the training batches, and each rank's part of them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, DistributedSampler

from datamodules.catalogue import Recording
from datamodules.examples import NO_LABEL
from datamodules.listing.rows import Split
from datamodules.local_batch import LocalBatch
from datamodules.selection import Selection

Batch = dict[str, Any]
"""The encoder's input, and what is known about each of its `batch` examples.

The input:
    clips: (n, time, points or joints, 3). Each body of a skeleton example is a clip of its own.
    people: (batch, 2), with skeletons: each example's first and last clip.
    frames, windows: (n, points, 3) and (batch, time), in place of `clips` where point clouds are
        scored. The clips are `frames[windows]`.

Always:
    labels: (batch,), from 0, or -1 where there is none.
    recordings: (batch,), indices into the selection's `catalogue.recordings`.

In training:
    local, local_labels: the `LocalBatch` of `clips`, and that of `labels`.
    clips_per_recording: how many examples in a row are of one recording.
    given: for a classifier that guesses labels, the rows of the whole batch that have a given one.

In scoring:
    split: "val", "test" or, for references that labels are looked up in, "train".
    number: the batch's index in its loader. Padding for several ranks repeats it.
    stretched: with point clips, whether the recording is shorter than a clip.
    positions, present: (batch,), for a detector: the frame that each window labels, and whether
        anyone is in it.
"""


class Position(NamedTuple):
    """Where a process stands in training.

    Attributes:
        batches_done: How many batches have been trained on, or None if no Trainer counts them.
    """

    rank: int = 0
    world_size: int = 1
    batches_done: int | None = None


class BatchKey(NamedTuple):
    """Which `examples` of which `epoch` make up a whole batch, and which rank asks for its part."""

    epoch: int
    examples: list[int]
    rank: int
    world_size: int


class ShuffledBatches(DistributedSampler):
    """An epoch's worth of whole batches. Each rank gets the same ones, and loads its part of each.

    It is a `DistributedSampler` because Lightning leaves those alone, and would otherwise deal the
    batches out among the ranks.

    Args:
        count: Examples in an epoch.
        size: Examples in a batch.
        seed: Decides the order in each epoch.
        position: Is asked at the start of each epoch. By going on from its `batches_done`, a
            resumed run sees the batches of an unbroken one.
        groups: The sizes of consecutive groups of examples, each of which is spread evenly over the
            batches. They may have more than `count` in all. By default there is one group.
    """

    def __init__(
        self,
        count: int,
        size: int,
        seed: int,
        position: Callable[[], Position],
        groups: Sequence[int] = (),
    ) -> None:
        super().__init__(range(count), num_replicas=1, rank=0, seed=seed)  # type: ignore[arg-type]
        self.count = count
        self.size = min(size, count)
        self.position = position
        self.groups = groups or [count]

    def __len__(self) -> int:
        return self.count // self.size

    def __iter__(self) -> Iterator[BatchKey]:
        rank, world_size, done = self.position()
        if done is None:
            done = self.epoch * len(self)
            self.epoch += 1

        order = None
        for batch in range(done, done + len(self)):
            epoch, index = divmod(batch, len(self))
            if order is None or index == 0:
                order = self._order(epoch)
            examples = order[index * self.size : (index + 1) * self.size].tolist()
            yield BatchKey(epoch, examples, rank, world_size)

    def _order(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, epoch, 0])
        starts = np.cumsum(self.groups) - self.groups
        groups = zip(starts, self.groups, strict=True)
        shuffled = np.concatenate([start + rng.permutation(size) for start, size in groups])
        places = np.concatenate([np.linspace(0, 1, size, endpoint=False) for size in self.groups])
        return shuffled[places.argsort(kind="stable")]


class SelectedBatches(Dataset):
    """The dataset of any of a DataModule's loaders.

    Attributes:
        selection: The recordings that the batches come from. With it a task knows what it is given,
            even if the loader is passed without its DataModule.
    """

    def __init__(self, selection: Selection) -> None:
        self.selection = selection


class TrainingBatches(SelectedBatches):
    """One rank's part of each training batch. The parts may be uneven.

    Each example has its own random stream, so its clips depend on neither the rank nor the worker.
    """

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection)
        self.examples = selection.examples
        self.seed = selection.seed
        self.examples.skeleton_mirror  # noqa: B018  (it is made once, before any worker starts)

    def __getitem__(self, key: BatchKey) -> Batch:
        whole = [self.examples.epoch[index] for index in key.examples]
        start = len(whole) * key.rank // key.world_size
        stop = len(whole) * (key.rank + 1) // key.world_size

        clips, labels, recordings = [], [], []
        for index, example in zip(key.examples[start:stop], whole[start:stop], strict=True):
            rng = np.random.default_rng([self.seed, key.epoch, index + 1])  # 0 is the shuffle's
            clip, label = self.examples.draw(example, rng)
            clips.append(clip)
            labels.append(label)
            recordings.append(self.examples.catalogue.indices[example.recording])

        views = self.examples.preprocessor.settings.views
        rows_before = [0, *accumulate(views * example.recording.bodies for example in whole)]
        batch = self.examples.collate(clips) | {
            "labels": torch.from_numpy(np.repeat(labels, views)),
            "recordings": torch.from_numpy(np.repeat(recordings, views)),
            "local": LocalBatch(rows_before[start], rows_before[stop], rows_before[-1]),
            "local_labels": LocalBatch(views * start, views * stop, views * len(whole)),
            "clips_per_recording": views,
        }
        if self.examples.guessed:
            is_given = np.repeat([example.label != NO_LABEL for example in whole], views)
            batch["given"] = torch.from_numpy(np.flatnonzero(is_given))
        return batch


class ScoringBatches(SelectedBatches):
    """The batches that a `split` is scored on.

    Args:
        with_references: Whether the labelled training recordings come first, to look labels up in.
    """

    def __init__(self, selection: Selection, split: Split, with_references: bool = False) -> None:
        super().__init__(selection)
        self.split = split
        self.indices = selection.catalogue.indices

        splits: list[Split] = ["train", split] if with_references else [split]
        selection.require_recordings(*splits)
        self.groups = [
            (each, group)
            for each in splits
            for group in selection.examples.scoring_groups(selection.recordings(each), each)
        ]

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, number: int) -> Batch:
        split, (recordings, load) = self.groups[number]
        return load() | {
            "labels": torch.tensor([recording.label for recording in recordings]),
            "recordings": torch.tensor([self.indices[recording] for recording in recordings]),
            "split": split,
            "number": number,
        }


class TrainedRecordings(SelectedBatches):
    """The scoring batches of all that a classifier trains on. A withheld label reads -1."""

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection)
        self.labels = {recording: recording.label for recording in selection.recordings("train")}
        self.groups = list(selection.examples.scoring_groups(selection.trained_on(), "train"))

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, number: int) -> Batch:
        (recordings, load), indices = self.groups[number], self.selection.catalogue.indices
        return load() | {
            "labels": torch.tensor([self.labels.get(each, NO_LABEL) for each in recordings]),
            "recordings": torch.tensor([indices[recording] for recording in recordings]),
            "number": number,
        }


class WholeRecordings(SelectedBatches):
    """Lists of scoring batches, such that all the batches of a recording are in one list.

    An item has those `batches`, and the `paths` of their recordings.
    """

    def __init__(self, batches: ScoringBatches) -> None:
        super().__init__(batches.selection)
        self.batches = batches
        numbers_by_first: dict[Recording, list[int]] = {}
        for number, (_, group) in enumerate(batches.groups):
            numbers_by_first.setdefault(group.recordings[0], []).append(number)
        self.numbers = list(numbers_by_first.values())

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> Batch:
        numbers = self.numbers[index]
        _, group = self.batches.groups[numbers[0]]
        return {
            "paths": [recording.path for recording in dict.fromkeys(group.recordings)],
            "batches": [self.batches[number] for number in numbers],
        }
