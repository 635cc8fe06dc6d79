"""A user's own readers, backbones and losses. Only `allow` imports, and a name never does."""

import importlib.util
import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from datamodules.errors import InputError

_allowed: dict[str, ModuleType] = {}


def allow(imports: Sequence[str]) -> None:
    """Import these files or modules, so that `find` can name what they define."""
    for name in imports:
        try:
            module = _load(Path(name)) if name.endswith(".py") else importlib.import_module(name)
        except (ImportError, SyntaxError, ValueError, TypeError) as error:
            raise InputError(f"--import {name}: {error}") from error
        _allowed[module.__name__] = module


def forget() -> None:
    _allowed.clear()


def find(path: str, *shipped: ModuleType) -> Any:
    """The class or function `module.name`, in an allowed module or in one of the `shipped`."""
    module_name, _, name = path.rpartition(".")
    modules = {module.__name__: module for module in shipped} | _allowed
    if module_name not in modules:
        raise InputError(f"{path} needs --import, with its file or its module")
    if not callable(found := vars(modules[module_name]).get(name)):
        raise InputError(f"{module_name} has no class or function called {name}")
    return found


def source_of(path: str) -> str:
    """The text of the allowed module that holds `path`."""
    find(path)
    return inspect.getsource(_allowed[path.rpartition(".")[0]])


def _load(path: Path) -> ModuleType:
    if not path.is_file():
        raise ImportError("no such file")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)  # a dataclass looks its module up
    spec.loader.exec_module(module)
    return module
