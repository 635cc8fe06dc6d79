"""The built-in data sets by their names, and the defaults for a user's own recordings."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml

from datamodules.validation import SettingError

Modality = Literal["point_cloud", "skeleton"]

CUSTOM_DATASETS: dict[Modality, str] = {
    "point_cloud": "depth-folder",
    "skeleton": "skeleton-folder",
}
"""The built-in description that a user's own starts from."""

_CUSTOM_DEFAULTS: dict[Modality, dict[str, Any]] = {
    "point_cloud": {
        "frames": 16,
        "frame_stride": 4,
        "points": 512,
        "batch_size": 8,
        "clips_per_recording": "auto",
        "augmentation": {"yaw": 0.4, "pitch": 0.1},
    },
    "skeleton": {
        "frames": 32,
        "batch_size": 16,
        "augmentation": {
            "least_share": 0.8,
            "least_seconds": 1,
            "rotation": 0.3,
            "yaw": 0.6,
            "scale": 0.2,
        },
    },
}
_CUSTOM_DETECTION_DEFAULTS = {"batch_size": 32}


def built_in(name: str, modality: Modality) -> dict[str, Any]:
    """Return a built-in data set's description, as plain values.

    The name of a skeleton data set may leave out its `-skeleton`.

    Raises:
        SettingError: If this modality has no data set of that name.
    """
    known = {
        known_name: description
        for known_name, description in _descriptions().items()
        if ("skeleton" in known_name) == (modality == "skeleton")
    }
    description = known.get(name) or known.get(f"{name}-skeleton")
    if description is None:
        problem = f"no {modality} data set is called {name}. Built in: {', '.join(known)}"
        raise SettingError("dataset", problem)
    return deepcopy(description)


def custom_defaults(modality: Modality, untrimmed: bool = False) -> dict[str, Any]:
    """Return the data settings that suit a user's own recordings, as plain values.

    The defaults of the settings classes are the papers', which are meant for large benchmarks.
    """
    defaults = deepcopy(_CUSTOM_DEFAULTS[modality])
    return defaults | _CUSTOM_DETECTION_DEFAULTS if untrimmed else defaults


@cache
def _descriptions() -> dict[str, dict[str, Any]]:
    return yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
