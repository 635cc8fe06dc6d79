"""What a user's flags do to a table: which runs they reach, and how the table says so."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from datamodules.errors import InputError
from lightning_app.arguments import Experiment
from lightning_app.config.layers import read_layer
from lightning_app.storage.recipes import INCIDENTAL


class Changes(NamedTuple):
    """The settings that a user has `given` for all the runs of a table."""

    given: Experiment

    def reaching(self, own: Experiment) -> Experiment:
        """Those for a run whose `own` settings make it what its row says that it is."""
        configs, overrides = self.given.configs, self.given.overrides
        if _backbone_of(own):
            configs = tuple(name for name in configs if not _backbone_in(name))
            overrides = tuple(o for o in overrides if not o.key.startswith("model.backbone"))
        overrides = tuple(override for override in overrides if override.key not in own.keys)
        return replace(self.given, configs=configs, overrides=overrides)

    def method(self, name: str, own: Experiment) -> str:
        """A row's name, given that the user may have put another backbone in."""
        if not (backbone := _backbone_of(self.reaching(own))):
            return name
        kind = backbone.rpartition(".")[2]
        return (
            name.replace("Motion PointNet", kind)
            if "Motion PointNet" in name
            else f"{name} ({kind})"
        )

    def require_used(self, experiments: Sequence[Experiment]) -> None:
        taken = {key for experiment in experiments for key in experiment.keys}
        if idle := sorted(key for key in self.given.keys - taken if key.startswith("model.")):
            raise InputError(f"--{idle[0]} applies to none of this table's runs")

    def sentences(self, harmless: Sequence[str] = INCIDENTAL) -> list[str]:
        changed = [f"--config={name}" for name in self.given.configs]
        changed += [str(each) for each in self.given.overrides if each.key not in harmless]
        return [f"The recipe was changed by: {' '.join(changed)}."] if changed else []


def without_encoder_shape(experiment: Experiment, own: Experiment) -> Experiment:
    """If a backbone replaces the encoder, less the flags that shape it in a table's other runs."""
    models = [read_layer(name).section("model") for name in experiment.configs]
    named = [model["backbone"] for model in models if "backbone" in model]
    if dict(experiment.overrides).get("model.backbone", [None, *named][-1]) in (None, "null"):
        return experiment
    kept = (o for o in experiment.overrides if o in own.overrides or not o.shapes_encoder)
    return replace(experiment, overrides=tuple(kept))


def _backbone_in(config: str) -> str | None:
    return read_layer(config).section("model").get("backbone")


def _backbone_of(experiment: Experiment) -> str | None:
    named = [
        *map(_backbone_in, experiment.configs),
        dict(experiment.overrides).get("model.backbone"),
    ]
    return next(filter(None, reversed(named)), None)
