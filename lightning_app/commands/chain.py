"""`motion-pde chain`."""

import logging
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

from datamodules.errors import InputError
from lightning_app import team
from lightning_app.commands.fit import assembled, new_run_dir
from lightning_app.commands.output import describe_result, print_result
from lightning_app.configuration import (
    Config,
    Layer,
    modality_of,
    model_key,
    model_keys,
    read_layer,
    resolve,
    stage_of,
)
from lightning_app.recorder import Sitting
from lightning_app.run_folder import RunFolder
from lightning_app.runs import train
from lightning_app.tracking import tracking
from lightning_app.weights import inherited_shape

Stages = list[tuple[Config, RunFolder]]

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


def stacks_of(options: Namespace) -> list[list[Layer]]:
    """Each stage's config files."""
    shared = [read_layer(name) for name in options.config]
    stacks = [[*shared, read_layer(name)] for name in options.stages]
    if len({*map(modality_of, stacks)}) > 1:
        raise InputError("the stages of a chain must all be for point clouds or all for skeletons")
    return stacks


def plan_stages(stacks: Sequence[Sequence[Layer]], flags: Sequence[str], top: Path) -> Stages:
    """Each stage starts from the weights of the one before."""
    modality, stages = modality_of(stacks[0]), [stage_of(layers) for layers in stacks]
    plan, weights = [], list[str]()
    for number, (layers, stage) in enumerate(zip(stacks, stages, strict=True), 1):
        own_flags = without_settings(
            flags, model_keys(modality, stages) - model_keys(modality, [stage])
        )
        if number == 1:
            shape = inherited_shape(resolve(layers, own_flags))
        folder = RunFolder(top / f"{number}-{stage}")
        plan.append((resolve([*layers, *shape], [*own_flags, *weights]), folder))
        weights = [f"--model.weights={folder.checkpoint}"]
    return plan


def refuse_other_chain(top: RunFolder, plan: Stages) -> None:
    if top.config.exists():
        raise InputError(f"--run_dir {top.path} holds a single run. Choose another")
    for config, folder in plan:
        folder.refuse_other_experiment(config.plain)
    present = {path.parent for path in top.path.glob("*/config.yaml")}
    if others := present - {folder.path for _, folder in plan}:
        raise InputError(f"--run_dir {top.path} holds another chain, with {min(others).name}")


def without_settings(flags: Sequence[str], keys: set[str]) -> list[str]:
    """`flags`, less each `--model.KEY` and its value."""
    return without(flags, lambda flag: model_key(flag) in keys)


def without(flags: Sequence[str], unwanted: Callable[[str], bool]) -> list[str]:
    """`flags`, less each `unwanted` one and its value."""
    kept, keep = [], True
    for word in flags:
        if word.startswith("--") or word == "-c":
            keep = not unwanted(word)
        if keep:
            kept.append(word)
    return kept
