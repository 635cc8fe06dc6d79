"""What a user's flags do to a table: which runs they reach, and how the table says so."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from datamodules.errors import InputError
from lightning_app.arguments import Experiment
from lightning_app.config.layers import read_layer
from lightning_app.config.stages import foreign_keys, modality_of, stage_of
from lightning_app.storage.recipes import INCIDENTAL

NOTHING = Experiment()


class Changes(NamedTuple):
    """The settings that a user has `given` for all the runs of a table."""

    given: Experiment

    def over(
        self, own: Experiment, recipe: Experiment = NOTHING, further: Experiment = NOTHING
    ) -> Experiment:
        """A run's whole experiment: the `recipe`, its `own` and `further` settings, then these.

        It leaves out what is meant for the table's other runs: the settings of another stage and,
        beside a backbone, the point encoder's shape.
        """
        meant, given = own | further, self._reaching(own)
        layers = [*map(read_layer, (recipe | meant | given).configs)]
        foreign = foreign_keys(modality := modality_of(layers), stage_of(layers))
        fitting = tuple(each for each in given.overrides if each.model_key not in foreign)
        whole = recipe | meant | replace(given, overrides=fitting)
        if modality != "point_cloud" or not (
            backbone := _backbone_of(meant) or _backbone_of(whole)
        ):
            return whole
        kept = tuple(o for o in whole.overrides if o in meant.overrides or not o.shapes_encoder)
        # As a flag, the backbone also overrules the files that come after its own.
        return replace(whole, overrides=kept).setting("model.backbone", backbone)

    def method(self, name: str, own: Experiment) -> str:
        """A row's name, given that the user may have put another backbone in."""
        if not (backbone := _backbone_of(self._reaching(own))):
            return name
        kind = backbone.rpartition(".")[2]
        return (
            name.replace("Motion PointNet", kind)
            if "Motion PointNet" in name
            else f"{name} ({kind})"
        )

    def require_used(self, experiments: Sequence[Experiment]) -> None:
        taken = {override for experiment in experiments for override in experiment.overrides}
        if idle := sorted(each.key for each in {*self.given.overrides} - taken if each.model_key):
            raise InputError(f"--{idle[0]} applies to none of this table's runs")

    def sentences(self, harmless: Sequence[str] = INCIDENTAL) -> list[str]:
        changed = [f"--config={name}" for name in self.given.configs]
        changed += [str(each) for each in self.given.overrides if each.key not in harmless]
        return [f"The recipe was changed by: {' '.join(changed)}."] if changed else []

    def _reaching(self, own: Experiment) -> Experiment:
        """Those for a run whose `own` settings make it what its row says that it is."""
        configs, overrides = self.given.configs, self.given.overrides
        if _backbone_of(own) or "model.backbone" in own.keys:
            configs = tuple(c for c in configs if not _backbone_of(Experiment(configs=(c,))))
            overrides = tuple(o for o in overrides if not o.key.startswith("model.backbone"))
        overrides = tuple(override for override in overrides if override.key not in own.keys)
        return replace(self.given, configs=configs, overrides=overrides)


def _backbone_of(experiment: Experiment) -> str | None:
    """The one that is named last, unless a later `null` takes it back."""
    models = [read_layer(name).section("model") for name in experiment.configs]
    named = [None, *(model["backbone"] for model in models if "backbone" in model)]
    last = dict(experiment.overrides).get("model.backbone", named[-1])
    return None if last == "null" else last
