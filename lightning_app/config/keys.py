"""Spelling a source out as single settings, each with one dotted key that is known to exist."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, NamedTuple, NoReturn, get_args, get_origin

import yaml

from datamodules.errors import InputError
from datamodules.validation import SettingError
from lightning_app.config.sources import ConfigLoader, FlagText, SettingSource
from lightning_app.config.stages import types_in_any_stage
from lightning_app.errors import one_line

DATASET = "data.dataset"  # a group of settings that may also be given as a built-in name
COMMAND_FLAGS = ("config", "run_dir", "ckpt_path", "checkpoint_seconds")  # offered after a typo


class Setting(NamedTuple):
    """One value, and the source that gave it."""

    key: str
    value: Any
    source: SettingSource

    def __str__(self) -> str:
        return self.source.describe(self.key)


def settings_in(source: SettingSource, modality: str) -> list[Setting]:
    """Return the settings of a source, in order.

    The keys under `trainer` are Lightning's, so they and their values are passed on as they are.

    Raises:
        InputError: If no stage of the modality has one of the keys, or a file gives a key twice.
    """
    found = [
        setting
        for key, value in source.items
        for setting in _spelled_out(Setting(str(key), value, source), modality)
    ]
    if source.kind != "flags":
        seen = set()
        for setting in found:
            if setting.key in seen:
                raise InputError(f"{setting} is given twice")
            seen.add(setting.key)
    return found


def declared_key(key: str, modality: str) -> str:
    """Return the key of the field that holds a setting.

    That is the key itself, except for an entry of a mapping whose keys the user chooses:
    `model.backbone_args.width` is held by `model.backbone_args`.
    """
    return next((name for name in _mappings(modality) if key.startswith(f"{name}.")), key)


def refuse_unknown(setting: Setting, known: Iterable[str]) -> NoReturn:
    """Raise the error for a key that does not exist, with the nearest of the `known` keys."""
    key, source = setting.key, setting.source
    offered = [*known, *COMMAND_FLAGS] if source.kind == "flags" else list(known)
    close = (
        [name for name in offered if name.startswith(key)]
        or get_close_matches(key, offered, 1)
        or [name for name in offered if name.endswith(f".{key}")]
    )
    hint = f" Did you mean {close[0]}?" if close else ""

    if key == "ckpt_path":
        raise InputError(
            "training takes no --ckpt_path. Start from a checkpoint with --model.weights, "
            "or continue a run with its --run_dir"
        )
    if source.kind == "flags":
        hint = hint.replace("mean ", "mean --")
        hint = hint or " See its --help."
        raise InputError(f"--{key} is not a flag of this command.{hint}")
    if source.kind == "python":
        hint = hint.replace("mean model.", "mean ")
        raise SettingError(key, f"there is no setting called {setting}.{hint}")
    if source.kind == "whole":
        hint = " It may be from a newer motion-pde."
    raise InputError(f"{source.name} has the unknown setting {key}.{hint}")


def _spelled_out(setting: Setting, modality: str) -> Iterator[Setting]:
    """Yield a setting with its value parsed or, for a group of settings, each one within it."""
    key, value, source = setting
    types = types_in_any_stage(modality)

    if key.startswith("trainer."):
        yield setting
    elif key in _groups(modality) or key in _mappings(modality):
        entries = _as_entries(value) if isinstance(value, FlagText) else value
        if key == DATASET and isinstance(entries, str):
            yield Setting(key, str(entries), source)
        elif isinstance(entries, Mapping):
            for name, inner in entries.items():
                yield from _spelled_out(Setting(f"{key}.{name}", inner, source), modality)
        elif entries is not None or "." in key:  # a whole section may be left empty
            raise SettingError(key, f"{setting} must map settings to values")
    elif declared_key(key, modality) not in types:
        refuse_unknown(setting, types)
    elif isinstance(value, FlagText):
        yield Setting(key, _parsed(setting, types.get(key)), source)
    else:
        yield setting


def _as_entries(text: FlagText) -> dict[str, FlagText] | FlagText:
    """Return the entries of a flag that holds a mapping, as `wandb agent` writes a section."""
    with suppress(yaml.YAMLError):
        mapping = yaml.compose(text)
        if isinstance(mapping, yaml.MappingNode):
            return {
                str(name.value): FlagText(
                    node.value if isinstance(node, yaml.ScalarNode) else yaml.serialize(node)
                )
                for name, node in mapping.value
            }
    return text


def _parsed(flag: Setting, annotation: Any) -> Any:
    """Return the value of a flag. Text stays text for a setting that takes nothing else."""
    text = str(flag.value)
    if text in ("null", "None"):  # `wandb agent` writes None
        return None
    if _without_notes(annotation) in (str, str | None):
        return text
    try:
        return yaml.load(text, ConfigLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{flag} is not a valid value: {one_line(error)}") from error


@cache
def _groups(modality: str) -> set[str]:
    """Return the keys under which further keys are declared, such as `model.encoder`."""
    groups = {"trainer"}
    for key in types_in_any_stage(modality):
        parts = key.split(".")
        groups.update(".".join(parts[:end]) for end in range(1, len(parts)))
    return groups


@cache
def _mappings(modality: str) -> list[str]:
    """Return the settings whose own keys the user chooses, such as `model.backbone_args`."""
    types = types_in_any_stage(modality)
    return [key for key in types if get_origin(_without_notes(types[key])) is dict]


def _without_notes(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
