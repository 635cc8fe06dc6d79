"""From config files and flags to one checked configuration.

Files apply in order, each with its `stages` entry for the chosen stage laid over it. Flags apply
last, wherever they stand on the command line.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import ArgumentError, ArgumentParser, Namespace
from lightning.pytorch import Trainer

from datamodules.errors import InputError
from datamodules.settings import DataSettings
from lightning_app.flags import model_key
from lightning_app.modalities import MODALITIES
from lightning_app.shipped import CONFIGS, MODELS
from lightning_app.storage.versions import require_format
from lightning_app.tasks.settings import TaskSettings

FORMAT = 1  # of a config file, which need not state it
OUTER_KEYS = ("format", "modality", "stage", "stages")
TRAINER_DEFAULTS = {
    "devices": 1,
    "logger": False,
    "check_val_every_n_epoch": 10,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}
TRAINER_OWNED = {"default_root_dir", "enable_checkpointing", "num_sanity_val_steps"}

Layer = tuple[str, dict[str, Any]]
"""Settings, after the name of where they came from."""


@dataclass
class Config:
    """A configuration: `plain` as YAML holds it, and the rest ready for use."""

    plain: dict[str, Any]
    modality: str
    stage: str
    seed: int
    data: DataSettings
    model: TaskSettings
    trainer: dict[str, Any]


def read_layer(name: str) -> Layer:
    """The config file at this path or, failing that, the shipped one of this name."""
    try:
        content = yaml.safe_load(CONFIGS.find(name).read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {one_line(error)}") from error
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{name} is not a config: it does not map settings to values")
    return name, content or {}


def modality_of(layers: Sequence[Layer]) -> str:
    modality = next(iter(MODALITIES))
    for name, content in layers:
        modality = content.get("modality", modality)
        if not isinstance(modality, str) or modality not in MODALITIES:
            raise InputError(f"{name}: modality must be {' or '.join(MODALITIES)}, not {modality}")
    return modality


def stage_of(layers: Sequence[Layer]) -> str:
    stages = MODALITIES[modality_of(layers)].stages
    stage = next(iter(stages))
    for name, content in layers:
        stage = content.get("stage", stage)
        for named in (stage, *section(name, content, "stages")):
            if not isinstance(named, str) or named not in stages:
                raise InputError(f"{name}: no stage is called {named}. Use {', '.join(stages)}")
    return stage


def model_keys(modality: str, stages: Iterable[str]) -> set[str]:
    """The settings under `model` that any of these stages has."""
    kinds = (MODALITIES[modality].stages[stage].settings for stage in stages)
    return {field.name for kind in kinds for field in fields(kind)}


@cache
def make_parser(modality: str, stage: str) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False, allow_abbrev=False, add_help=False, usage="")
    parser.add_argument("--seed_everything", type=int, default=0, help="Seed of every random draw.")
    parser.add_class_arguments(MODALITIES[modality].settings, "data")
    parser.add_class_arguments(MODALITIES[modality].stages[stage].settings, "model")
    parser.add_class_arguments(Trainer, "trainer", skip=set(TRAINER_OWNED), instantiate=False)
    parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})
    return parser


def resolve(layers: Sequence[Layer], flags: Sequence[str], discover: bool = True) -> Config:
    """To `discover` is to look into a user's own recordings for their classes and the like."""
    modality, stage = modality_of(layers), stage_of(layers)
    parser = make_parser(modality, stage)
    foreign = model_keys(modality, MODALITIES[modality].stages) - model_keys(modality, [stage])
    _check_flags(parser, flags, stage, foreign)
    values = parser.get_defaults()
    for name, content in layers:
        require_format(name, content.get("format", FORMAT), FORMAT)
        own = section(name, section(name, content, "stages"), stage)
        for part in filter(None, (content, own)):
            settings = {k: v for k, v in part.items() if k not in OUTER_KEYS}
            for key in ("data", "model", "trainer"):
                settings[key] = section(name, part, key)
            settings["model"] = {k: v for k, v in settings["model"].items() if k not in foreign}
            values = _apply(parser, values, name, settings)
    if values["data.dataset.name"] is None:
        raise InputError("no data set is described. Pass a data config, such as --config msr.yaml")
    try:
        values = parser.parse_args(list(flags), values, defaults=False)
    except ArgumentError as error:
        raise InputError(one_line(error)) from error
    config = _build(parser, values, modality, stage)
    if discover and (found := config.data.discover()):
        values = _apply(parser, values, str(config.data.location), {"data": {"dataset": found}})
        return _build(parser, values, modality, stage)
    return config


