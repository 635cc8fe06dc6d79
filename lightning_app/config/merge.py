"""The one place that decides which setting wins.

Each key takes its value from the source of the highest `Rank`, and within a rank from the last
source. A few settings only make sense together, and `merge` keeps those together.
"""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from datamodules.description import built_in
from datamodules.settings import DataSettings
from datamodules.validation import SettingError, validated
from lightning_app.config.keys import DATASET, Setting, declared_key, settings_in
from lightning_app.config.settings import TaskSettings
from lightning_app.config.sources import Rank, SettingSource
from lightning_app.config.stages import SeedSetting, Stage

BACKBONE = "model.backbone"
T = TypeVar("T")


@dataclass(frozen=True)
class Merged:
    """The outcome of a merge.

    Attributes:
        offered: Every setting that the sources give for this stage, from the weakest to the
            strongest.
        winners: The setting that decides each key. Other keys keep their dataclass's default.
    """

    stage: Stage
    offered: list[Setting]
    winners: dict[str, Setting]

    def value(self, key: str) -> Any:
        """Return the winning value of a key, or None if no source gives one."""
        return self.winners[key].value if key in self.winners else None

    def seed(self) -> int:
        return self._validated(SeedSetting, "", self.nested()).seed_everything

    def data(self) -> DataSettings:
        """Return the validated settings under `data`. The stage decides `untrimmed`."""
        values = self.nested().get("data", {}) | {"untrimmed": self.stage.model.is_detector}
        return self._validated(self.stage.data, "data.", values)

    def model(self) -> TaskSettings:
        """Return the validated settings under `model`."""
        return self._validated(self.stage.model, "model.", self.nested().get("model", {}))

    def nested(self, without: Container[str] = ()) -> dict[str, Any]:
        """Return the winning values of this stage's keys, `without` some, as nested dicts."""
        nested: dict[str, Any] = {}
        for key, value, _ in self.winners.values():
            declared = declared_key(key, self.stage.modality)
            if declared not in self.stage.types or declared in without:
                continue
            path = declared.split(".")
            if key != declared:
                path.append(key.removeprefix(f"{declared}."))  # such as `.h5`, with its dot
            section = nested
            for name in path[:-1]:
                section = section.setdefault(name, {})
            section[path[-1]] = value
        return nested

    def _validated(self, kind: type[T], prefix: str, values: dict[str, Any]) -> T:
        """Return `values` as a dataclass, or raise an error that names the source of the fault."""
        if not prefix:
            values = {key: values[key] for key in values.keys() - {"data", "model"}}
        try:
            return validated(kind, values)
        except SettingError as error:
            key = prefix + error.key
            culprit = self._culprit(key, error.problem)
            if culprit and culprit.source.kind == "python":
                raise
            raise SettingError(key, f"{culprit or '--' + key.rstrip('.')}: {error}") from None

    def _culprit(self, group: str, problem: str) -> Setting | None:
        """Return the strongest setting in a `group` that the text of a `problem` names."""
        words = set(re.findall(r"\w+", problem))
        within = [each for each in self.winners.values() if each.key.startswith(group)]
        named = [each for each in within if each.key.rpartition(".")[2] in words]
        return max(reversed(named or within), key=lambda each: each.source.rank, default=None)


def merge(sources: Sequence[SettingSource], stage: Stage) -> Merged:
    """Merge the sources by rank, for one stage."""
    offered = []
    for source in sorted(sources, key=lambda source: source.rank):
        settings = settings_in(source, stage.modality)  # so a typo is found in any stage's block
        if source.only_in_stage in (None, stage.name):
            offered += sorted(settings, key=lambda setting: setting.key != DATASET)

    settings = _with_dataset_described(offered, stage)
    settings = _without_displaced_backbone(settings, stage)
    settings = _without_stray_backbone_args(settings)
    settings = _without_stray_frame_rate(settings)
    return Merged(stage, offered, {setting.key: setting for setting in settings})


def _with_dataset_described(settings: list[Setting], stage: Stage) -> list[Setting]:
    """Put the description of the last data set that is named in the place of its name."""
    last_named = _last(settings, DATASET)
    result = []
    for setting in settings:
        if setting is last_named:
            try:
                description = built_in(setting.value, stage.modality)
            except SettingError as error:
                raise SettingError(DATASET, f"{setting}: {error}") from None
            source = setting.source
            whole = SettingSource(source.name, source.rank, ((DATASET, description),), "whole")
            result += [setting, *settings_in(whole, stage.modality)]
        elif setting.key != DATASET:
            result.append(setting)
    return result


def _without_displaced_backbone(settings: list[Setting], stage: Stage) -> list[Setting]:
    """Let whoever shapes the paper's encoder have it, in place of a backbone that is a default."""
    backbone, shape_keys = _last(settings, BACKBONE), stage.encoder_shape_keys
    if backbone is None or backbone.source.rank > Rank.DEFAULTS:
        return settings
    for setting in settings:
        if setting.key in shape_keys and setting.source.rank > Rank.DEFAULTS:
            return [*settings, Setting(BACKBONE, None, setting.source)]
    return settings


def _without_stray_backbone_args(settings: list[Setting]) -> list[Setting]:
    """Drop the `backbone_args` of each source whose own backbone has lost to another."""
    winner = _last(settings, BACKBONE)
    named = {each.source.name: each.value for each in settings if each.key == BACKBONE}
    losers = {name for name, backbone in named.items() if winner and backbone != winner.value}
    return [
        each
        for each in settings
        if not (each.key.startswith(f"{BACKBONE}_args.") and each.source.name in losers)
    ]


def _without_stray_frame_rate(settings: list[Setting]) -> list[Setting]:
    """Count a `frame_stride` that replaces the starting weights' in the data's own frames."""
    stride, rate = _last(settings, "data.frame_stride"), _last(settings, "data.resample_to")
    if stride and rate and rate.source.rank == Rank.WEIGHTS < stride.source.rank:
        return [each for each in settings if each is not rate]
    return settings


def _last(settings: list[Setting], key: str) -> Setting | None:
    return next((setting for setting in reversed(settings) if setting.key == key), None)
