"""Settings as dataclasses: made from plain values by pydantic, and turned back into plain values.

A field states its range and its roles in its annotation, as in
`frames: Annotated[int, Field(ge=1), Role.CLIP]`. Code that treats a kind of setting specially asks
for the keys with that role, and keeps no list of its own.
"""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from datamodules.errors import InputError

T = TypeVar("T")
LIMIT_WORDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "under"}


class Role(Enum):
    """What a setting is about."""

    CLIP = auto()  # it decides the clips that a network sees, so starting weights bring it along
    SHAPE = auto()  # it decides which network is built, so starting weights bring it along
    SENSOR = auto()  # it describes the camera or the tracker, which may change after training
    INCIDENTAL = auto()  # it says where or how a run is carried out, and not what the run learns
    TRIMMED_ONLY = auto()  # a detector does not read it
    UNTRIMMED_ONLY = auto()  # only a detector reads it
    PREPROCESSING = auto()  # a trained model reads it, to turn a raw recording into clips


class SettingError(InputError, ValueError):
    """A setting is wrong.

    Attributes:
        key: The setting's dotted key, or its group's if several settings conflict.
        problem: What is wrong, in words that name the setting.
    """

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key, self.problem = key, problem

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return SettingError, (self.key, self.problem)


def validated(kind: type[T], values: Any) -> T:
    """Return `values` as the type `kind`. Nested dataclasses may be given as dicts.

    An unknown key is refused, and nothing that a value names is ever imported.

    Raises:
        SettingError: For the first value that is wrong.
    """
    plain = to_plain(values)
    if is_dataclass(kind):
        _require_no_bool_for_number(kind, plain)
    try:
        return _adapter(kind).validate_python([plain])[0]  # type: ignore[arg-type]
    except ValidationError as error:
        raise _explained(kind, error) from None


def to_plain(value: Any) -> Any:
    """Return `value` as the lists and dicts that YAML and a weights-only checkpoint can hold."""

    def simplified(part: Any) -> Any:
        if is_dataclass(part) and not isinstance(part, type):
            return {field.name: getattr(part, field.name) for field in fields(part)}
        if isinstance(part, Mapping):
            return dict(part)
        if isinstance(part, os.PathLike):
            return os.fspath(part)
        if hasattr(part, "tolist"):
            return part.tolist()
        raise SettingError("", f"a setting must be a plain value, not a {type(part).__name__}")

    try:
        return json.loads(json.dumps(value, default=simplified))
    except (ValueError, TypeError) as error:  # such as a mapping that holds itself
        raise SettingError("", str(error)) from None


def value_at(values: Any, key: str) -> Any:
    """Return the value of a dotted key in nested dicts, or None if it is not there."""
    for name in key.split("."):
        values = values.get(name) if isinstance(values, Mapping) else None
    return values


def setting_types(kind: Any) -> dict[str, Any]:
    """Return the annotation of each setting in a dataclass and its nested ones, by dotted key.

    A role that is given to a nested dataclass holds for each of its settings.
    """
    return _setting_types(kind)


@cache
def _setting_types(kind: Any) -> dict[str, Any]:
    annotations, found = get_type_hints(kind, include_extras=True), {}
    for field in fields(kind):
        annotation = annotations[field.name]
        inner, *notes = (
            get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
        )
        if not is_dataclass(inner):
            found[field.name] = annotation
            continue
        for key, nested in setting_types(inner).items():
            found[f"{field.name}.{key}"] = Annotated[nested, *notes] if notes else nested
    return found


def keys_with(kind: type, role: Role) -> list[str]:
    """Return the dotted keys of a dataclass's settings that have this role."""
    return [key for key, annotation in setting_types(kind).items() if has_role(annotation, role)]


def has_role(annotation: Any, role: Role) -> bool:
    """Whether a setting's annotation states this role."""
    return any(note is role for note in getattr(annotation, "__metadata__", ()))


@cache
def _adapter(kind: Any) -> TypeAdapter:
    # pydantic takes no config for a dataclass itself, but passes a list's on to the dataclass.
    return TypeAdapter(list[kind], config=ConfigDict(extra="forbid"))


def _require_no_bool_for_number(kind: type, values: Any) -> None:
    """Refuse `frames: true`, which pydantic would take for 1."""
    for key, annotation in setting_types(kind).items():
        value = value_at(values, key)
        if isinstance(value, bool) and bool not in _parts(annotation):
            name = key.rpartition(".")[2]
            raise SettingError(key, f"{name} cannot be {json.dumps(value)}")


def _parts(annotation: Any) -> list[Any]:
    """Return an annotation and everything within it: its members, its notes and their limits."""
    inner = [*get_args(annotation), *getattr(annotation, "metadata", ())]
    return [annotation, *(part for each in inner for part in _parts(each))]


def _range_in_words(annotation: Any) -> str:
    """Return the limits of a number, such as `from 1 to 1024`."""
    limits = {
        name: getattr(part, name)
        for part in _parts(annotation)
        for name in LIMIT_WORDS
        if getattr(part, name, math.inf) != math.inf
    }
    if limits.keys() == {"ge", "le"}:
        return f"from {limits['ge']} to {limits['le']}"
    return " and ".join(f"{LIMIT_WORDS[name]} {limit}" for name, limit in limits.items())


def _explained(kind: type, error: ValidationError) -> SettingError:
    """Put pydantic's first complaint into one sentence."""
    complaints = error.errors()
    first = complaints[0]
    path = ".".join(map(str, first["loc"][1:]))
    known = setting_types(kind) if is_dataclass(kind) else {}
    key = next((key for key in known if f"{path}.".startswith(f"{key}.")), path)
    name = key.rpartition(".")[2] or "it"

    if first["type"] == "value_error":
        return SettingError(key, str(first["ctx"]["error"]))
    if first["type"] == "unexpected_keyword_argument":
        return SettingError(key, f"there is no setting called {key}")
    if first["type"] == "missing":
        return SettingError(key, f"{key} must be given")
    if first["type"] == "dataclass_type":
        return SettingError(key, f"{name} must map settings to values")

    given = json.dumps(first["input"], ensure_ascii=False)[:60]
    if first["type"].startswith(("greater_than", "less_than")) and key in known:
        return SettingError(key, f"{name} must be {_range_in_words(known[key])}, not {given}")

    # A value that fits no member of a union gets a complaint from each member.
    alike = [each for each in complaints if each["loc"][:-1] == first["loc"][:-1]]
    messages = [each["msg"] for each in alike] if path != key else [first["msg"]]
    wanted = dict.fromkeys(
        text.partition(" should ")[2].partition(", unable")[0] for text in messages
    )
    expected = " or ".join(wanted).replace("'", "")
    return SettingError(key, f"{name} must {expected}, not {given}")
