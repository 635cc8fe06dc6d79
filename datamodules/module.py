"""What the DataModules of both modalities share: the root, the splits and the order of batches."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs
from lightning.pytorch import LightningDataModule
from lightning.pytorch.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, default_collate

from datamodules.batches import RankBatches, RankGroups, ShuffledBatches
from datamodules.cache import FORMAT
from datamodules.cache.building import current_index
from datamodules.cache.detached import detached_index
from datamodules.cache.index import Index, index_name
from datamodules.cache.plan import Content, Plan, key_of
from datamodules.catalogue import Catalogue, LeftOut, Recording
from datamodules.errors import InputError
from datamodules.outline import Outline
from datamodules.plugins import source_of
from datamodules.settings import Split
from datamodules.sources import Source, close_zips
from datamodules.workers import leave_signals_to_parent

BROKEN_ZIP = "truncated, or not a zip"
MOST_WORKERS = 8  # unless more are asked for
MEASURED = 100  # recordings that stand for a data set's outlines

log = logging.getLogger(__name__)


class ActionData(LightningDataModule):
    """Random clips for training, and fixed ones for scoring.

    A modality says how to fill its cache, and what its `training_set` and `scoring_set` are.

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

    def convert(self, source: Source) -> Content:
        """What the cache keeps of one raw recording."""
        raise NotImplementedError

    def plan_named(self) -> Plan:
        """Of a data set whose file names follow its description."""
        raise NotImplementedError

    def plan(self) -> Plan:
        if self.settings.dataset.is_own:
            return self.settings.survey().plan(self.settings.dataset, self.convert)
        return self.plan_named()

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
        settings, dataset = self.settings, self.settings.dataset
        kind, conversion = self.conversion()
        if dataset.readers:  # a reader that has been edited converts everything again
            conversion = conversion, dataset.readers, [*map(source_of, dataset.readers.values())]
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

    def some_outlines(self, recordings: Sequence[Recording]) -> list[Outline]:
        some = recordings[:: len(recordings) // MEASURED + 1]
        return [self.settings.outline(self.open(recording)) for recording in some]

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
        batches = RankBatches(self.training_set(recordings), self.collate, bodies, *self._process)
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
        return self._loader(RankGroups(groups, *self._process))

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
