"""What a user runs: the Lightning tasks, `Model` for using what they trained, and the commands."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from datamodules.errors import InputError

if TYPE_CHECKING:
    from lightning_app.model import Model
    from lightning_app.prediction import Action, Event, Prediction
    from lightning_app.streams import Stream
    from lightning_app.tasks.points import (
        PDEPretraining,
        PointClassifier,
        PointDetector,
        PointProbe,
    )
    from lightning_app.tasks.skeletons import (
        IdempotentPretraining,
        SkeletonClassifier,
        SkeletonDetector,
        SkeletonProbe,
    )

__all__ = [
    "Action",
    "Event",
    "IdempotentPretraining",
    "InputError",
    "Model",
    "PDEPretraining",
    "PointClassifier",
    "PointDetector",
    "PointProbe",
    "Prediction",
    "SkeletonClassifier",
    "SkeletonDetector",
    "SkeletonProbe",
    "Stream",
]

# The modules that define those names, from the lightest to the heaviest.
_MODULES = ("prediction", "streams", "model", "tasks.points", "tasks.skeletons")


def __getattr__(name: str) -> Any:
    """Import a name on first use, so that `--help` needs no PyTorch and `predict` no Lightning."""
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
