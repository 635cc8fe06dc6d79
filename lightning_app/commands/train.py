"""The commands that train and score: `fit`, `chain`, `validate` and `test`."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from datamodules.errors import InputError
from lightning_app.commands.parsing import (
    SETTINGS_HELP,
    Command,
    add_checkpoint_flag,
    add_config_flag,
    add_run_flags,
)
from lightning_app.config.sources import file_sources
from lightning_app.terminal import say

if TYPE_CHECKING:
    from lightning_app.config.resolution import RunConfig
    from lightning_app.run.fit import Training

log = logging.getLogger(__name__)


def add_fit_flags(parser: ArgumentParser) -> None:
    _add_training_flags(parser)
    parser.add_argument(
        "--print_config", action="store_true", help="print the merged config, and stop"
    )
    parser.add_argument("--settings", action="store_true", help="explain every setting, and stop")


def fit(options: Namespace) -> int:
    from lightning_app.config.help import describe_settings
    from lightning_app.config.resolution import require_all_read, resolve
    from lightning_app.run.processes import command_processes
    from lightning_app.run.result import print_result
    from lightning_app.tracking import finishing_wandb

    if options.settings:
        say(describe_settings(options.sources))
        return 0

    config = resolve(options.sources)
    require_all_read([config])
    if options.print_config:
        _print_config(config)
        return 0

    folder = Path(options.run_dir or default_run_dir(options.config))
    [training] = _trainings([(config, folder)], folder, options)
    with command_processes(bool(options.run_dir)) as processes, finishing_wandb(options.wandb):
        result = training.run(processes)
        if processes.is_first:
            print_result(result, options.json)
    return 0


def add_chain_flags(parser: ArgumentParser) -> None:
    text = "the stages' configs in their order, directly after `chain`"
    parser.add_argument("stages", nargs="+", metavar="STAGE.yaml", help=text)
    _add_training_flags(parser)


def chain(options: Namespace) -> int:
    from lightning_app.config.resolution import require_all_read, resolve_chain
    from lightning_app.run.fit import run_chain
    from lightning_app.run.folder import RunFolder
    from lightning_app.run.processes import command_processes
    from lightning_app.run.result import print_result
    from lightning_app.tracking import finishing_wandb

    stage_sources = [file_sources([name]) for name in options.stages]

    def plan(top: Path) -> list["Training"]:
        stages = resolve_chain(stage_sources, options.sources, top)
        require_all_read([config for config, _ in stages])
        return _trainings(stages, top, options)

    top = RunFolder(Path(options.run_dir or default_run_dir([*options.config, *options.stages])))
    with command_processes(bool(options.run_dir)) as processes, finishing_wandb(options.wandb):
        result = run_chain(plan, top, processes, options.wait)
        if processes.is_first:
            print_result(result, options.json)
    return 0


def add_scoring_flags(parser: ArgumentParser) -> None:
    add_checkpoint_flag(parser)
    add_config_flag(parser)
    parser.add_argument("--run_dir", metavar="DIR", help="where to write result.json")


def score(split: Any, options: Namespace) -> int:
    from lightning_app.checkpoint import Checkpoint
    from lightning_app.run.folder import RunFolder
    from lightning_app.run.processes import command_processes
    from lightning_app.run.result import print_result
    from lightning_app.run.scoring import score_checkpoint

    checkpoint = Checkpoint.read(options.ckpt_path)
    folder = RunFolder(Path(options.run_dir)) if options.run_dir else None
    with command_processes(resumable=bool(folder)) as processes:
        result = score_checkpoint(checkpoint, options.sources, split, folder, processes)
        if processes.is_first:
            print_result(result, options.json)
    return 0


def _add_training_flags(parser: ArgumentParser) -> None:
    add_config_flag(parser)
    text = "the run folder, continued if unfinished (default: a new one under runs/)"
    parser.add_argument("--run_dir", metavar="DIR", help=text)
    parser.add_argument(
        "--wait", action="store_true", help="wait if another run is using the run folder"
    )
    add_run_flags(parser)


def _print_config(config: "RunConfig") -> None:
    from lightning_app.run.assembly import completed, require_weights

    require_weights(config)  # they decide some of the settings
    try:
        config = completed(config)
    except InputError as error:
        cause = str(error).splitlines()[0].rstrip(".")
        log.info(
            "Settings that come from the recordings, such as the classes, are not shown: %s.", cause
        )
    print(yaml.safe_dump(config.to_plain(), sort_keys=False, allow_unicode=True), end="")


def _trainings(
    stages: Sequence[tuple["RunConfig", Path]], top: Path, options: Namespace
) -> list["Training"]:
    """Return the training of each of a command's stages, given as its config and its folder."""
    from lightning_app.run.assembly import completed
    from lightning_app.run.fit import Training, require_validation
    from lightning_app.run.folder import RunFolder
    from lightning_app.run.sameness import as_begun
    from lightning_app.tracking import StageLogger, in_sweep

    trainings = []
    for number, (config, folder) in enumerate(stages, 1):
        if in_sweep():
            require_validation(config)
        config = completed(as_begun(config, RunFolder(folder)))
        training = Training(config, RunFolder(folder), options.checkpoint_seconds, options.wait)
        if options.wandb or in_sweep():
            prefix = folder.name if number < len(stages) else ""
            training.make_logger = partial(StageLogger, top, prefix, config.to_stored())
        trainings.append(training)
    return trainings


def default_run_dir(files: Sequence[str]) -> Path:
    """Return a new folder's name, from some config files and a time that no two jobs share."""
    names = "-".join(Path(name).stem for name in files)
    return Path(f"runs/{names}-{datetime.now():%Y%m%d-%H%M%S-%f}")


COMMANDS = [
    Command(
        "fit",
        "build the cache if needed, train, score once and write the run folder",
        add_fit_flags,
        fit,
        SETTINGS_HELP,
    ),
    Command(
        "chain",
        "fit one stage after another, each from the weights of the one before",
        add_chain_flags,
        chain,
        SETTINGS_HELP,
    ),
    Command(
        "validate",
        "score a checkpoint on the validation subjects",
        add_scoring_flags,
        partial(score, "val"),
        SETTINGS_HELP,
    ),
    Command(
        "test",
        "score a checkpoint on the test subjects",
        add_scoring_flags,
        partial(score, "test"),
        SETTINGS_HELP,
    ),
]
