"""The DataModules: from settings to a catalogue, and from a task's selection of it to loaders."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, replace
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, get_type_hints

from lightning.pytorch import LightningDataModule, Trainer
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler, Sampler

from datamodules.batches import (
    Position,
    ScoringBatches,
    SelectedBatches,
    ShuffledBatches,
    TrainingBatches,
    WholeRecordings,
)
from datamodules.cache import cache_home
from datamodules.catalogue import Catalogue
from datamodules.corpus import Corpus
from datamodules.description import CUSTOM_DATASETS, Description, built_in, custom_defaults
from datamodules.errors import InputError
from datamodules.listing.rows import Split
from datamodules.preprocessor import Preprocessor
from datamodules.selection import Needs, Selection
from datamodules.settings import DataSettings, PointDataSettings, SkeletonDataSettings, overlaid
from datamodules.validation import Role, keys_with, to_plain, validated
from datamodules.workers import default_workers, leave_signals_to_parent

DatasetArgument = str | Mapping[str, Any] | Description

# The settings that decide which recordings there are. Changing any other keeps the catalogue.
CATALOGUE_SETTINGS = ("dataset", "root", "cache_dir", "protocol", "val_subjects", "untrimmed")

# A user's depth starts from the shipped model, so by default its clips have that model's pace.
SHIPPED_MODELS_PACE = {"frame_stride": 2, "resample_to": 15}

log = logging.getLogger(__name__)


class ActionDataModule(LightningDataModule):
    """Makes loaders of random clips for training, and of fixed clips for scoring.

    Each field of `settings_class` is a keyword of the constructor, and an attribute that may be
    read or set. A task never changes a DataModule. It has an attribute `needs`, and the loaders
    serve the `Selection` for those needs.

    Args:
        dataset: A built-in data set's name, or a description. A description of your own recordings
            needs only the keys that differ from the defaults, such as `{"layout": "utd"}`, and may
            be left out.
        **settings: The other settings. A group, such as `augmentation`, may be a dict.

    Raises:
        SettingError: If a setting is unknown or out of its range.
    """

    settings_class: ClassVar[type[DataSettings]]

    def __init__(self, dataset: DatasetArgument | None = None, **settings: Any) -> None:
        super().__init__()
        self._arguments = to_plain(settings if dataset is None else {"dataset": dataset} | settings)
        self._last_needs = Needs()
        self._resumed_step = 0
        self._logged_note = ""
        self._catalogue: Catalogue | None = None
        self._selections: dict[tuple[Needs, int], Selection] = {}
        self._discover(self._settings_from(self._arguments))

        # A whole set of settings, as from a checkpoint, holds the unread ones too.
        if len(self._arguments) < len(fields(self.settings_class)):
            self._warn_if_unread(self._arguments)

    @classmethod
    def from_settings(cls, settings: DataSettings) -> Self:
        """Return a DataModule with exactly these settings."""
        return cls(**to_plain(settings))

    @property
    def settings(self) -> DataSettings:
        """All the settings, with the name, classes and layout that the recordings have."""
        return self._settings

    @property
    def preprocessor(self) -> Preprocessor:
        """The preprocessor that turns these recordings into clips."""
        return self.settings.make_preprocessor()

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of their labels."""
        return self.settings.dataset.classes

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    @property
    def clip_shape(self) -> tuple[int, int]:
        """The frames in a clip, and the points or joints in a frame."""
        return self.settings.clip_shape

    # The recordings

    @property
    def catalogue(self) -> Catalogue:
        """All the recordings. The first use builds whatever is missing from the cache."""
        if self._catalogue is None:
            corpus = _corpus(self.settings, *self._folders)
            self._catalogue = corpus.catalogue(self.settings.val_subjects)
        return self._catalogue

    @catalogue.setter
    def catalogue(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._selections = {}

    def select(self, needs: Needs | None = None) -> Selection:
        """Return what a task with these needs trains on and is scored on.

        Args:
            needs: By default, those of a classifier that starts from scratch.
        """
        needs = needs or Needs()
        seed = global_seed()
        if (needs, seed) not in self._selections:
            self._selections[needs, seed] = Selection(self.settings, self.catalogue, needs, seed)
        selection = self._selections[needs, seed]

        note = selection.catalogue.sides.note
        if note and note != self._logged_note:
            log.info("%s", note)
            self._logged_note = note
        return selection

    @property
    def selection(self) -> Selection:
        """The selection for the running Trainer's task or, between runs, for the last task."""
        if trainer := self._running_trainer:
            self._last_needs = getattr(trainer.lightning_module, "needs", Needs())
        return self.select(self._last_needs)

    # Lightning's hooks

    def prepare_data(self) -> None:
        """Build whatever is missing from the cache."""
        self.catalogue  # noqa: B018

    def setup(self, stage: str) -> None:
        """Give every rank the catalogue, and refuse files that cannot be used."""
        trainer = self._running_trainer
        if trainer and trainer.world_size > 1:
            self._share_catalogue(trainer)
        self.catalogue.require_usable_files(self.settings.skip_bad_files)

    def teardown(self, stage: str) -> None:
        self._resumed_step = 0

    def state_dict(self) -> dict[str, Any]:
        return {"global_step": self.trainer.global_step if self.trainer else 0}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._resumed_step = state_dict["global_step"]

    def train_dataloader(self, needs: Needs | None = None) -> DataLoader:
        """Return the loader of this rank's part of each training batch.

        Args:
            needs: By default, those of the Trainer's task.
        """
        selection = self.select(needs) if needs else self.selection
        selection.require_recordings("train")
        selection.require_batch(self._position().world_size)

        examples, seed = selection.examples, selection.seed
        groups = len(examples.epoch) - len(examples.guessed), len(examples.guessed)
        size = self.settings.batch_size
        order = ShuffledBatches(len(examples), size, seed, self._position, groups)
        return self._loader(TrainingBatches(selection), order, persistent=True)

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        """Return the loader of the split that is monitored during training, if there is one."""
        if split := self.settings.monitored_split:
            return self.scoring_dataloader(split)
        if self.trainer and self.trainer.state.fn == "validate":
            raise InputError("there is nothing to validate on without val_subjects")
        return []

    def test_dataloader(self) -> DataLoader:
        """Return the loader of the test split."""
        return self.scoring_dataloader("test")

    def predict_dataloader(self) -> DataLoader:
        """Return a loader of the scored split, in which no recording is cut across batches."""
        batches = ScoringBatches(self.selection, self.settings.scored_split)
        return self._loader(WholeRecordings(batches))

    def scoring_dataloader(self, split: Split, needs: Needs | None = None) -> DataLoader:
        """Return the loader of this rank's share of the batches that a split is scored on.

        For a task that learns without labels, the labelled training recordings come first, as the
        references in which it looks labels up.

        Args:
            split: The split to score.
            needs: By default, those of the Trainer's task.
        """
        selection = self.select(needs) if needs else self.selection
        batches = ScoringBatches(selection, split, with_references=not selection.needs.labels)

        trainer = self._running_trainer
        if not trainer or trainer.world_size == 1:
            return self._loader(batches)
        share: Sampler = DistributedSampler(
            batches, trainer.world_size, trainer.global_rank, shuffle=False
        )
        return self._loader(batches, share)

    def workers_under(self, trainer: Trainer | None) -> int:
        """Return the number of loader processes that each of a Trainer's devices gets."""
        if self.settings.workers is None and trainer and _is_on_gpu(trainer):
            return default_workers(trainer.num_devices)
        return self.settings.workers or 0

    # From arguments to settings

    def _settings_from(self, arguments: Mapping[str, Any]) -> DataSettings:
        """Lay plain `arguments` over the defaults, which differ for a user's own recordings."""
        modality = self.settings_class.modality
        dataset = arguments.get("dataset", {})
        if isinstance(dataset, str):
            dataset = built_in(dataset, modality)

        defaults: dict[str, Any] = {}
        if isinstance(dataset, Mapping) and dataset.get("pattern") is None:
            defaults = custom_defaults(modality, bool(arguments.get("untrimmed")))
            if modality == "point_cloud" and "frame_stride" not in arguments:
                defaults |= SHIPPED_MODELS_PACE
            defaults["dataset"] = built_in(CUSTOM_DATASETS[modality], modality)
        return validated(self.settings_class, overlaid(defaults, {**arguments, "dataset": dataset}))

    def _change(self, name: str, value: Any) -> None:
        """Set one setting. A value that is refused changes nothing."""
        arguments = self._arguments | {name: to_plain(value)}
        settings = self._settings_from(arguments)
        if name in CATALOGUE_SETTINGS:
            self._discover(settings)
        else:
            self._adopt(settings.completed(self.settings.dataset))
        self._arguments = arguments
        self._warn_if_unread([name])

    def _warn_if_unread(self, names: Iterable[str]) -> None:
        """Warn of those settings that are only for the other kind of recordings."""
        untrimmed = self.settings.untrimmed
        role = Role.TRIMMED_ONLY if untrimmed else Role.UNTRIMMED_ONLY
        for name in sorted(set(names) & set(keys_with(self.settings_class, role))):
            log.warning("Warning: %s has no effect with untrimmed=%s.", name, untrimmed)

    def _discover(self, settings: DataSettings) -> None:
        """Adopt `settings`, with whatever their description leaves to the recordings."""
        # The paths are fixed now, so that a later change of the working folder does no harm.
        folders = settings.location.absolute(), cache_home(settings.cache_dir)
        dataset = _completed_description(settings, *folders)

        self._folders = folders
        self._catalogue = None
        self._adopt(settings.completed(dataset))

    def _adopt(self, settings: DataSettings) -> None:
        self._settings = settings
        self._selections = {}
        self.save_hyperparameters(to_plain(settings))

    # Ranks and loaders

    @property
    def _running_trainer(self) -> Trainer | None:
        """The Trainer while it runs. A loader may also be asked for by hand, after it has ended."""
        return self.trainer if self.trainer and self.trainer.state.status == "running" else None

    def _position(self) -> Position:
        if trainer := self._running_trainer:
            # Lightning starts the workers before it restores its own count of the steps.
            steps = max(trainer.global_step, self._resumed_step)
            batches = steps * trainer.accumulate_grad_batches
            return Position(trainer.global_rank, trainer.world_size, batches)
        if distributed.is_available() and distributed.is_initialized():
            return Position(distributed.get_rank(), distributed.get_world_size())
        return Position()

    def _share_catalogue(self, trainer: Trainer) -> None:
        """Take the catalogue of this node's first rank, which alone has listed the files."""
        is_first = trainer.local_rank == 0
        catalogues: list[Any] = [None] * trainer.world_size
        distributed.all_gather_object(catalogues, self.catalogue if is_first else None)

        if len({catalogue.fingerprint for catalogue in catalogues if catalogue}) > 1:
            raise InputError("--data.root: not all nodes find the same recordings there")
        if not is_first:
            self.catalogue = catalogues[trainer.global_rank - trainer.local_rank]

    def _loader(
        self, batches: SelectedBatches, order: Sampler | None = None, persistent: bool = False
    ) -> DataLoader:
        # The recordings have passed every check, and their shards are about to be read.
        batches.selection.catalogue.cache.confirm()
        batches.selection.catalogue.cache.reserve()

        workers = self.workers_under(self.trainer)
        return DataLoader(
            batches,
            batch_size=None,
            sampler=order,
            num_workers=workers,
            pin_memory=bool(self.trainer and _is_on_gpu(self.trainer)),
            persistent_workers=persistent and workers > 0,
            worker_init_fn=leave_signals_to_parent,
        )


def global_seed() -> int:
    """Return the seed of Lightning's `seed_everything`, or 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def _corpus(settings: DataSettings, root: Path, home: Path) -> Corpus:
    """Return the recordings under `root` as they are now, with their cache in `home`."""
    any_root = bool(settings.cache_dir and not settings.root)
    preprocessor = settings.make_preprocessor()
    return Corpus(preprocessor, root, settings.protocol, home, any_root, settings.untrimmed)


def _completed_description(settings: DataSettings, root: Path, home: Path) -> Description:
    """Return the description, with the layout, name and classes that it leaves to the data."""
    dataset, preprocessor = settings.dataset, settings.make_preprocessor()
    corpus = _corpus(settings, root, home)
    if not preprocessor.knows_layout:
        if sources := corpus.sources():
            dataset = preprocessor.discover_layout(sources)
        elif stored := corpus.stored_description():
            dataset = stored
        else:
            raise corpus.absence() or dataset.absence(f"{root} holds no recording")
        corpus = _corpus(replace(settings, dataset=dataset), root, home)
    elif dataset.is_custom:
        preprocessor.require_data_set(corpus.sources())

    classes = dataset.classes or corpus.classes()
    return replace(dataset, name=dataset.name or root.name, classes=classes)


def _is_on_gpu(trainer: Trainer) -> bool:
    return trainer.strategy.root_device.type == "cuda"


ModuleClass = TypeVar("ModuleClass", bound=type[ActionDataModule])


def _exposing_settings(cls: ModuleClass) -> ModuleClass:
    """Make each setting of a DataModule an attribute, and a keyword in its signature.

    `help`, editors and `load_from_checkpoint` read the signature. It is made from the settings
    class, so that no setting is declared twice.
    """
    settings_class = cls.settings_class
    types = get_type_hints(settings_class)
    parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    for field in fields(settings_class):
        setattr(cls, field.name, _setting_property(field.name))
        default = field.default if field.default_factory is MISSING else field.default_factory()
        parameter = Parameter(
            field.name, Parameter.KEYWORD_ONLY, default=default, annotation=types[field.name]
        )
        if field.name == "dataset":
            parameter = parameter.replace(
                kind=Parameter.POSITIONAL_OR_KEYWORD,
                default=None,
                annotation=DatasetArgument | None,
            )
        parameters.append(parameter)

    def __init__(
        self: ActionDataModule, dataset: DatasetArgument | None = None, **settings: Any
    ) -> None:
        ActionDataModule.__init__(self, dataset, **settings)

    __init__.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    __init__.__qualname__ = f"{cls.__name__}.__init__"
    cls.__init__ = __init__  # type: ignore[method-assign]
    return cls


def _setting_property(name: str) -> property:
    return property(
        lambda data: getattr(data.settings, name), lambda data, value: data._change(name, value)
    )


@_exposing_settings
class PointCloudDataModule(ActionDataModule):
    """Depth or point cloud recordings. It trains on windows of each, and scores all windows.

    The arguments are the `--data.*` flags, which `PointDataSettings` and `DataSettings` describe.
    For your own recordings, those that you leave out are as in `depth-folder.yaml`.
    """

    settings_class = PointDataSettings


@_exposing_settings
class SkeletonDataModule(ActionDataModule):
    """Skeleton recordings. It trains on one random crop of each, and scores its middle 95%.

    The arguments are the `--data.*` flags, which `SkeletonDataSettings` and `DataSettings`
    describe. For your own recordings, those that you leave out are as in `skeleton-folder.yaml`.
    """

    settings_class = SkeletonDataSettings


def make_datamodule(settings: DataSettings) -> ActionDataModule:
    """Return the DataModule of the settings' modality."""
    kind = SkeletonDataModule if settings.modality == "skeleton" else PointCloudDataModule
    return kind.from_settings(settings)
