"""`motion-pde chain`."""

import logging
from argparse import Namespace
from collections.abc import Sequence

from datamodules.errors import InputError
from lightning_app.commands.fit import new_run_dir
from lightning_app.commands.output import describe_result, print_result
from lightning_app.configuration import (
    modality_of,
    model_key,
    model_keys,
    read_layer,
    resolve,
    stage_of,
)
from lightning_app.run_folder import RunFolder
from lightning_app.runs import train
from lightning_app.weights import inherited_shape

log = logging.getLogger(__name__)


def run(options: Namespace, flags: Sequence[str]) -> int:
    top = RunFolder(options.run_dir or new_run_dir([*options.config, *options.stages]))
    if top.config.exists():
        raise InputError(f"--run_dir {top.path} holds a single run. Choose another")
    shared = [read_layer(name) for name in options.config]
    stacks = [[*shared, read_layer(name)] for name in options.stages]
    if len({*map(modality_of, stacks)}) > 1:
        raise InputError("the stages of a chain must all be for point clouds or all for skeletons")
    stages = [stage_of(layers) for layers in stacks]

    # Every stage is checked before the first one trains.
    plan, weights = [], list[str]()
    for number, (layers, stage) in enumerate(zip(stacks, stages, strict=True), 1):
        modality = modality_of(layers)
        own_flags = without(flags, model_keys(modality, stages) - model_keys(modality, [stage]))
        if number == 1:
            shape = inherited_shape(resolve(layers, own_flags))
        config = resolve([*layers, *shape], [*own_flags, *weights])
        folder = RunFolder(top.path / f"{number}-{stage}")
        folder.refuse_other_experiment(config.plain)
        plan.append((config, folder))
        weights = [f"--model.weights={folder.checkpoint}"]
    present = {path.parent for path in top.path.glob("*/config.yaml")}
    if others := present - {folder.path for _, folder in plan}:
        raise InputError(f"--run_dir {top.path} holds another chain, with {min(others).name}")

    for config, folder in plan[:-1]:
        log.info("%s", describe_result(train(config, folder)))
    result = train(*plan[-1])
    if not top.result.exists() or top.read_result() != result:
        top.write_result(result)
    print_result(result, options.json)
    return 0


def without(flags: Sequence[str], keys: set[str]) -> list[str]:
    """`flags`, less each `--model.KEY` and its value."""
    kept, keep = [], True
    for word in flags:
        if word.startswith("--"):
            keep = model_key(word) not in keys
        if keep:
            kept.append(word)
    return kept
