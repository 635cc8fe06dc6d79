"""What the DataModules of both modalities share: the root, the splits and the order of batches."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import platformdirs
from lightning.pytorch import LightningDataModule
from lightning.pytorch.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, default_collate

from datamodules.batches import OwnBatches, OwnGroups, ShuffledBatches
from datamodules.build import Build
from datamodules.cache import FORMAT
from datamodules.cache.building import current_index
from datamodules.cache.detached import detached_index
from datamodules.cache.index import Index, index_name
from datamodules.cache.plan import Plan, key_of
from datamodules.catalogue import Catalogue, LeftOut, Recording
from datamodules.description import Description, ProtocolName
from datamodules.errors import InputError
from datamodules.own.survey import Survey
from datamodules.sources import close_zips
from datamodules.workers import leave_signals_to_parent

Split = Literal["train", "val", "test"]
BROKEN_ZIP = "truncated, or not a zip"
MOST_WORKERS = 8  # unless more are asked for
MEASURED = 100  # recordings that stand for a data set's builds

log = logging.getLogger(__name__)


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
        batch_size: Clips in a training step, over all devices.
        skip_bad_files: Go on without the files that cannot be read.
        workers: Loader processes for each device. By default a GPU gets up to 8, and a CPU none.
    """

    dataset: Description
    root: str | None = None
    cache_dir: str | None = None
    protocol: ProtocolName = "xsub"
    val_subjects: list[int] = field(default_factory=list)
    frames: int = 24
    batch_size: int = 16
    skip_bad_files: bool = False
    workers: int | None = None

    suffixes: ClassVar[tuple[str, ...]]  # of recordings that are one file
    is_recording: ClassVar[Any]  # whether a `Source` is one, by its kind alone

    def __post_init__(self) -> None:
        self.require("frames", 1, 1024)
        self.require("batch_size", 1, 65_536)
        if self.workers is not None:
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

    @property
    def scored(self) -> Split:
        """The split that a run's result is of."""
        return "val" if self.val_subjects else "test"

    @property
    def monitored(self) -> Split | None:
        """The split that is scored during training."""
        return "val" if self.val_subjects else None

    def summary(self) -> dict[str, Any]:
        """The settings that a result states."""
        return {"protocol": self.protocol, "frames": self.frames}

    @property
    def location(self) -> Path:
        """The root, or the default one."""
        default = Path(os.environ.get("MOTION_PDE_DATA") or "data", self.dataset.folder)
        return Path(self.root or default).expanduser()

    def survey(self) -> Survey:
        """Of a user's own recordings."""
        if not self.location.exists():
            raise self.dataset.absence(f"{self.location} does not exist")
        survey = Survey(self.location, self.suffixes, self.is_recording)
        if not survey.entries:
            raise self.dataset.absence(f"{self.location} holds no recording")
        return survey

    def discover(self, survey: Survey | None = None) -> dict[str, Any]:
        """Whatever the description of a user's own recordings leaves to be found in them."""
        dataset = self.dataset
        if not dataset.is_own or (dataset.name and dataset.classes):
            return {}
        classes = dataset.classes or (survey or self.survey()).classes
        return {"name": dataset.name or self.location.absolute().name, "classes": classes}

    def read(self, recording: Any) -> Any:
        """What the cache would hold of a raw recording, given as a `Source` or as arrays."""
        raise NotImplementedError

    def scoring_clips(self, content: Any) -> Iterator[Any]:
        """The batches of clips that a recording is labelled from."""
        raise NotImplementedError

    def middle_clip(self, content: Any) -> Any:
        """A batch of one of those clips."""
        raise NotImplementedError

    def build(self, content: Any) -> Build:
        raise NotImplementedError

    def suspicions(self, typical: Build) -> Iterator[str]:
        """The ways in which these settings do not suit a `typical` recording."""
        return iter(())