def defaults_of(modality: str, stage: str) -> dict[str, Any]:
    return make_parser(modality, stage).get_defaults().as_dict()


def one_line(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if len(text) <= 300 else f"{text[:297]}..."


def section(name: str, content: dict[str, Any], key: str) -> dict[str, Any]:
    section = content.get(key) or {}
    if not isinstance(section, dict):
        raise InputError(f"{name}: '{key}' must map settings to values")
    return section


def _check_flags(
    parser: ArgumentParser, flags: Sequence[str], stage: str, foreign: set[str]
) -> None:
    known = [f"--{key}" for key in parser.get_defaults().keys(branches=True)]
    objects = ("callbacks", "logger", "plugins", "profiler", "strategy")
    open_ended = (
        "--model.backbone_args.",
        "--model.loss_term_args.",
        *(f"--trainer.{key}" for key in objects),
    )
    for flag in (flag.partition("=")[0].rstrip("+") for flag in flags if flag.startswith("--")):
        if flag in known or flag.startswith(open_ended):
            continue
        if model_key(flag) in foreign:
            raise InputError(f"{flag} does not apply to the {stage} stage")
        offered = [*known, "--config", "--run_dir", "--ckpt_path", "--checkpoint_seconds"]
        close = [f for f in offered if f.startswith(flag)] or get_close_matches(flag, offered, 1)
        hint = f" Did you mean {close[0]}?" if close and close != [flag] else ""
        raise InputError(f"{flag} is not a flag of this command.{hint}")


def _apply(
    parser: ArgumentParser, values: Namespace, name: str, settings: dict[str, Any]
) -> Namespace:
    try:
        return parser.parse_object(settings, values, defaults=False, _skip_required=True)
    except (ArgumentError, AttributeError, TypeError) as error:
        raise InputError(f"{name}: {one_line(error)}") from error


def _precision(accelerator: object) -> str:
    on_gpu = accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available()
    return "bf16-mixed" if on_gpu and torch.cuda.is_bf16_supported(False) else "32-true"


def _build(parser: ArgumentParser, values: Namespace, modality: str, stage: str) -> Config:
    if weights := values.model.weights:
        values.model.weights = str(MODELS.path(weights))
    for key in ("data.root", "data.cache_dir", "model.weights"):  # to hold from any folder
        if values[key]:
            values[key] = str(Path(values[key]).expanduser().absolute())
    if not 0 <= values.seed_everything < 2**32:
        raise InputError(f"--seed_everything must be from 0 to {2**32 - 1}")
    dumped = json.loads(parser.dump(values, format="json", skip_unset=False))
    plain: dict[str, Any] = {"modality": modality, "stage": stage, **dumped}
    if weights and MODELS.path(weights) != Path(weights):  # its name holds in any installation
        plain["model"]["weights"] = weights
    try:
        built = parser.instantiate(values)
    except (ValueError, TypeError) as error:
        raise InputError(one_line(error)) from error
    seed, trainer = built.seed_everything, vars(built.trainer)
    trainer["precision"] = trainer["precision"] or _precision(trainer["accelerator"])
    return Config(plain, modality, stage, seed, built.data, built.model, trainer)
