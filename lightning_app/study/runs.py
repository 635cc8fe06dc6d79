"""The runs of a study: from a command line to resolved configs in folders, and their status.

`Arguments` become the ranked sources of an `Experiment`. Each seed and fold of that is resolved
once, into a `Run`.
"""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from datamodules import plugins
from datamodules.errors import InputError
from datamodules.listing.rows import distinct, subject_key
from datamodules.validation import Role
from lightning_app.config.keys import declared_key
from lightning_app.config.resolution import (
    RunConfig,
    require_all_read,
    resolve,
    resolve_after,
    resolve_chain,
)
from lightning_app.config.sources import FlagParser, Rank, SettingSource, file_sources, flag_source
from lightning_app.config.unread import unread_keys
from lightning_app.errors import DamagedError
from lightning_app.run.assembly import completed, make_data
from lightning_app.run.folder import RunFolder
from lightning_app.run.result import Result
from lightning_app.run.sameness import (
    RecordingSet,
    as_begun,
    require_unchanged,
    resumable_checkpoint,
)

Flag = tuple[str, str]  # a setting's dotted key, and the text of its value

SEED, VAL_SUBJECTS = "seed_everything", "data.val_subjects"  # what seeds and folds vary
LEAVE_ONE_OUT = "each"  # the value of --folds that leaves out one subject at a time


@dataclass(frozen=True)
class Arguments:
    """One command line, sorted by what its words are for.

    Attributes:
        stages: The stage files of a chain. A `fit` has none.
        configs: The names of the config files.
        flags: The settings that are given as flags.
        imports: The files and modules that are given to `--import`.
        process_flags: The flags that are no settings, and that a run's process gets as they are.
    """

    stages: tuple[str, ...] = ()
    configs: tuple[str, ...] = ()
    flags: tuple[Flag, ...] = ()
    imports: tuple[str, ...] = ()
    process_flags: tuple[str, ...] = ()

    @classmethod
    def from_options(cls, options: Namespace) -> Self:
        """Return the arguments among the parsed options of a command that trains."""
        process_flags = []
        if options.wandb:
            process_flags.append("--wandb")
        if options.checkpoint_seconds is not None:
            process_flags.append(f"--checkpoint_seconds={options.checkpoint_seconds}")

        return cls(
            stages=tuple(getattr(options, "stages", ())),
            configs=tuple(options.config),
            flags=tuple(options.flags),
            imports=tuple(options.imports),
            process_flags=tuple(process_flags),
        )

    @classmethod
    def parse(cls, words: Sequence[str]) -> Self:
        """Return the arguments of a command line that begins with `fit` or `chain`."""
        command, *rest = words
        parser = FlagParser(prog=f"motion-pde {command}", add_help=False)
        if command == "chain":
            parser.add_argument("stages", nargs="+", metavar="STAGE.yaml")
        parser.add_argument("-c", "--config", action="append", default=[])
        parser.add_argument("--import", dest="imports", action="append", default=[])
        parser.add_argument("--checkpoint_seconds", type=float)
        for switch in ("--wandb", "--wait", "--json"):
            parser.add_argument(switch, action="store_true")

        arguments = cls.from_options(parser.parse_with_settings(rest))
        if "run_dir" in arguments.keys:
            raise InputError("--run_dir: each run of a table or a sweep gets a folder of its own")
        return arguments

    @property
    def keys(self) -> set[str]:
        """The dotted keys of the flags."""
        return {key for key, _ in self.flags}


def named_flags(name: str, flags: Sequence[Flag], rank: Rank) -> SettingSource:
    """Return the source of some flags that are not on the user's own command line."""
    return replace(flag_source(flags, rank), name=name)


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
            stages = tuple(
                RunStage(completed(as_begun(config, RunFolder(path))), path)
                for config, path in resolved
            )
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


def repeat_runs(
    experiment: Experiment, seeds: Sequence[int], given_folds: Sequence[str], top: Path
) -> dict[int, list[Run]]:
    """Return the runs of `motion-pde repeat` under `top`: for each seed, one for each fold.

    With no `seeds`, the experiment's own seed is the only one.
    """
    folds = chosen_folds(experiment, given_folds)
    if seeds:
        seeded = {seed: experiment.varied(SEED, seed) for seed in seeds}
    else:
        seeded = {_config_for(experiment, folds[0]).seed: experiment}

    by_seed = {
        seed: fold_runs(each, "repeats", top / f"seed{seed}", folds)
        for seed, each in seeded.items()
    }
    runs = [run for same_seed in by_seed.values() for run in same_seed]
    require_settings_read(runs)
    if runs[0].config.model.is_detector:
        raise InputError("repeat pools the labels of recordings, and does not take detect.yaml")
    return by_seed


def chosen_folds(experiment: Experiment, given: Sequence[str]) -> list[str]:
    """Return the value of `data.val_subjects` for each fold, as a flag's text.

    Args:
        experiment: What the folds are for. It says which recordings there are.
        given: The words after `--folds`. `each` leaves out one training subject at a time.

    Raises:
        InputError: If a fold has no recording, or shares a subject with another fold.
    """
    folds = _one_fold_a_subject(experiment) if list(given) == [LEAVE_ONE_OUT] else list(given)

    taken: set[str] = set()
    for fold in folds:
        data = make_data(_config_for(experiment, fold))
        subjects = {subject_key(subject) for subject in data.settings.val_subjects}
        if not subjects:
            raise InputError(f"--folds: {fold} names no subject")
        data.select().require_recordings("train", "val")

        twice = taken & subjects
        if twice:
            raise InputError(
                f"--folds: subject {min(twice)} is in two folds, and would count twice"
            )
        taken |= subjects
    return folds


def fold_runs(experiment: Experiment, name: str, folder: Path, folds: Sequence[str]) -> list[Run]:
    """Return a run in `FOLDER-foldN` for each fold or, with no folds, one run in `folder`."""
    if not folds:
        return [experiment.plan(name, folder)]
    return [
        experiment.varied(VAL_SUBJECTS, fold).plan(name, Path(f"{folder}-fold{number}"))
        for number, fold in enumerate(folds, 1)
    ]


def _one_fold_a_subject(experiment: Experiment) -> list[str]:
    data = make_data(_config_for(experiment, "[]"))
    subjects = distinct(recording.subject for recording in data.select().recordings("train"))
    if len(subjects) < 2:
        location = data.settings.location
        raise InputError(f"--folds each: {location} does not name two training subjects")
    return [json.dumps([subject]) for subject in subjects]


def _config_for(experiment: Experiment, fold: str) -> RunConfig:
    return experiment.varied(VAL_SUBJECTS, fold).plan("fold", Path(f"with {fold}")).config
