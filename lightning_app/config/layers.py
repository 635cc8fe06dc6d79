"""Config files, and laying them and the flags over a parser's defaults. It needs no Lightning."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from difflib import get_close_matches
from typing import Any, NamedTuple

import yaml
from jsonargparse import ArgumentError, ArgumentParser, Namespace

from datamodules.datasets import built_in
from datamodules.errors import InputError
from lightning_app.arguments import Override
from lightning_app.config.typed import Loader, nested
from lightning_app.errors import one_line
from lightning_app.shipped import CONFIGS
from lightning_app.storage.migration import migrate_config

# Settings whose keys the parser cannot list beforehand.
OPEN_ENDED = (
    *(f"model.{name}_args." for name in ("backbone", "loss_term", "objective")),
    *(f"trainer.{name}" for name in ("callbacks", "logger", "plugins", "profiler", "strategy")),
    "data.dataset.readers.",
)
OTHER_FLAGS = ("config", "run_dir", "ckpt_path", "checkpoint_seconds")


class Layer(NamedTuple):
    """Settings, and the `name` of where they came from. Those that are `stored` are not trusted."""

    name: str
    content: dict[str, Any]
    stored: bool = False

    def section(self, *keys: str) -> dict[str, Any]:
        section = self.content
        for key in keys:
            if not isinstance(section := section.get(key) or {}, dict):
                raise InputError(f"{self.name}: '{key}' must map settings to values")
        return section

    def parts(self, stage: str) -> tuple["Layer", "Layer"]:
        """Itself, and then its `stages` entry for this stage, which is laid over it."""
        return self, self._replace(content=self.section("stages", stage))

    def dataset(self, modality: Any) -> dict[str, Any]:
        """What it says of the data set. A name stands for that built-in description."""
        if not isinstance(name := self.section("data").get("dataset"), str) or self.stored:
            return self.section("data", "dataset")
        try:
            return built_in(name, self.content.get("modality", modality))
        except ValueError as error:
            raise InputError(f"{self.name}: {error}") from error


def read_yaml(name: str) -> dict[str, Any]:
    """The file at this path or, failing that, the shipped config of this name."""
    try:
        content = yaml.load(CONFIGS.find(name).read_bytes(), Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {one_line(error)}") from error
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{name} is not a config: it does not map settings to values")
    return content or {}


def read_layer(name: str) -> Layer:
    return Layer(name, migrate_config(nested(read_yaml(name), name), name))


def new_parser() -> ArgumentParser:
    return ArgumentParser(exit_on_error=False, allow_abbrev=False, add_help=False, usage="")


def lay_over(parser: ArgumentParser, values: Namespace, layer: Layer) -> Namespace:
    if layer.stored:
        _require_known(layer.name, layer.content, values)
    try:
        content = deepcopy(layer.content)  # the parser changes it
        return parser.parse_object(content, values, defaults=False, _skip_required=True)
    except (ArgumentError, AttributeError, TypeError) as error:
        raise InputError(f"{layer.name}: {one_line(error)}") from error


_STACKED: dict[tuple[ArgumentParser, str], Namespace] = {}


def stacked(parser: ArgumentParser, layers: Sequence[Layer]) -> Namespace:
    """The defaults under the `layers`. It is remembered, as the runs of a table share most."""
    if (key := (parser, repr([layer[1:] for layer in layers]))) not in _STACKED:
        below = stacked(parser, layers[:-1]) if layers else parser.get_defaults()
        _STACKED[key] = lay_over(parser, below, layers[-1]) if layers else below
    return _STACKED[key].clone()


def apply_overrides(
    parser: ArgumentParser, values: Namespace, overrides: Sequence[Override]
) -> Namespace:
    try:
        return parser.parse_args([*map(str, overrides)], values, defaults=False)
    except ArgumentError as error:
        raise InputError(one_line(error)) from error


def refuse_unknown(
    overrides: Sequence[Override], defaults: Namespace, elsewhere: Iterable[str] = ()
) -> None:
    """A hint may also name a key that is known `elsewhere`, as in another stage."""
    known = [*defaults.keys(branches=True)]
    for key in (override.key.rstrip("+") for override in overrides):
        if key not in known and not (key.startswith(OPEN_ENDED) and key.split(".")[0] in known):
            offered = [*known, *OTHER_FLAGS, *elsewhere]
            close = [k for k in offered if k.startswith(key)] or get_close_matches(key, offered, 1)
            hint = f" Did you mean --{close[0]}?" if close and close != [key] else ""
            raise InputError(f"--{key} is not a flag of this command.{hint}")


def _require_known(name: str, content: Any, known: Namespace) -> None:
    """In place of a group of settings, the parser would import a class path or read a file."""
    if not isinstance(content, dict):
        raise InputError(f"{name} is not a motion-pde checkpoint")
    for key, value in content.items():
        if "." in str(key) or key not in known:
            cause = "it is from a newer motion-pde, or is not a motion-pde checkpoint"
            raise InputError(f"{name} has the unknown setting {key}: {cause}")
        if isinstance(known[key], Namespace):
            _require_known(name, value, known[key])
