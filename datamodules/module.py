"""What the DataModules of both modalities share: the root, the splits and the order of batches."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import platformdirs
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from datamodules.batches import ShuffledBatches
from datamodules.cache import Plan
from datamodules.catalogue import Catalogue, Recording
from datamodules.description import Description, ProtocolName
from datamodules.errors import InputError
from datamodules.sources import Source

Split = Literal["train", "val", "test"]


@dataclass(kw_only=True)
class DataSettings:
    """The data, and how it is cut into clips.

    Args:
        dataset: The data set's description.
        root: A folder, searched recursively, or a zip. By default the data set's folder under
            $MOTION_PDE_DATA, or under ./data.
        cache_dir: Where converted recordings are kept. By default under the user's cache folder.
        protocol: Split the recordings by subject, by camera or by setup.
        val_subjects: Training subjects to leave out of training and to score, such as [1,2].
        frames: Frames in a clip.
        batch_size: Clips in a training step.
        skip_bad_files: Go on without the files that cannot be read.
        workers: Loader processes. With 0 the training process loads its own clips.
    """

    dataset: Description
    root: str | None = None
    cache_dir: str | None = None
    protocol: ProtocolName = "xsub"
    val_subjects: list[int] = field(default_factory=list)
    frames: int = 24
    batch_size: int = 16
    skip_bad_files: bool = False
    workers: int = 0

    def __post_init__(self) -> None:
        self.require("frames", 1, 1024)
        self.require("batch_size", 1, 65_536)
        self.require("workers", 0, 1024)
        if self.protocol not in self.dataset.protocols:
            offered = " or ".join(self.dataset.protocols) or "none"
            raise ValueError(
                f"the protocol of {self.dataset.name} is {offered}, not {self.protocol}"
            )
        subjects = self.dataset.train_subjects
        if self.protocol == "xsub" and subjects and not set(self.val_subjects) < set(subjects):
            raise ValueError(f"val_subjects must be some of the training subjects {subjects}")

    def require(self, name: str, least: int, most: int) -> None:
        if not least <= (value := getattr(self, name)) <= most:
            raise ValueError(f"{name} must be from {least} to {most}, not {value}")

    def summary(self) -> dict[str, Any]:
        """The settings that a result states."""
        return {"protocol": self.protocol, "frames": self.frames}

    def scoring_clips(self, source: Source) -> Iterator[Any]:
        """The batches of clips that one raw recording is labelled from."""
        raise NotImplementedError


class ActionData(LightningDataModule):
    """Random clips for training, and fixed ones for scoring.

    A modality says how to `plan` its cache, and what its `training_set` and `scoring_set` are.

    Args:
        seed: Decides the order and the content of the training clips.
        with_references: Put the training recordings in front of each scored split, for a
            nearest-neighbour classifier to look labels up in.
    """

    collate: ClassVar[Callable[[Any], Any] | None] = None

    def __init__(self, settings: Any, seed: int = 0, with_references: bool = False) -> None:
        super().__init__()
        self.settings, self.seed, self.with_references = settings, seed, with_references
        default_root = Path(os.environ.get("MOTION_PDE_DATA") or "data", settings.dataset.folder)
        self.root = Path(settings.root or default_root).expanduser()

    def plan(self) -> Plan:
        raise NotImplementedError

    def training_set(self, recordings: Sequence[Recording]) -> Dataset:
        """A clip and its label for each (epoch, place in `recordings`)."""
        raise NotImplementedError

    def scoring_set(self, recordings: Sequence[Recording], references: int) -> Dataset:
        """`Scored` batches of `recordings`, of which the first `references` are training's."""
        raise NotImplementedError

    @cached_property
    def catalogue(self) -> Catalogue:
        """The recordings. Asking for them builds the cache if it is missing."""
        dataset = self.settings.dataset
        if not self.root.exists():
            raise dataset.absence(f"{dataset.name} is not at {self.root}, which does not exist")
        plan = self.plan()
        if not plan.sources:
            raise dataset.absence(f"{self.root} holds no recording of {dataset.name}")
        cache_dir = self.settings.cache_dir or platformdirs.user_cache_dir("motion-pde")
        return Catalogue(dataset, self.settings.protocol, plan, Path(cache_dir).expanduser())

    def recordings(self, split: Split) -> list[Recording]:
        def split_of(recording: Recording) -> Split:
            held_out = recording.side == "train" and recording.subject in self.settings.val_subjects
            return "val" if held_out else recording.side

        return [r for r in self.catalogue.recordings if split_of(r) == split]

    def references(self) -> list[Recording]:
        """The recordings in front of each scored split."""
        return self.recordings("train") if self.with_references else []

    def check(self, *needed: Split) -> None:
        """Refuse bad files, unless they are to be skipped, and a `needed` split that is empty."""
        bad = [f"\n  {file.path}: {file.reason}" for file in self.catalogue.left_out if file.bad]
        if bad and not self.settings.skip_bad_files:
            advice = "Mend or remove them, or pass --data.skip_bad_files true"
            raise InputError(f"{len(bad)} of the files cannot be used. {advice}:{''.join(bad)}")
        if self.settings.val_subjects and not any(r.subject for r in self.catalogue.recordings):
            raise InputError(f"--data.val_subjects: {self.root} does not say who performs")
        for split in needed:
            if not self.recordings(split):
                whose = f"subjects {self.settings.val_subjects}" if split == "val" else "split"
                raise InputError(f"{self.root} has no recording of the {split} {whose}")

    def train_dataloader(self) -> DataLoader:
        recordings, workers = self.recordings("train"), self.settings.workers
        size = self.settings.batch_size
        return DataLoader(
            self.training_set(recordings),
            batch_sampler=ShuffledBatches(len(recordings), size, self.seed, self._batches_done),
            collate_fn=type(self).collate,
            num_workers=workers,
            persistent_workers=workers > 0,
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self.scoring_dataloader("val") if self.settings.val_subjects else []

    def test_dataloader(self) -> DataLoader:
        return self.scoring_dataloader("test")

    def scoring_dataloader(self, split: Split) -> DataLoader:
        references = self.references()
        dataset = self.scoring_set([*references, *self.recordings(split)], len(references))
        return DataLoader(dataset, batch_size=None, num_workers=self.settings.workers)

    def _batches_done(self) -> int:
        if self.trainer is None:
            return 0
        return self.trainer.global_step * self.trainer.accumulate_grad_batches
