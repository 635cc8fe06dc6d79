"""Finding a backbone by its class path. Only `--import` causes an import, and never a name."""

import importlib.util
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from datamodules.errors import InputError
from motion_pde import baselines
from motion_pde.backbone import Backbone
from motion_pde.baselines.layers import Search
from motion_pde.ops import Kernels

_modules: dict[str, ModuleType] = {}


def allow(imports: Sequence[str]) -> None:
    """Import these files or modules. Theirs and the shipped backbones are all that can be named."""
    _modules.clear()
    for name in imports:
        try:
            module = _load(Path(name)) if name.endswith(".py") else importlib.import_module(name)
        except (ImportError, SyntaxError, ValueError, TypeError) as error:
            raise InputError(f"--import {name}: {error}") from error
        _modules[module.__name__] = module


def make_backbone(
    class_path: str, arguments: Mapping[str, Any], kernels: Kernels, frames: int, points: int
) -> Backbone:
    module_name, _, name = class_path.rpartition(".")
    if not (module := {baselines.__name__: baselines, **_modules}.get(module_name)):
        raise InputError(f"the backbone {class_path} needs --import, with its file or its module")
    kind = vars(module).get(name)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"--model.backbone: {module_name} has no nn.Module called {name}")
    try:
        backbone = Backbone(kind(**arguments), frames, points)
    except (TypeError, ValueError, RuntimeError, ZeroDivisionError) as error:
        raise InputError(f"--model.backbone {class_path}: {error}") from error
    for part in backbone.modules():
        if isinstance(part, Search):
            part.kernels = kernels
    return backbone


def _load(path: Path) -> ModuleType:
    if not path.is_file():
        raise ImportError("no such file")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)  # a dataclass looks its module up
    spec.loader.exec_module(module)
    return module
