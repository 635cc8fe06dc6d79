"""`motion-pde fit`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import yaml

from datamodules.errors import InputError
from lightning_app import team
from lightning_app.commands.output import print_result
from lightning_app.configuration import (
    Config,
    flag_names,
    make_parser,
    modality_of,
    read_layer,
    resolve,
    stage_of,
)
from lightning_app.recorder import Sitting
from lightning_app.run_folder import RunFolder
from lightning_app.runs import train
from lightning_app.signals import Signals, stopping_on_signals
from lightning_app.tracking import in_sweep, tracking
from lightning_app.trainers import make_trainer
from lightning_app.weights import inherited_shape


def run(options: Namespace, flags: Sequence[str]) -> int:
    if options.settings:
        layers = [read_layer(name) for name in options.config]
        parser = make_parser(modality_of(layers), stage_of(layers))
        print(parser.format_help().removeprefix("usage:").strip())
        return 0
    config = config_of(options, flags)
    if options.print_config:
        print(yaml.safe_dump(config.plain, sort_keys=False, allow_unicode=True), end="")
        return 0
    with assembled(config, options) as signals:
        folder = RunFolder(options.run_dir or new_run_dir(options.config), options.wait)
        with tracking(options.wandb, folder.path, folder.path) as tracker:
            result = train(config, folder, Sitting(signals, options.checkpoint_seconds, tracker))
        print_result(result, options.json)
    return 0


def config_of(options: Namespace, flags: Sequence[str]) -> Config:
    if "--ckpt_path" in flag_names(flags):
        raise InputError(
            "fit takes no --ckpt_path. Start from a checkpoint with --model.weights, "
            "or continue a run with its --run_dir"
        )
    layers = [read_layer(name) for name in options.config]
    config = resolve(layers, flags)
    return resolve([*layers, *shape], flags) if (shape := inherited_shape(config)) else config


@contextmanager
def assembled(config: Config, options: Namespace) -> Iterator[Signals]:
    """Listen for signals, and assemble the processes."""
    if in_sweep():
        require_validation(config)
    with (
        stopping_on_signals(resumable=bool(options.run_dir)) as signals,
        team.assembled(make_trainer(config)),
    ):
        yield signals


def require_validation(config: Config) -> None:
    if not config.data.val_subjects:
        raise InputError("a sweep never scores the test split. Give it --data.val_subjects")


def new_run_dir(configs: Sequence[str]) -> Path:
    """A name under `runs/`, fine enough in time that jobs started together differ."""
    names = "-".join(Path(name).stem for name in configs)
    return team.on_first(lambda: Path("runs", f"{names}-{datetime.now():%Y%m%d-%H%M%S-%f}"))
