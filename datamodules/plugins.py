"""A user's own readers, backbones and losses. Only `allow` imports, and a name never does."""

import importlib.util
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from datamodules.errors import InputError

_allowed: dict[str, Mapping[str, Any]] = {}  # what each module defines
_sources: dict[str, bytes] = {}


def allow(imports: Sequence[str]) -> None:
    """Import these files or modules, so that `find` can name what they define."""
    for name in imports:
        try:
            module = _load(Path(name)) if name.endswith(".py") else importlib.import_module(name)
        except (ImportError, SyntaxError, ValueError, TypeError) as error:
            raise InputError(f"--import {name}: {error}") from error
        _allowed[module.__name__] = vars(module)
        file = getattr(module, "__file__", None)
        _sources[module.__name__] = Path(file).read_bytes() if file else b""


def allow_class(kind: type) -> str:
    """Let `find` name a class that the caller already holds, and return its path."""
    _allowed[kind.__module__] = {**_allowed.get(kind.__module__, {}), kind.__name__: kind}
    return f"{kind.__module__}.{kind.__name__}"


def forget() -> None:
    """Forget every module and class that has been allowed."""
    _allowed.clear()
    _sources.clear()


def is_allowed(path: str) -> bool:
    """Whether `path` names something in an allowed module."""
    module_name, _, name = path.rpartition(".")
    return name in _allowed.get(module_name, ())


def find(path: str, *shipped: ModuleType) -> Any:
    """Return the class or function `module.name`, from an allowed or a `shipped` module."""
    module_name, _, name = path.rpartition(".")
    modules = {module.__name__: vars(module) for module in shipped} | _allowed
    if module_name not in modules:
        raise InputError(
            f"{path} needs --import, with its file or its module. From Python, pass the class "
            "to a task, or `imports` to Model.load"
        )
    if not callable(found := modules[module_name].get(name)):
        raise InputError(f"{module_name} has no class or function called {name}")
    return found


def sources() -> dict[str, bytes]:
    """Return the source file of each imported module, by the module's name."""
    return dict(_sources)


def source_of(path: str) -> str:
    """Return the source text of the allowed module that holds `path`."""
    find(path)
    return importlib.util.decode_source(_sources[path.rpartition(".")[0]])


def _load(path: Path) -> ModuleType:
    if not path.is_file():
        raise ImportError("no such file")
    module = ModuleType(path.stem)
    module.__file__ = str(path.absolute())
    sys.modules.setdefault(path.stem, module)  # a dataclass looks its module up
    # Python's cache of compiled code could miss an edit that is made within the same second.
    exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    return module
