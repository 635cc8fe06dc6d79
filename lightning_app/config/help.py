"""The text of `fit --settings`: every setting of a stage, with its value and its meaning."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, Literal, get_args, get_origin, get_type_hints

from docstring_parser import DocstringStyle, parse
from lightning.pytorch import Trainer

from datamodules.description import HIDDEN_KEYS
from datamodules.validation import to_plain, value_at
from lightning_app.config.keys import DATASET
from lightning_app.config.sources import SettingSource
from lightning_app.config.stages import SeedSetting, chosen_stage
from lightning_app.config.trained import merge_with_weights
from lightning_app.config.trainer_arguments import trainer_settings

WIDTH = 100


def describe_settings(sources: Sequence[SettingSource]) -> str:
    """Describe the settings of the stage that the sources choose, with the values they produce.

    The sources need not describe a data set, and no recording is read.
    """
    stage = chosen_stage(sources)
    merged = merge_with_weights(sources, stage)
    given = merged.nested()

    documented = _documented(SeedSetting, "")
    documented |= _documented(stage.data, "data.") | _documented(stage.model, "model.")
    for key in ("data.untrimmed", *(f"{DATASET}.{name}" for name in HIDDEN_KEYS)):
        documented.pop(key, None)

    lines = []
    for key, (default, meaning) in documented.items():
        is_given = key in merged.winners or isinstance(value_at(given, key), dict)
        lines.append(_entry(key, value_at(given, key) if is_given else default, meaning))

    meanings = _meanings(Trainer.__init__)
    for name, value in trainer_settings(merged.offered).items():
        # Lightning ends with its own default, which would contradict the value that is shown.
        meaning = re.sub(r"\s+Default:.*", "", meanings.get(name, ""), flags=re.DOTALL)
        lines.append(_entry(f"trainer.{name}", value, meaning))
    return "\n".join(lines)


def _documented(kind: Any, prefix: str) -> dict[str, tuple[Any, str]]:
    """Return the default and the meaning of each setting in a dataclass, by its dotted key."""
    meanings: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        meanings |= _meanings(base)

    documented: dict[str, tuple[Any, str]] = {}
    types = get_type_hints(kind)
    for field in fields(kind):
        annotation = types[field.name]
        if is_dataclass(annotation):
            documented |= _documented(annotation, f"{prefix}{field.name}.")
            continue
        default = field.default if field.default_factory is MISSING else field.default_factory()
        meaning = meanings.get(field.name, "")
        if get_origin(annotation) is Literal:
            meaning += f" One of: {', '.join(get_args(annotation))}."
        documented[prefix + field.name] = None if default is MISSING else default, meaning
    return documented


def _meanings(documented: Any) -> dict[str, str]:
    """Return the first paragraph about each name under `Args:` in a docstring."""
    parameters = parse(documented.__doc__ or "", DocstringStyle.GOOGLE).params
    return {each.arg_name: (each.description or "").partition("\n\n")[0] for each in parameters}


def _entry(key: str, value: Any, meaning: str) -> str:
    shown = value if isinstance(value, str) and value else json.dumps(to_plain(value))
    heading = textwrap.shorten(f"--{key} {shown}", WIDTH, placeholder=" ...")
    indent = " " * 4
    body = textwrap.fill(meaning, WIDTH, initial_indent=indent, subsequent_indent=indent)
    return f"{heading}\n{body}"
