"""The stages that each modality is trained in, and the keys that each stage has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import Field

from datamodules.description import Modality
from datamodules.errors import InputError
from datamodules.settings import SETTINGS_BY_MODALITY, DataSettings
from datamodules.validation import Role, has_role, setting_types
from lightning_app.config import settings
from lightning_app.config.sources import SettingSource


@dataclass(frozen=True)
class SeedSetting:
    """The one setting that stands outside `data`, `model` and `trainer`.

    Args:
        seed_everything: Seed of every random draw.
    """

    seed_everything: Annotated[int, Field(ge=0, le=2**32 - 1)] = 0


@dataclass(frozen=True)
class Stage:
    """One way of training, such as pretraining.

    Attributes:
        model: The class of the settings under `model`.
        task: The name of the public class that trains it.
    """

    name: str
    model: type[settings.TaskSettings]
    task: str

    @property
    def modality(self) -> Modality:
        return self.model.modality

    @property
    def data(self) -> type[DataSettings]:
        """The class of the settings under `data`."""
        return SETTINGS_BY_MODALITY[self.modality]

    @cached_property
    def types(self) -> dict[str, Any]:
        """The annotation of each setting, by its dotted key. The Trainer's are not among them."""
        types = dict(setting_types(SeedSetting))
        for section, kind in (("data", self.data), ("model", self.model)):
            types |= {f"{section}.{key}": each for key, each in setting_types(kind).items()}
        return types

    def keys_with(self, role: Role) -> list[str]:
        """Return the dotted keys of the settings that have this role."""
        return [key for key, annotation in self.types.items() if has_role(annotation, role)]

    @property
    def shape_keys(self) -> list[str]:
        """The dotted keys that decide which network is built."""
        return [key for key in self.keys_with(Role.SHAPE) if key != f"model.{settings.KERNELS}"]

    @property
    def encoder_shape_keys(self) -> list[str]:
        """The dotted keys that shape the paper's own encoder."""
        return [key for key in self.shape_keys if key.startswith("model.encoder.")]


# A data config that names no stage runs its modality's first one.
STAGES = (
    Stage("end_to_end", settings.EndToEndSettings, "PointClassifier"),
    Stage("pretrain", settings.PointPretrainSettings, "PDEPretraining"),
    Stage("finetune", settings.PointFinetuneSettings, "PointClassifier"),
    Stage("probe", settings.PointProbeSettings, "PointProbe"),
    Stage("detect", settings.PointDetectSettings, "PointDetector"),
    Stage("pretrain", settings.SkeletonPretrainSettings, "IdempotentPretraining"),
    Stage("finetune", settings.SkeletonFinetuneSettings, "SkeletonClassifier"),
    Stage("probe", settings.SkeletonProbeSettings, "SkeletonProbe"),
    Stage("detect", settings.SkeletonDetectSettings, "SkeletonDetector"),
)


def stages_of(modality: str) -> dict[str, Stage]:
    """Return a modality's stages by their names."""
    return {stage.name: stage for stage in STAGES if stage.modality == modality}


@cache
def types_in_any_stage(modality: str) -> dict[str, Any]:
    """Return the annotation of each setting that some stage of a modality has."""
    stages = stages_of(modality).values()
    return {key: annotation for stage in stages for key, annotation in stage.types.items()}


def chosen_stage(sources: Sequence[SettingSource]) -> Stage:
    """Return the stage that the last source to name a modality, and the last to name a stage, give.

    Raises:
        InputError: If a source names a modality or a stage that does not exist.
    """
    modality = STAGES[0].modality
    for source in sources:
        if source.modality not in (None, *SETTINGS_BY_MODALITY):
            known = " or ".join(SETTINGS_BY_MODALITY)
            raise InputError(f"{source.name}: modality must be {known}, not {source.modality}")
        modality = source.modality or modality

    stages = stages_of(modality)
    name = next(iter(stages))
    for source in sources:
        for named in (source.stage, source.only_in_stage):
            if named not in (None, *stages):
                known = ", ".join(stages)
                raise InputError(f"{source.name}: no stage is called {named}. Use {known}")
        name = source.stage or name
    return stages[name]
