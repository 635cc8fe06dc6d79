"""From the sources of settings to the `RunConfig` of a run, of a chain or of a scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from datamodules.errors import InputError
from datamodules.settings import DataSettings
from datamodules.validation import to_plain
from lightning_app.bundled import MODELS
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.keys import DATASET, Setting
from lightning_app.config.merge import Merged, merge
from lightning_app.config.settings import TaskSettings
from lightning_app.config.sources import Rank, SettingSource, python_source
from lightning_app.config.stages import Stage, chosen_stage
from lightning_app.config.trained import (
    WEIGHTS,
    merge_for_scoring,
    merge_with_weights,
    weights_source,
)
from lightning_app.config.trainer_arguments import (
    LIGHTNING_DEFAULTS,
    OUR_DEFAULTS,
    trainer_settings,
)
from lightning_app.config.unread import Usage, absent_parts, require_read, unread_keys, usage_of
from lightning_app.migrate import FORMAT


@dataclass(frozen=True)
class RunConfig:
    """Everything that decides one run.

    Attributes:
        data: The DataModule's settings. What a description leaves to be found in the recordings,
            such as the classes of a user's own folder, is filled in by `run.assembly.completed`.
        model: The task's settings.
        trainer: The arguments of Lightning's Trainer, as plain values.
        origins: For each dotted key that a source gave, the setting that won.
        usage: Which of the user's own settings the run reads.
    """

    stage: Stage
    seed: int
    data: DataSettings
    model: TaskSettings
    trainer: dict[str, Any]
    origins: dict[str, Setting] = field(compare=False, repr=False)
    usage: Usage = field(compare=False, repr=False)

    @property
    def weights(self) -> Path | None:
        """The file of the starting weights, if the run has any."""
        return MODELS.path(self.model.weights) if self.model.weights else None

    def to_plain(self) -> dict[str, Any]:
        """Return the config as `--print_config` shows it."""
        absent = absent_parts(self.model)
        model = {key: value for key, value in to_plain(self.model).items() if key not in absent}
        return {
            "modality": self.stage.modality,
            "stage": self.stage.name,
            "seed_everything": self.seed,
            "data": to_plain(self.data),
            "model": model,
            "trainer": self.trainer,
        }

    def to_stored(self) -> dict[str, Any]:
        """Return the config as a run's `config.yaml` holds it.

        That leaves out the Trainer's arguments at their defaults, as Lightning may drop them.
        """
        trainer = {
            name: value
            for name, value in self.trainer.items()
            if name in OUR_DEFAULTS or value != LIGHTNING_DEFAULTS[name]
        }
        return {"format": FORMAT, **self.to_plain(), "trainer": trainer}


def resolve(sources: Sequence[SettingSource]) -> RunConfig:
    """Return the config of one run. It reads the starting weights, and none of the recordings.

    A command passes the configs of all its runs to `require_all_read`.
    """
    return _config_of(merge_with_weights(sources, chosen_stage(sources)))


def resolve_after(
    sources: Sequence[SettingSource], earlier: RunConfig, checkpoint: Path
) -> RunConfig:
    """Return the config of a run that starts from the `checkpoint` that an `earlier` run writes.

    The checkpoint need not exist yet, because the earlier run's config says what it will bring.
    """
    stage = chosen_stage(sources)
    if stage.modality != earlier.stage.modality:
        raise InputError(
            "a run and its starting weights must both be for point clouds, or both for skeletons"
        )

    model, data = to_plain(earlier.model), to_plain(earlier.data.completed(earlier.data.dataset))
    brought = weights_source(checkpoint, earlier.stage, model, data)
    named = python_source({WEIGHTS: str(checkpoint)}, Rank.RUN)
    return _config_of(merge([*sources, brought, named], stage))


def resolve_chain(
    stages: Sequence[Sequence[SettingSource]], shared: Sequence[SettingSource], top: Path
) -> list[tuple[RunConfig, Path]]:
    """Return the config and the folder of each stage of a chain, whose own folder is `top`.

    Args:
        stages: The sources that each stage has of its own.
        shared: The sources that all stages have. A stage's own files win over the shared files.
    """
    plan: list[tuple[RunConfig, Path]] = []
    for number, own in enumerate(stages, 1):
        sources = [*shared, *own]
        if plan:
            earlier, folder = plan[-1]
            sources += _sources_of_weights(plan[0][0])
            config = resolve_after(sources, earlier, folder / "last.ckpt")
        else:
            config = resolve(sources)
        plan.append((config, top / f"{number}-{config.stage.name}"))
    return plan


def resolve_for_scoring(checkpoint: Checkpoint, sources: Sequence[SettingSource]) -> RunConfig:
    """Return the config with which a checkpoint is scored, on its own data or on the user's."""
    config = _config_of(merge_for_scoring(checkpoint, sources))
    require_all_read([config])
    return replace(config, seed=checkpoint.provenance.seed)  # which chose among few labels


def require_all_read(configs: Sequence[RunConfig]) -> None:
    """Refuse a setting that the user gave, and that none of a command's runs reads."""
    require_read([config.usage for config in configs])


def _sources_of_weights(config: RunConfig) -> list[SettingSource]:
    """Return what a run's starting weights have brought, as a list of one source or of none.

    A chain's first weights may bring more than its first stage has, such as a temporal head.
    """
    sources = [setting.source for setting in config.origins.values()]
    return [source for source in sources if source.rank == Rank.WEIGHTS][:1]


def _config_of(merged: Merged) -> RunConfig:
    trainer = trainer_settings(merged.offered)
    if not any(key.startswith(DATASET) for key in merged.winners):
        raise InputError(
            "no data set is described. For your own recordings, pass --config with "
            "skeleton-folder.yaml, depth-folder.yaml or points-folder.yaml. For a benchmark, pass "
            "its config, such as --config msr.yaml"
        )

    data, model = merged.data(), merged.model()
    usage = usage_of(merged, unread_keys(merged.stage, model))

    # These paths must hold from any folder, and a shipped model's name in any installation.
    data = replace(data, root=_absolute(data.root), cache_dir=_absolute(data.cache_dir))
    if model.weights and MODELS.path(model.weights) == Path(model.weights):
        model = replace(model, weights=_absolute(model.weights))
    return RunConfig(merged.stage, merged.seed(), data, model, trainer, merged.winners, usage)


def _absolute(path: str | None) -> str | None:
    return str(Path(path).expanduser().absolute()) if path else None
