"""Building the modules that settings name by their class paths."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import nn

import motion_pde.baselines
import skeleton_idem.baselines
from datamodules import plugins
from datamodules.errors import InputError
from datamodules.validation import SettingError

SHIPPED = (motion_pde.baselines, skeleton_idem.baselines)


def class_path(setting: str, given: Any) -> str | None:
    """Return the path of a class that is given from Python, which then needs no `--import`."""
    if given is None or isinstance(given, str):
        return given
    if not isinstance(given, type):
        raise SettingError(
            setting,
            f"{setting} takes a class and not an object, because a checkpoint must be able to "
            f"build it again. Pass {type(given).__name__}, and its arguments as {setting}_args",
        )
    for module in SHIPPED:
        if given.__name__ in module.__all__ and getattr(module, given.__name__) is given:
            return f"{module.__name__}.{given.__name__}"
    return plugins.allow_class(given)


def instantiate(path: str, arguments: Mapping[str, Any], *given: Any) -> nn.Module:
    """Build the shipped or imported module class at `path`, with `given` before its `arguments`."""
    kind = plugins.find(path, *SHIPPED)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise ValueError("it is no nn.Module")
    return kind(*given, **arguments)


@contextmanager
def blaming(setting: str, path: str) -> Iterator[None]:
    """Turn a failure of the class at `path` into an error that names its `setting`."""
    try:
        yield
    except (TypeError, ValueError, RuntimeError, ZeroDivisionError) as error:
        raise InputError(f"--model.{setting} {path}: {error}") from error
