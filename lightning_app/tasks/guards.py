"""The Trainers and the data with which a task would give a wrong result."""

from collections.abc import Sequence

from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from datamodules.errors import InputError
from datamodules.module import ActionDataModule
from lightning_app.storage.checkpoints import Provenance
from motion_pde.solver import SolverSettings


def check_trainer(trainer: Trainer) -> None:
    if trainer.precision in ("16-true", "bf16-true"):
        raise InputError("--trainer.precision: coordinates need 32 bits. Use bf16-mixed")
    if not isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy):
        raise InputError("--trainer.strategy: only one device and DDP are supported")
    if trainer.overfit_batches:  # type: ignore[attr-defined]
        raise InputError("--trainer.overfit_batches is not supported. Use limit_train_batches")
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if str(monitor := getattr(callback, "monitor", "")).startswith(("as_published/", "test/")):
            raise InputError(
                f"{type(callback).__name__} may not monitor {monitor}: a test score must never "
                "choose a checkpoint. Hold out --data.val_subjects, and monitor val/accuracy"
            )


def spawns(trainer: Trainer) -> bool:
    """Whether its processes get a copy of the task, and do not run the whole script."""
    return getattr(trainer.strategy, "_start_method", "popen") != "popen"


def check_data(
    data: ActionDataModule, modality: str, classes: int | None, clip_shape: Sequence[int] | None
) -> None:
    """Refuse data that does not fit a network of this many `classes` and this `clip_shape`."""
    if data.preprocessor.modality != modality:
        raise InputError(f"a {type(data).__name__} does not feed a {modality} task")
    if classes is not None and data.num_classes + data.untrimmed < 2:
        raise data.description.absence(f"{data.location} needs labelled recordings of two classes")
    if classes not in (None, data.num_classes):
        raise InputError(f"num_classes is {classes}, and the data has {data.num_classes}")
    if modality == "skeleton" and clip_shape and tuple(clip_shape) != data.clip_shape:
        raise InputError(f"clip_shape is {tuple(clip_shape)}, and the data's is {data.clip_shape}")


def check_pde_loss(settings: SolverSettings, data: ActionDataModule, alone: bool) -> list[str]:
    """Warn of what weakens the loss or has no effect on it. It is `alone` in pretraining."""
    warnings = [f"--model.{k} has no effect, because {why}" for k, why in settings.without_effect()]
    if settings.pde_loss == "paper":
        return warnings
    if data.frames == 1 and (alone or data.clips_per_batch == 1):
        raise InputError("--data.frames: the PDE loss needs at least 2 frames to see a motion")
    if alone and data.views == 1:
        warnings.append("with --data.clips_per_recording 1, pretraining has no other view to learn")
    if alone and data.batch_size == 1:
        warnings.append("with --data.batch_size 1, pretraining has no recordings to tell apart")
    return warnings


def check_meaning(provenance: Provenance, data: ActionDataModule, has_heads: bool) -> list[str]:
    """Refuse data of other classes or joints than the weights learned. Warn of other clips."""
    if not provenance.data:
        return []
    learned = provenance.dataset
    if has_heads and learned["classes"] != data.classes:
        raise InputError(f"the model knows other classes than {data.description.name}'s")
    if (layout := learned.get("layout")) != getattr(data.description, "layout", None):
        raise InputError(f"the model learned the joint layout {layout}. Pass it as weights instead")
    return [
        f"the model was trained with {key} {before}, not {getattr(data, key)}"
        for key in ("frames", "points", "frame_stride", "resample_to", "normalisation")
        if (before := provenance.data.get(key)) != getattr(data, key, None)
    ]
