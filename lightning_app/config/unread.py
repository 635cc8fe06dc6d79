"""The one check that refuses a setting which the user gave and no run reads."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from datamodules.validation import Role, SettingError, to_plain, value_at
from lightning_app.config.keys import Setting, declared_key
from lightning_app.config.merge import Merged
from lightning_app.config.settings import (
    EndToEndSettings,
    ObjectiveSettings,
    PointSettings,
    SkeletonPretrainSettings,
    TaskSettings,
)
from lightning_app.config.sources import Rank
from lightning_app.config.stages import Stage, types_in_any_stage
from motion_pde.solver import SolverSettings
from skeleton_idem.learner import LearnerSettings

log = logging.getLogger(__name__)


class Cause(NamedTuple):
    """The setting under `model` that turns another one off, and that fact in words."""

    switch: str
    words: str


class Unread(NamedTuple):
    """Why a run does not read a setting.

    Attributes:
        reason: The rest of a sentence that begins with the setting's name.
        allowed_in_files: Whether a config file may hold the setting all the same. A data config
            serves every stage, so it may hold what only other stages read.
        switch: The key that turns the setting off, if any. A later source may use it to turn off
            what a file has set up.
    """

    reason: str
    allowed_in_files: bool
    switch: str | None = None


@dataclass(frozen=True)
class Usage:
    """What one run does with the user's settings. Each is named as the user would look for it."""

    read: set[str]
    refused: dict[str, str]  # the reason for each
    passed_over: dict[str, str]  # the same, for what a file may hold


def absent_parts(model: TaskSettings) -> dict[str, Cause]:
    """Return the settings of a solver or a generator that is not built, each with the cause."""
    if isinstance(model, EndToEndSettings) and not model.pde_weight:
        return _each_of(SolverSettings, Cause("pde_weight", "pde_weight is 0"))
    if not (isinstance(model, ObjectiveSettings) and model.objective):
        return {}
    if isinstance(model, SkeletonPretrainSettings):
        cause = Cause("objective", "an objective of your own takes the generator's place")
        return _each_of(LearnerSettings, cause) | {"adapt": cause, "adaptation": cause}
    cause = Cause("objective", "an objective of your own takes the solver's place")
    return _each_of(SolverSettings, cause)


def unread_keys(stage: Stage, model: TaskSettings) -> dict[str, Unread]:
    """Return the dotted keys that a run with these settings does not read."""
    unread = {"data.untrimmed": Unread("cannot be set: the stage decides it", True)}

    for name, (switch, cause) in _switched_off(model).items():
        unread[f"model.{name}"] = Unread(f"has no effect, because {cause}", False, switch)
    for name, (switch, cause) in absent_parts(model).items():
        for key in stage.types:
            if key.split(".")[:2] == ["model", name]:
                unread[key] = Unread(f"has no effect, because {cause}", True, switch)

    if model.backbone and not isinstance(model, SkeletonPretrainSettings):
        # In pretraining, the shape of a skeleton encoder is its generator's too.
        beside = Unread("has no effect beside a backbone", not isinstance(model, PointSettings))
        unread |= dict.fromkeys(stage.encoder_shape_keys, beside)

    other_data = stage.keys_with(Role.TRIMMED_ONLY if model.is_detector else Role.UNTRIMMED_ONLY)
    other_stages = types_in_any_stage(stage.modality).keys() - stage.types.keys()
    elsewhere = Unread(f"does not apply to the {stage.name} stage", True)
    return unread | dict.fromkeys([*other_data, *other_stages], elsewhere)


def usage_of(merged: Merged, unread: dict[str, Unread]) -> Usage:
    """Sort the user's own settings by whether the run reads them."""
    usage, defaults = Usage(set(), {}, {}), {"model": to_plain(merged.stage.model())}
    for setting in merged.offered:
        source = setting.source
        if source.rank not in (Rank.FILE, Rank.FLAG) or source.kind == "whole":
            continue
        if source.kind == "python" and setting.value == value_at(defaults, setting.key):
            continue  # a caller may pass on every argument of the signature

        winner = merged.winners.get(setting.key, setting)
        if winner is setting:
            why = unread.get(declared_key(setting.key, merged.stage.modality))
        else:
            why = _overruled(setting, winner)

        if why is None:
            usage.read.add(str(setting))
        elif _may_stay_in_file(setting, why, merged):
            usage.passed_over[str(setting)] = why.reason
        else:
            usage.refused[str(setting)] = why.reason
    return usage


def require_read(usages: Sequence[Usage]) -> None:
    """Refuse a user's setting that none of a command's runs reads.

    A setting that a file may hold for other stages is not refused, and the log names it.
    """
    read = {name for usage in usages for name in usage.read}
    for usage in usages:
        for name, reason in usage.refused.items():
            if name not in read:
                raise SettingError(name, f"{name} {reason}")

    passed_over = {name: why for usage in usages for name, why in usage.passed_over.items()}
    for name, reason in passed_over.items():
        if name not in read:
            log.info("%s %s.", name, reason)


def _may_stay_in_file(setting: Setting, why: Unread, merged: Merged) -> bool:
    """Whether an unread setting is meant for other stages, or a later source has turned it off."""
    if setting.source.kind != "file":
        return False
    if why.allowed_in_files and not setting.source.only_in_stage:
        return True
    later = merged.offered[merged.offered.index(setting) :]
    return any(
        each.key == f"model.{why.switch}" and each.source.name != setting.source.name
        for each in later
    )


def _overruled(setting: Setting, winner: Setting) -> Unread | None:
    """Return why a setting has lost, unless the user has plainly overruled it themselves."""
    if winner.source.rank == Rank.RUN:
        return Unread("has no effect, because each run of this command sets it", True)
    if winner.source.name == setting.source.name and winner.source.only_in_stage:
        return Unread(f"gives way to that file's stages.{winner.source.only_in_stage}", True)
    return None


def _switched_off(model: TaskSettings) -> dict[str, Cause]:
    """Return the settings that another setting turns off, each with the cause."""
    causes = {}
    if not model.backbone:
        causes["backbone_args"] = Cause("backbone", "there is no backbone")
    if not model.loss_term:
        cause = Cause("loss_term", "there is no loss_term")
        causes["loss_term_args"] = causes["loss_term_weight"] = cause
    if isinstance(model, ObjectiveSettings) and not model.objective:
        causes["objective_args"] = Cause("objective", "there is no objective")
    if isinstance(model, EndToEndSettings) and not model.pde_weight:
        causes["objective"] = causes["objective_args"] = Cause("pde_weight", "pde_weight is 0")
    if isinstance(model, SolverSettings) and model.matching != "info_nce":
        causes["temperature"] = Cause("matching", f"matching is {model.matching}")
    if isinstance(model, SolverSettings) and not model.spectral:
        cause = Cause("spectral", "spectral is off")
        causes["spectral_order"] = causes["frequency_spacing"] = cause
    return causes


def _each_of(group: Any, cause: Cause) -> dict[str, Cause]:
    return {field.name: cause for field in fields(group)}
