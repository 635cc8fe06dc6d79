"""Whether a run folder holds the same experiment as a config, and on the same recordings."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from datamodules import plugins
from datamodules.catalogue import changed_files
from datamodules.errors import InputError
from datamodules.migrate import read_seen
from datamodules.selection import Needs, Selection
from datamodules.validation import Role, validated, value_at
from lightning_app.bundled import MODELS
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.settings import KERNELS
from lightning_app.config.sources import Rank
from lightning_app.config.stages import Stage, stages_of
from lightning_app.config.unread import unread_keys
from lightning_app.errors import DamagedError
from lightning_app.migrate import SHIPPED_BEFORE, missing_settings
from lightning_app.run.folder import RunFolder

if TYPE_CHECKING:
    from datamodules.module import ActionDataModule
    from lightning_app.config.resolution import RunConfig

# The Trainer's arguments that change what is learned.
LEARNING_IN_TRAINER = (
    "max_epochs",
    "min_epochs",
    "max_steps",
    "min_steps",
    "max_time",
    "fast_dev_run",
    "limit_train_batches",
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
)
# The names of Lightning's callbacks that change what is learned end in one of these.
LEARNING_CALLBACKS = ("EarlyStopping", "Averaging", "Scheduler", "Finetuning", "Pruning", "Timer")
MAX_LISTED = 8  # differences


def as_begun(config: "RunConfig", folder: RunFolder) -> "RunConfig":
    """Return the config without the defaults that have come since the run in a `folder` began.

    So the command that began a run under an earlier release still continues it.
    """
    stored = folder.read_config_as_written()
    if stored is None:
        return config
    given = {key for key, setting in config.origins.items() if setting.source.rank > Rank.WEIGHTS}

    def restored(settings: Any, earlier: Mapping[str, Any], prefix: str) -> Any:
        changes = {}
        for name, value in earlier.items():
            key = f"{prefix}.{name}"
            if hasattr(settings, name) and key not in given:
                is_group = isinstance(value, dict)
                changes[name] = restored(getattr(settings, name), value, key) if is_group else value
        return replace(settings, **changes)

    data = restored(config.data, missing_settings(stored["data"]), "data")
    model = restored(config.model, missing_settings(stored["model"]), "model")
    return replace(config, data=data, model=model)


def resumable_checkpoint(folder: RunFolder, config: "RunConfig") -> Checkpoint | None:
    """Return the checkpoint from which a run continues, if its folder has one.

    Raises:
        InputError: If the folder holds another experiment, or files that the run would spoil.
    """
    if folder.stages:
        raise InputError(f"--run_dir {folder.path} holds a chain. Choose another")
    stored = folder.read_config()
    if stored is None:
        folder.require_absent(*folder.own_files)
        return None

    found = differences(stored, config.to_stored()) + folder.changed_imports(plugins.sources())
    resumed = None if found else folder.read_checkpoint()
    if resumed and not _has_same_start(resumed, config.weights):
        found.append("it was started from other --model.weights")
    if found:
        more = f"; and {len(found) - MAX_LISTED} more" if len(found) > MAX_LISTED else ""
        listed = "; ".join(found[:MAX_LISTED]) + more
        raise InputError(
            f"--run_dir {folder.path} holds a different experiment: {listed}. "
            "Choose a new --run_dir, or continue that run with its config.yaml as the --config"
        )
    return resumed


def differences(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> list[str]:
    """Say in words how one stored config differs from another in what it learns."""
    before = {key: earlier[key] for key in ("modality", "stage")}
    now = {key: later[key] for key in ("modality", "stage")}
    if before == now:
        stage = stages_of(later["modality"])[later["stage"]]
        unread = unread_keys(stage, validated(stage.model, later["model"]))
        keys = [key for key in stage.types if key not in unread and not is_incidental(key, stage)]
        before, now = _recipe(earlier, keys), _recipe(later, keys)

    changed = [key for key in now | before if before.get(key) != now.get(key)]
    return [f"{key} was {before.get(key)}, now {now.get(key)}" for key in changed]


def is_incidental(key: str, stage: Stage) -> bool:
    """Whether a setting says where or how a run is carried out, and not what it learns."""
    return key in stage.keys_with(Role.INCIDENTAL) or key == f"model.{KERNELS}"


class RecordingSet(NamedTuple):
    """The recordings of a run or of a root.

    Attributes:
        place: The run's folder, or the root.
        files: The checksum of each file, if it is known.
    """

    place: Path
    fingerprint: str | None
    files: Mapping[str, str] | None

    @classmethod
    def of_selection(cls, selection: Selection) -> Self:
        catalogue = selection.catalogue
        return cls(selection.settings.location, catalogue.fingerprint, catalogue.files)

    @classmethod
    def of_finished(cls, folder: RunFolder) -> Self:
        return cls(folder.path, folder.read_result()["data"]["fingerprint"], folder.read_files())

    def require_same(self, other: "RecordingSet", same_split: bool = False) -> None:
        """Refuse other recordings. The same content in other files will do.

        Args:
            same_split: Whether to refuse the same files too, if they are read or split otherwise.
        """
        if self.fingerprint == other.fingerprint:
            return

        detail = ""
        if self.files and other.files:
            changes = changed_files(self.files, other.files)
            if not changes and not same_split:
                return
            detail = f" ({changes or 'the files are the same, and are read or split otherwise'})"
        raise InputError(
            f"{self.place} was run on other recordings than {other.place}{detail}. "
            "Put the files back, or choose a new folder for the runs"
        )


def require_unchanged(folder: RunFolder, data: "ActionDataModule") -> None:
    """Refuse a finished run whose root, if it is still there, now holds other recordings."""
    if not data.settings.location.exists():
        return
    finished = RecordingSet.of_finished(folder)
    # Without checksums only the fingerprint can be compared, so the split must be the run's own.
    seen = () if finished.files else (read_seen({"fingerprint": finished.fingerprint}),)
    finished.require_same(RecordingSet.of_selection(data.select(Needs(seen=seen))))


def _recipe(config: Mapping[str, Any], keys: list[str]) -> dict[str, Any]:
    """Return the values of some `keys`, and those of the Trainer's that change what is learned."""
    trainer = config["trainer"]
    recipe = {key: value_at(config, key) for key in keys}
    recipe |= {f"trainer.{name}": trainer.get(name) for name in LEARNING_IN_TRAINER}

    callbacks = trainer.get("callbacks") or []
    for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
        name = callback["class_path"].rpartition(".")[2]
        if name.endswith(LEARNING_CALLBACKS):
            arguments = callback.get("init_args") or {}
            recipe[f"trainer.callbacks.{name}"] = True
            recipe |= {f"trainer.callbacks.{name}.{key}": each for key, each in arguments.items()}
    return recipe


def _has_same_start(resumed: Checkpoint, weights: Path | None) -> bool:
    """Whether a run was started from these weights, which may have gone or been damaged since."""
    started_from = resumed.provenance.started_from
    if started_from in SHIPPED_BEFORE and weights in MODELS.files:
        return True
    try:
        if weights and weights.exists():
            return Checkpoint.read(weights).digest() == started_from
    except DamagedError:
        pass
    return bool(weights) == bool(started_from)