class ActionData(LightningDataModule):
    """Random clips for training, and fixed ones for scoring.

    A modality says how to `plan` its cache, and what its `training_set` and `scoring_set` are.

    Args:
        seed: Decides the order and the content of the training clips.
        self_supervised: Train on the unlabelled recordings too. And put the labelled ones in front
            of each scored split, for a nearest-neighbour classifier to look labels up in.
    """

    collate: Any = staticmethod(default_collate)

    def __init__(self, settings: Any, seed: int = 0, self_supervised: bool = False) -> None:
        super().__init__()
        self.settings, self.seed, self.self_supervised = settings, seed, self_supervised
        self.resumed_step, self.root = 0, settings.location

    def conversion(self) -> tuple[str, Any]:
        """The kind of the cache, and the settings that decide what a recording becomes."""
        raise NotImplementedError

    def plan(self) -> Plan:
        raise NotImplementedError

    def open(self, recording: Recording) -> Any:
        """Its content in the cache, as the settings' `read` would give it."""
        raise NotImplementedError

    def training_set(self, recordings: Sequence[Recording]) -> Dataset:
        """A clip and its label for each (epoch, place in `recordings`)."""
        raise NotImplementedError

    def scoring_set(self, recordings: Sequence[Recording], references: int) -> Dataset:
        """`Scored` batches of `recordings`, of which the first `references` are training's."""
        raise NotImplementedError

    @cached_property
    def catalogue(self) -> Catalogue:
        """The recordings. Asking for them builds whatever is missing from the cache."""
        settings, dataset, (kind, conversion) = (
            self.settings,
            self.settings.dataset,
            self.conversion(),
        )
        cache_dir = Path(settings.cache_dir or platformdirs.user_cache_dir("motion-pde"))
        folder = cache_dir.expanduser() / f"{kind}-v{FORMAT}-{key_of(conversion)}"
        plan = self.plan() if self.root.exists() else Plan([], [])
        for note in plan.notes:
            log.info("%s", note)
        index: Index | None
        if plan.sources:
            path = folder / index_name(dataset, plan.protocol, self.root)
            index = current_index(path, self.root, plan)
        else:
            any_root = bool(settings.cache_dir and not settings.root)
            index = detached_index(folder, dataset, settings.protocol, self.root, any_root)
        close_zips()
        # Beside loose recordings alone, a broken zip is taken for a stray file.
        zipped = any(source.member for source in plan.sources)
        broken = [LeftOut(source.path, BROKEN_ZIP, zipped) for source in plan.broken_zips]
        if index:
            return Catalogue(dataset, settings.protocol, folder, index, broken)
        if broken:
            raise InputError(f"{broken[0].path}: {BROKEN_ZIP}")
        if self.root.exists():
            raise dataset.absence(f"{self.root} holds no recording of {dataset.name}")
        raise dataset.absence(f"{dataset.name} is not at {self.root}, which does not exist")

    def recordings(self, split: Split) -> list[Recording]:
        """The labelled ones."""
        return [r for r in self.catalogue.recordings if r.label >= 0 and self._split_of(r) == split]

    def unlabelled(self) -> list[Recording]:
        """Those that may be trained on."""
        return [
            r for r in self.catalogue.recordings if r.label < 0 and self._split_of(r) == "train"
        ]

    def trained_on(self) -> list[Recording]:
        return [*self.recordings("train"), *(self.unlabelled() if self.self_supervised else [])]

    def examples(self) -> list[Recording]:
        """The training recordings, each as often as an epoch takes a clip from it."""
        return self.trained_on()

    def some_builds(self, recordings: Sequence[Recording]) -> list[Build]:
        some = recordings[:: len(recordings) // MEASURED + 1]
        return [self.settings.build(self.open(recording)) for recording in some]

    def references(self) -> list[Recording]:
        """The recordings in front of each scored split."""
        return self.recordings("train") if self.self_supervised else []

    def check(self, *needed: Split) -> None:
        """Refuse bad files, unless they are to be skipped, and a `needed` split that is empty."""
        bad = [f"\n  {file.path}: {file.reason}" for file in self.catalogue.left_out if file.bad]
        if bad and not self.settings.skip_bad_files:
            advice = "Mend or remove them, or pass --data.skip_bad_files true"
            raise InputError(f"{len(bad)} of the files cannot be used. {advice}:{''.join(bad)}")
        if self.settings.val_subjects and not any(r.subject for r in self.catalogue.recordings):
            raise InputError(f"--data.val_subjects: {self.root} does not say who performs")
        for split in needed:
            if not (self.trained_on() if split == "train" else self.recordings(split)):
                whose = f"subjects {self.settings.val_subjects}" if split == "val" else "split"
                raise InputError(f"{self.root} has no recording of the {split} {whose}")

    def train_dataloader(self) -> DataLoader:
        recordings = self.examples()
        size, bodies = self.settings.batch_size, [recording.bodies for recording in recordings]
        batches = OwnBatches(self.training_set(recordings), self.collate, bodies, *self._process)
        return self._loader(
            batches, ShuffledBatches(len(bodies), size, self.seed, self._batches_done)
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self.scoring_dataloader(split) if (split := self.settings.monitored) else []

    def test_dataloader(self) -> DataLoader:
        return self.scoring_dataloader("test")

    def scoring_dataloader(self, split: Split) -> DataLoader:
        references = self.references()
        groups = self.scoring_set([*references, *self.recordings(split)], len(references))
        return self._loader(OwnGroups(groups, *self._process))

    def _split_of(self, recording: Recording) -> Split:
        held_out = recording.side == "train" and recording.subject in self.settings.val_subjects
        return "val" if held_out else recording.side

    def _loader(self, batches: Dataset, order: ShuffledBatches | None = None) -> DataLoader:
        workers, on_gpu = self.settings.workers, False
        if self.trainer and self.trainer.strategy.root_device.type == "cuda":
            on_gpu = True
            if workers is None:
                workers = min(suggested_max_num_workers(self.trainer.num_devices), MOST_WORKERS)
        return DataLoader(
            batches,
            batch_size=None,
            sampler=order,
            num_workers=workers or 0,
            pin_memory=on_gpu,
            persistent_workers=bool(workers and order),
            worker_init_fn=leave_signals_to_parent,
        )

    @property
    def _process(self) -> tuple[int, int]:
        """This one's rank, and how many there are."""
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _batches_done(self) -> int:
        if self.trainer is None:
            return 0
        # Lightning starts the workers before it restores its own count of the steps.
        steps = max(self.trainer.global_step, self.resumed_step)
        return steps * self.trainer.accumulate_grad_batches
