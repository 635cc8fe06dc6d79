"""Where settings come from: config files, flags and Python arguments, each with a rank."""

import re
from argparse import SUPPRESS, Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, Literal, NoReturn

import yaml

from datamodules.errors import InputError
from lightning_app.bundled import CONFIGS
from lightning_app.errors import one_line
from lightning_app.migrate import is_whole_config, migrate_config


class Rank(IntEnum):
    """Which source wins: the higher rank does, and within one rank the later source does.

    Below them all stand the defaults of the settings' dataclasses.
    """

    DEFAULTS = auto()  # a file's `defaults` block
    WEIGHTS = auto()  # what a checkpoint brings along
    RECIPE = auto()  # what a table prescribes, and its user may change
    FILE = auto()  # the user's config files
    FLAG = auto()  # the user's flags, or the arguments of a task in Python
    RUN = auto()  # what makes one run of a chain, a table or a sweep differ from the others


class FlagText(str):
    """A flag's value as it was typed. It is parsed once the setting's type is known."""


@dataclass(frozen=True)
class SettingSource:
    """Some settings that were given together.

    Attributes:
        name: What a message calls the source, such as a file's name.
        items: Keys with their values, in order. A key may be dotted, and a value may be a mapping.
        kind: How the settings were given. A `whole` source holds every setting of a run, as a
            run's `config.yaml` does, and so also those that the run does not read.
        modality: The modality that the source chooses, if any.
        stage: The stage that the source chooses, if any.
        only_in_stage: The stage that the source is limited to, if it is a block under `stages`.
    """

    name: str
    rank: Rank
    items: tuple[tuple[str, Any], ...]
    kind: Literal["file", "whole", "flags", "python"] = "file"
    modality: Any = None
    stage: Any = None
    only_in_stage: Any = None

    def describe(self, key: str) -> str:
        """Return a setting's name as the user would look for it."""
        if self.kind == "flags":
            return f"--{key}"
        if self.kind == "python":
            return key.removeprefix("model.")
        block = f"stages.{self.only_in_stage}." if self.only_in_stage else ""
        return f"{self.name}: {block}{key}"


def file_sources(names: Iterable[str], rank: Rank = Rank.FILE) -> list[SettingSource]:
    """Read config files, which are given by their paths or by the names of shipped configs."""
    return [source for name in names for source in _sources_in_file(str(name), rank)]


def flag_source(flags: Sequence[tuple[str, str]], rank: Rank = Rank.FLAG) -> SettingSource:
    """Return the source of some flags, each given as its dotted key and the text of its value."""
    items = tuple((key, FlagText(text)) for key, text in flags)
    return SettingSource("the command line", rank, items, kind="flags")


def python_source(values: Mapping[str, Any], rank: Rank = Rank.FLAG) -> SettingSource:
    """Return the source of some plain values, whose keys are dotted or nested as in a config."""
    return SettingSource("the arguments", rank, tuple(values.items()), kind="python")


def read_yaml(name: str) -> dict[str, Any]:
    """Return the mapping in a user's YAML file, or in the shipped config of this name."""
    try:
        content = yaml.load(CONFIGS.find(name).read_bytes(), ConfigLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{name} is not valid YAML: {one_line(error)}") from error
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{name} is not a config: it does not map settings to values")
    return content or {}


def _sources_in_file(name: str, rank: Rank) -> list[SettingSource]:
    """Return a file's `defaults` block and then its other settings, each with its `stages`."""
    content = migrate_config(read_yaml(name), name)
    kind: Any = "whole" if is_whole_config(content) else "file"
    content.pop("format", None)
    choices = {key: content.pop(key, None) for key in ("modality", "stage")}
    defaults = _take_block(content, "defaults", name)

    sources = []
    for block, block_rank in ((defaults, Rank.DEFAULTS), (content, rank)):
        stages = _take_block(block, "stages", name)
        sources.append(SettingSource(name, block_rank, tuple(block.items()), kind, **choices))
        while stages:
            stage = str(next(iter(stages))).partition(".")[0]
            items = tuple(_take_block(stages, stage, name).items())
            sources.append(SettingSource(name, block_rank, items, only_in_stage=stage))
    return sources


def _take_block(content: dict[Any, Any], block: str, name: str) -> dict[Any, Any]:
    """Remove the mapping called `block` from `content` and return it. Its keys may be dotted."""
    taken: dict[Any, Any] = {}
    for key in list(content):
        first, _, rest = str(key).partition(".")
        if first != block:
            continue
        value = content.pop(key)
        entries = {rest: value} if rest else value or {}
        if not isinstance(entries, dict):
            raise InputError(f"{name}: '{block}' must map settings to values")
        if repeated := taken.keys() & entries.keys():
            raise InputError(f"{name}: {block}.{min(repeated)} is given twice")
        taken |= entries
    return taken


class ConfigLoader(yaml.SafeLoader):
    """Reads YAML as people type it, where PyYAML would drop or misread something in silence.

    A key that stands twice is refused. 010 is ten, 1e-4 is a number, and a date stays text.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(f"{key.value} stands twice, the second time in line {line}")
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_yaml_int(self, node: Any) -> int:
        is_decimal = node.value.lstrip("+-").isdigit()
        return int(node.value) if is_decimal else super().construct_yaml_int(node)


ConfigLoader.add_constructor("tag:yaml.org,2002:int", ConfigLoader.construct_yaml_int)
ConfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
ConfigLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


class FlagParser(ArgumentParser):
    """A parser that takes no abbreviations, and raises `InputError` in place of exiting."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help")

    def parse_with_settings(self, words: Sequence[str]) -> Namespace:
        """Parse a command line, and collect each unknown flag as a pair of key and text in `flags`.

        Which settings exist depends on the stage, so their keys are checked later.
        """
        for flag in {word.partition("=")[0] for word in words if word.startswith("--")} - {"--"}:
            with suppress(ArgumentError):  # the command has this flag itself
                count = None if "." in flag else "?"
                self.add_argument(flag, action=_Collect, dest="flags", nargs=count, help=SUPPRESS)
        self.set_defaults(flags=())
        return self.parse_args(words)


class _Collect(Action):
    def __call__(self, parser: Any, options: Any, text: Any, flag: str | None = None) -> None:
        options.flags = (*options.flags, (str(flag).removeprefix("--"), text or ""))
