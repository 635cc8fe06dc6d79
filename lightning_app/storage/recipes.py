"""Whether two configurations are the same experiment."""

from collections.abc import Iterator
from typing import Any

from lightning_app.configuration import FORMAT, defaults_of

# Settings that say where and how a run is carried out, and not what it learns.
INCIDENTAL = (
    "format",
    "data.root",
    "data.cache_dir",
    *(f"data.dataset.{key}" for key in ("name", "folder", "instructions", "recordings", "bones")),
    "data.workers",
    "data.skip_bad_files",
    "model.weights",
    "model.encoder.kernels",
)
RECIPE_IN_TRAINER = (
    "max_epochs",
    "max_steps",
    "max_time",
    "fast_dev_run",
    "limit_train_batches",
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
)
FREE_FORM = ("backbone_args", "loss_term_args", "readers")  # their keys may come and go


def changes(earlier: dict[str, Any], later: dict[str, Any]) -> list[str]:
    """In words, how one `Config.plain` differs from another in what it learns.

    A setting that did not yet exist counts as having had its default.
    """
    before, now = _recipe(earlier), _recipe(later)
    keys = [key for key in ("modality", "stage") if before.get(key) != now[key]]
    if not keys:
        before = _recipe(defaults_of(now["modality"], now["stage"])) | before
        keys = [key for key in now | before if before.get(key) != now.get(key)]
    return [f"{key} was {before.get(key)}, now {now.get(key)}" for key in keys]


def as_stored(plain: dict[str, Any]) -> dict[str, Any]:
    """Less the Trainer's arguments that nobody has set, and that Lightning may one day drop."""
    defaults = defaults_of(plain["modality"], plain["stage"])["trainer"]
    trainer = {key: value for key, value in plain["trainer"].items() if value != defaults[key]}
    return {"format": FORMAT, **plain, "trainer": trainer}


def _recipe(plain: dict[str, Any]) -> dict[str, Any]:
    trainer = {key: value for key, value in plain["trainer"].items() if key in RECIPE_IN_TRAINER}
    settings = dict(_flatten({**plain, "trainer": trainer}))
    return {key: value for key, value in settings.items() if key not in INCIDENTAL}


def _flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict) and key not in FREE_FORM:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
