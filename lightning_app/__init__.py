"""What a user runs: tasks, configs and the command line. `Model` is the Python interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from datamodules.errors import InputError

if TYPE_CHECKING:
    from lightning_app.inference import Model, Prediction, Stream

__all__ = ["InputError", "Model", "Prediction", "Stream"]


def __getattr__(name: str) -> Any:
    """These need PyTorch, which `motion-pde --help` must not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("lightning_app.inference"), name)
