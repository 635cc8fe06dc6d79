"""The settings under `trainer`, which jsonargparse reads as it does for Lightning's own CLI."""

import inspect
import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cache
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser
from lightning.pytorch import Trainer

from datamodules.errors import InputError
from lightning_app.config.keys import Setting, refuse_unknown
from lightning_app.config.sources import FlagText
from lightning_app.errors import one_line

LIGHTNING_DEFAULTS = {
    name: parameter.default for name, parameter in inspect.signature(Trainer).parameters.items()
}
OUR_DEFAULTS = {
    "devices": 1,
    "logger": False,
    "check_val_every_n_epoch": 10,
    "num_sanity_val_steps": 0,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}
REFUSED = {
    "default_root_dir": "--run_dir says where a run goes",
    "enable_checkpointing": "a run always keeps its last checkpoint",
    "barebones": "a run always keeps its metrics and its last checkpoint",
    "sync_batchnorm": "batch statistics are always those of the whole batch",
    "use_distributed_sampler": "the loaders always divide the work among the devices",
    "limit_test_batches": "a score is always that of the whole split",
    "limit_predict_batches": "no command predicts through a Trainer",
}
AT_LEAST_ONE = ("accumulate_grad_batches", "check_val_every_n_epoch", "log_every_n_steps")


def trainer_settings(offered: Sequence[Setting]) -> dict[str, Any]:
    """Return all the Trainer's arguments as plain values.

    Args:
        offered: Settings from the weakest to the strongest. Their order matters here, because
            `--trainer.callbacks.monitor` belongs to the callback that was named before it.
    """
    given = [setting for setting in offered if setting.key.startswith("trainer.")]
    for setting in given:
        name = _argument_name(setting)
        if name in REFUSED:
            raise InputError(f"{setting} cannot be set: {REFUSED[name]}")
        if name not in LIGHTNING_DEFAULTS:
            refuse_unknown(setting, [f"trainer.{known}" for known in LIGHTNING_DEFAULTS])

    try:
        values = json.loads(_parsed_as_json(tuple(map(_as_flag, given))))["trainer"]
    except (ArgumentError, AttributeError, TypeError) as error:
        named = [each for each in given if f"trainer.{_argument_name(each)}" in str(error)]
        raise InputError(f"{named[-1] if named else '--trainer'}: {one_line(error)}") from error

    if str(values["devices"]).isdecimal():  # it may be text too, so the parser leaves it as text
        values["devices"] = int(values["devices"])
    for name in AT_LEAST_ONE:
        if values[name] is not None and values[name] < 1:
            raise InputError(f"--trainer.{name} must be at least 1, not {values[name]}")
    if not isinstance(values["val_check_interval"], int | float | None):
        raise InputError("--trainer.val_check_interval must count batches, not time")
    return values


def instantiated(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the Trainer's arguments, with an object in the place of each class path."""
    parsed = _parser().parse_object({"trainer": deepcopy(settings)})  # it changes its input
    return vars(_parser().instantiate(parsed).trainer)


def _argument_name(setting: Setting) -> str:
    return setting.key.split(".")[1].removesuffix("+")


def _as_flag(setting: Setting) -> str:
    if isinstance(setting.value, FlagText):
        text = "null" if setting.value == "None" else setting.value  # `wandb agent` writes None
    else:
        text = setting.value if isinstance(setting.value, str) else json.dumps(setting.value)
    return f"--{setting.key}={text}"


@cache  # the runs of a table share most of their Trainer's settings, and parsing is slow
def _parsed_as_json(flags: tuple[str, ...]) -> str:
    parser = _parser()
    # With `defaults`, the result would also hold every default of each callback and logger.
    values = parser.parse_args(list(flags), parser.get_defaults(), defaults=False)
    return parser.dump(values, format="json", skip_unset=False)


@cache
def _parser() -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False, allow_abbrev=False, add_help=False, usage="")
    parser.add_class_arguments(Trainer, "trainer", skip=set(REFUSED), instantiate=False)
    parser.set_defaults({f"trainer.{name}": value for name, value in OUR_DEFAULTS.items()})
    return parser
