"""Every refusal of a Trainer, or of data, with which a task would give a wrong result."""

from collections.abc import Sequence

from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch import nn

from datamodules import plugins
from datamodules.errors import InputError
from datamodules.leaks import Seen
from datamodules.selection import Selection
from datamodules.settings import DataSettings
from datamodules.validation import Role, keys_with
from lightning_app.checkpoint import Provenance
from lightning_app.config.settings import HeadSettings, TaskSettings


def require_supported_trainer(trainer: Trainer) -> None:
    if trainer.precision in ("16-true", "bf16-true"):
        raise InputError("--trainer.precision: coordinates need 32 bits. Use bf16-mixed")
    if not isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy):
        raise InputError("--trainer.strategy: only one device and DDP are supported")
    if trainer.overfit_batches:  # type: ignore[attr-defined]
        raise InputError("--trainer.overfit_batches is not supported. Use limit_train_batches")

    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        monitor = str(getattr(callback, "monitor", ""))
        if monitor.startswith(("as_published/", "test/")):
            raise InputError(
                f"{type(callback).__name__} may not monitor {monitor}: a test score must never "
                "choose a checkpoint. Hold out --data.val_subjects, and monitor val/accuracy"
            )


def spawns(trainer: Trainer) -> bool:
    """Whether a Trainer's processes get a copy of the task, and do not run the whole script."""
    return getattr(trainer.strategy, "_start_method", "popen") != "popen"


def require_matching_data(
    settings: TaskSettings,
    data: DataSettings,
    num_classes: int | None,
    clip_shape: Sequence[int] | None,
) -> None:
    """Refuse data that does not fit a task, whose `num_classes` and `clip_shape` may be open."""
    if data.modality != settings.modality:
        raise InputError(f"{data.modality} data cannot be used by a {settings.modality} task")
    if data.untrimmed != settings.is_detector:
        raise InputError(f"this task needs data with untrimmed={settings.is_detector}")
    if settings.modality == "skeleton" and clip_shape and tuple(clip_shape) != data.clip_shape:
        raise InputError(f"clip_shape is {tuple(clip_shape)}, and the data's is {data.clip_shape}")
    if not isinstance(settings, HeadSettings):
        return

    if not has_classes_to_tell_apart(data):
        raise data.dataset.absence(f"{data.location} needs labelled recordings of two classes")
    found = len(data.dataset.classes)
    if num_classes not in (None, found):
        raise InputError(f"num_classes is {num_classes}, and the data has {found}")


def has_classes_to_tell_apart(data: DataSettings) -> bool:
    """Whether the data has two classes, or one that a detector can tell from no action."""
    return len(data.dataset.classes) >= (1 if data.untrimmed else 2)


def require_imported_losses(settings: TaskSettings, task: nn.Module) -> None:
    """Refuse to train without a class of the user's that the loss needs."""
    for setting, part in (("loss_term", "user_term"), ("objective", "user_objective")):
        path = getattr(settings, setting, None)
        if path and not hasattr(task, part):
            plugins.find(path)  # which names the missing --import
            raise InputError(f"{path} was not imported when the task was made. Pass the class")


def require_trainable(
    settings: TaskSettings, seen: tuple[Seen, ...], selection: Selection, world_size: int
) -> None:
    """Refuse recordings that a task cannot be trained on, or could not be scored on afterwards."""
    data = selection.settings
    selection.require_recordings("train")
    selection.require_batch(world_size)
    selection.require_unseen(data.scored_split, seen)
    if getattr(settings, "temporal_head", 0) and data.clips_per_batch < 2:
        raise InputError("--data.batch_size: --model.temporal_head needs at least 2 clips")
    if settings.loss_term and selection.guessed() and data.batch_size < 3:
        raise InputError(
            "--data.batch_size: with --model.self_training, a batch needs at least 3 recordings "
            "for one of them to have the label that --model.loss_term takes"
        )


def require_scorable(settings: TaskSettings, provenance: Provenance, selection: Selection) -> None:
    """Refuse recordings whose classes, joints or windows are not those that the weights learned."""
    dataset = selection.settings.dataset
    learned = provenance.dataset.get("classes", dataset.classes)
    if isinstance(settings, HeadSettings) and learned != dataset.classes:
        raise InputError(f"the model knows other classes than those of {dataset.name}")
    require_same_joints(provenance, selection.settings)

    # A loader that was made by hand has not been told the durations that a detector learned with.
    durations = (provenance.data or {}).get("durations")
    if durations and not selection.needs.durations and durations != selection.settings.durations:
        raise InputError(
            f"the detector was trained with the durations {durations}, and this loader has "
            f"{selection.settings.durations}. Pass its DataModule, or give that these durations"
        )


def require_same_joints(provenance: Provenance, data: DataSettings) -> None:
    layout = provenance.dataset.get("layout")
    if provenance.data and layout != getattr(data.dataset, "layout", None):
        raise InputError(f"the model learned the joint layout {layout}. Pass it as weights instead")


def clip_warnings(provenance: Provenance, data: DataSettings) -> list[str]:
    """Name each setting in which the data's clips differ from those that the weights learned on."""
    if not provenance.data:
        return []
    return [
        f"the model was trained with {key} {provenance.data.get(key)}, not {getattr(data, key)}"
        for key in keys_with(type(data), Role.CLIP)
        if provenance.data.get(key) != getattr(data, key)
    ]
