"""`motion-pde chain`."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from datamodules.errors import InputError
from lightning_app.processes import team
from lightning_app.storage.run_folder import RunFolder
from lightning_app.training.fitting import train
from lightning_app.training.launch import assembled, new_run_dir
from lightning_app.training.recorder import Sitting
from lightning_app.training.results import describe_result, print_result
from lightning_app.training.stages import Stages, plan_stages, stacks_of
from lightning_app.training.tracking import tracking

log = logging.getLogger(__name__)


def run(options: Namespace, flags: Sequence[str]) -> int:
    stacks = stacks_of(options)
    [(first, _), *_] = plan_stages(stacks, flags, Path())  # all are checked before any trains

    with assembled(first, options) as signals:
        path = options.run_dir or new_run_dir([*options.config, *options.stages])
        top = RunFolder(path, options.wait)
        plan = plan_stages(stacks, flags, top.path)
        finished = team.on_first(top.result.exists)
        with (
            nullcontext() if finished else top.held(),
            tracking(options.wandb, top.path, plan[-1][1].path) as tracker,
        ):
            sitting = Sitting(signals, options.checkpoint_seconds, tracker)
            team.on_first(lambda: refuse_other_chain(top, plan))
            for config, folder in plan[:-1]:
                log.info("%s", describe_result(train(config, folder, sitting)))
            result = train(*plan[-1], sitting)
            if not finished or team.on_first(top.read_result) != result:
                team.on_first(lambda: top.write_result(result))
        print_result(result, options.json)
    return 0


def refuse_other_chain(top: RunFolder, plan: Stages) -> None:
    if top.config.exists():
        raise InputError(f"--run_dir {top.path} holds a single run. Choose another")
    for config, folder in plan:
        folder.refuse_other_experiment(config.plain)
    present = {path.parent for path in top.path.glob("*/config.yaml")}
    if others := present - {folder.path for _, folder in plan}:
        raise InputError(f"--run_dir {top.path} holds another chain, with {min(others).name}")
