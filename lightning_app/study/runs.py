"""One run of a study: its resolved configs, its folder, and how far it has come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from datamodules import plugins
from datamodules.errors import InputError
from datamodules.validation import Role
from lightning_app.config.keys import declared_key
from lightning_app.config.resolution import (
    RunConfig,
    require_all_read,
    resolve,
    resolve_after,
    resolve_chain,
)
from lightning_app.config.sources import Rank, SettingSource, file_sources
from lightning_app.config.unread import unread_keys
from lightning_app.errors import DamagedError
from lightning_app.run.assembly import completed, make_data
from lightning_app.run.folder import RunFolder
from lightning_app.run.result import Result
from lightning_app.run.sameness import RecordingSet, require_unchanged, resumable_checkpoint
from lightning_app.study.arguments import Arguments, named_flags


class RunStage(NamedTuple):
    """One `fit` within a run. Only a chain has several."""

    config: RunConfig
    folder: Path


class Status(NamedTuple):
    """What a run's folder holds.

    Attributes:
        result: The run's result, if it has finished.
        damage: A message that says which of its files is damaged, if one is.
    """

    result: Result | None = None
    damage: str | None = None

    @property
    def is_to_do(self) -> bool:
        return self.result is None and self.damage is None


@dataclass(frozen=True, eq=False)
class Run:
    """One `fit` or `chain` of a study, with every setting decided.

    Attributes:
        name: Runs of one name differ only in their seed, fold or trial, and cost about the same.
        imports: The files and modules that its process imports.
        process_flags: Further flags of its process, such as `--wandb`.
        after: The run whose weights it starts from, if any.
    """

    name: str
    folder: Path
    stages: tuple[RunStage, ...]
    imports: tuple[str, ...] = ()
    process_flags: tuple[str, ...] = ()
    after: "Run | None" = None

    @property
    def config(self) -> RunConfig:
        """The config of the last stage, which gives the run's result."""
        return self.stages[-1].config

    @property
    def is_chain(self) -> bool:
        return self.stages[0].folder != self.folder

    @property
    def log_file(self) -> Path:
        """The file beside the run's folder that takes the messages of its process."""
        return self.folder.with_name(f"{self.folder.name}.log")

    def read_status(self) -> Status:
        """Return what the run's folder holds now.

        Raises:
            InputError: If the folder holds another experiment.
        """
        if not self.folder.exists():
            return Status()

        top = RunFolder(self.folder)
        try:
            for config, folder in self.stages:
                resumable_checkpoint(RunFolder(folder), config)
            return Status(result=top.read_result() if top.result.exists() else None)
        except DamagedError as error:
            return Status(damage=str(error))


@dataclass(frozen=True)
class Experiment:
    """The settings of a run before they are resolved, to which a seed or a fold can be added.

    Attributes:
        sources: The ranked sources that every stage has.
        chain: The further sources of each stage, if the experiment is a chain.
    """

    sources: tuple[SettingSource, ...]
    chain: tuple[list[SettingSource], ...] = ()
    imports: tuple[str, ...] = ()
    process_flags: tuple[str, ...] = ()

    @classmethod
    def of(cls, sources: Sequence[SettingSource], *command_lines: Arguments) -> Self:
        """Return the experiment with these `sources`, and with all else from the command lines."""
        return cls(
            sources=tuple(sources),
            chain=tuple(file_sources([name]) for line in command_lines for name in line.stages),
            imports=tuple(name for line in command_lines for name in line.imports),
            process_flags=tuple(flag for line in command_lines for flag in line.process_flags),
        )

    def varied(self, key: str, value: object) -> Self:
        """Return the experiment with one setting that overrules every other source."""
        source = named_flags(f"the run's {key}", [(key, str(value))], Rank.RUN)
        return replace(self, sources=(*self.sources, source))

    def plan(self, name: str, folder: Path, after: Run | None = None) -> Run:
        """Return the experiment as a run in `folder`. This resolves its settings, once and for all.

        Raises:
            InputError: If a setting is wrong. The message names the run.
        """
        plugins.allow(self.imports)
        try:
            if self.chain:
                resolved = resolve_chain(self.chain, self.sources, folder)
            elif after:
                weights = RunFolder(after.folder).checkpoint
                resolved = [(resolve_after(self.sources, after.config, weights), folder)]
            else:
                resolved = [(resolve(self.sources), folder)]
            stages = tuple(RunStage(completed(config), path) for config, path in resolved)
        except InputError as error:
            raise InputError(f"the run {folder.name}: {error}") from error
        return Run(name, folder, stages, self.imports, self.process_flags, after)


def require_settings_read(runs: Sequence[Run]) -> None:
    """Refuse a setting of the user's, or a flag in a table or a sweep file, that no run reads."""
    configs = [stage.config for run in runs for stage in run.stages]
    require_all_read(configs)

    read, reasons = set(), {}
    for config in configs:
        unread = unread_keys(config.stage, config.model)
        for key, setting in config.origins.items():
            if _is_study_flag(key, setting.source, config):
                flag = f"{setting.source.name}: {setting}"
                why = unread.get(declared_key(key, config.stage.modality))
                if why:
                    reasons[flag] = why.reason
                else:
                    read.add(flag)

    for flag, reason in reasons.items():
        if flag not in read:
            raise InputError(f"{flag} {reason}")


def survey(runs: Sequence[Run]) -> dict[Run, Status]:
    """Return the status of each run.

    Raises:
        InputError: If a folder holds another experiment, or the finished runs on one data set had
            other recordings than each other or than its root has now. Their splits may differ.
    """
    statuses = {run: run.read_status() for run in runs}

    first_on_dataset: dict[tuple[str, str], RecordingSet] = {}
    for run, (result, _) in statuses.items():
        if result is None:
            continue
        folder = RunFolder(run.stages[-1].folder)
        if not folder.result.exists():  # only the top of a chain has been kept
            folder = RunFolder(run.folder)

        dataset = result["data"]["name"], result["protocol"]
        if dataset not in first_on_dataset:
            require_unchanged(folder, make_data(run.config))
        recordings = RecordingSet.of_finished(folder)
        first_on_dataset.setdefault(dataset, recordings).require_same(recordings)
    return statuses


def _is_study_flag(key: str, source: SettingSource, config: RunConfig) -> bool:
    """Whether a setting is a flag in a table or a sweep file, which some run has to read."""
    if source.kind != "flags":
        return False
    if source.rank == Rank.RECIPE:  # its network may have given way to the user's backbone
        return declared_key(key, config.stage.modality) not in config.stage.keys_with(Role.SHAPE)
    return source.rank == Rank.RUN
