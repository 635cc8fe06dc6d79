"""`motion-pde fit`."""

from argparse import Namespace
from collections.abc import Sequence

import yaml

from lightning_app.configuration import (
    make_parser,
    modality_of,
    read_layer,
    stage_of,
)
from lightning_app.storage.run_folder import RunFolder
from lightning_app.training.fitting import train
from lightning_app.training.launch import assembled, new_run_dir
from lightning_app.training.recorder import Sitting
from lightning_app.training.results import print_result
from lightning_app.training.stages import config_of
from lightning_app.training.tracking import tracking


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
