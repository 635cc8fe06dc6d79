"""Which recordings a Trainer has been given, whether by a DataModule or by its loaders.

A Trainer remembers its last DataModule even if it is then given other loaders. So a task never asks
`trainer.datamodule`, and takes its `Selection` from the loader that it really runs on.
"""

from typing import Any, TypeVar

from lightning.pytorch import LightningDataModule, Trainer

from datamodules.batches import ScoringBatches, SelectedBatches, TrainingBatches
from datamodules.errors import InputError
from datamodules.module import ActionDataModule
from datamodules.selection import Needs, Selection
from datamodules.settings import DataSettings

Batches = TypeVar("Batches", bound=SelectedBatches)


def given_settings(trainer: Trainer) -> DataSettings | None:
    """Return the settings of the data in the running call, or None for a user's own loader."""
    given = _given(trainer)
    if isinstance(given, ActionDataModule):
        return given.settings
    batches = _batches_of(given)
    return None if batches is None else batches.selection.settings


def given_selection(trainer: Trainer, needs: Needs) -> Selection | None:
    """Return the selection of the running call, before its loaders are set up, if it has one."""
    given = _given(trainer)
    if isinstance(given, ActionDataModule):
        return given.select(needs)
    batches = _batches_of(given)
    return None if batches is None else batches.selection


def is_given_datamodule(trainer: Trainer) -> bool:
    """Return whether the running call has a DataModule, whose loaders will suit the task."""
    return isinstance(_given(trainer), ActionDataModule)


def training_loader(trainer: Trainer) -> Any:
    """Return the loader that `fit` trains on. Lightning is asked for it early, if need be."""
    trainer.fit_loop.setup_data()
    if trainer.train_dataloader is not None:
        return trainer.train_dataloader

    given = _given(trainer)  # a run of no steps sets up no loader
    return given.train_dataloader() if isinstance(given, LightningDataModule) else None


def scoring_loader(trainer: Trainer) -> Any:
    """Return the loader that is being scored."""
    return _only(trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders)


def trained_batches(trainer: Trainer) -> TrainingBatches | None:
    """Return the dataset that `fit` trains on, or None for a user's own loader."""
    misuse = "only a DataModule's train_dataloader() is trained on. Its others are for scoring"
    return _require_kind(training_loader(trainer), TrainingBatches, misuse)


def scored_batches(trainer: Trainer) -> ScoringBatches | None:
    """Return the dataset that is being scored, or None for a user's own loader."""
    misuse = "only a DataModule's val_dataloader() and test_dataloader() are scored"
    return _require_kind(scoring_loader(trainer), ScoringBatches, misuse)


def predicted_batches(trainer: Trainer) -> SelectedBatches | None:
    """Return the dataset that `predict` labels, or None for a user's own loader."""
    return _batches_of(trainer.predict_dataloaders)


def require_traceable(batch: Any, loader: Any) -> None:
    """Refuse a DataModule's batch that has come through a loader which hides its selection."""
    is_ours = isinstance(batch, dict) and ("number" in batch or "clips_per_recording" in batch)
    if is_ours and _batches_of(loader) is None:
        raise InputError(
            "this loader has a DataModule's batches, and hides which recordings they are of. Pass "
            "the DataModule's loader itself, or keep that as the attribute `dataset` of yours"
        )


def _given(trainer: Trainer) -> Any:
    """Return the DataModule or the loader of the running call. Lightning has no public way."""
    assert trainer.state.fn
    loop = getattr(trainer, f"{trainer.state.fn.value}_loop")
    return loop._data_source.instance


def _only(loaders: Any) -> Any:
    """Return the loader in a list of them. A task refuses any further one when it gets there."""
    return loaders[0] if isinstance(loaders, list | tuple) and loaders else loaders


def _batches_of(loader: Any) -> SelectedBatches | None:
    """Return the dataset of a DataModule's loader, even from within a `Subset` or a wrapper."""
    dataset = _only(loader)
    while dataset is not None and not isinstance(dataset, SelectedBatches):
        dataset = getattr(dataset, "dataset", None)
    return dataset


def _require_kind(loader: Any, kind: type[Batches], misuse: str) -> Batches | None:
    batches = _batches_of(loader)
    if batches is None or isinstance(batches, kind):
        return batches
    raise InputError(misuse)
