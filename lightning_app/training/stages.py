"""From a command line to the configuration and the folder of each stage."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from datamodules.errors import InputError
from lightning_app.configuration import (
    Config,
    Layer,
    modality_of,
    model_keys,
    read_layer,
    resolve,
    stage_of,
)
from lightning_app.flags import flag_names, without_settings
from lightning_app.storage.run_folder import RunFolder
from lightning_app.storage.weights import with_shape


def config_of(options: Namespace, flags: Sequence[str]) -> Config:
    if "--ckpt_path" in flag_names(flags):
        raise InputError(
            "fit takes no --ckpt_path. Start from a checkpoint with --model.weights, "
            "or continue a run with its --run_dir"
        )
    layers = [read_layer(name) for name in options.config]
    config = resolve(layers, flags)
    return resolve(with_shape(layers, config), flags) if config.model.weights else config


def require_validation(config: Config) -> None:
    if not config.data.val_subjects:
        raise InputError("a sweep never scores the test split. Give it --data.val_subjects")


Stages = list[tuple[Config, RunFolder]]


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
            first = resolve(layers, own_flags)
        folder = RunFolder(top / f"{number}-{stage}")
        plan.append((resolve(with_shape(layers, first), [*own_flags, *weights]), folder))
        weights = [f"--model.weights={folder.checkpoint}"]
    return plan
