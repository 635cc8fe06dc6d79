"""From raw recordings to batches, in this order: read, list, cache, split, sample.

settings, description, sensor        what the user says about the data
formats/, scene/                     bytes to arrays, and the people in a room
preprocessor, points/, skeletons/    one modality, from a recording to clips
listing/, cache/, corpus             the recordings under a root, converted once
catalogue, splits, leaks             which recordings are usable, and on which side
selection, examples, batches         what one task trains on and is scored on
module                               the DataModules, which make the loaders
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datamodules.module import PointCloudDataModule, SkeletonDataModule
    from datamodules.reading import find_people, read_points, read_skeleton

__all__ = [
    "PointCloudDataModule",
    "SkeletonDataModule",
    "find_people",
    "read_points",
    "read_skeleton",
]

_MODULES = {
    "PointCloudDataModule": "module",
    "SkeletonDataModule": "module",
    "find_people": "reading",
    "read_points": "reading",
    "read_skeleton": "reading",
}


def __getattr__(name: str) -> Any:
    """Import a public name on its first use, so that reading a file needs no Lightning."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
