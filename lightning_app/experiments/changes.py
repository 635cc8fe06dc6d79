"""What a user's flags do to a table: which runs they reach, and how the table says so."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from datamodules.errors import InputError
from lightning_app.arguments import Experiment
from lightning_app.config.layers import Layer, read_layer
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

        It leaves out what is meant for the table's other runs: the settings of another stage,
        another backbone than the run's own and, beside any backbone, the point encoder's shape.
        """
        meant, given = own | further, self.given
        layers = [*map(read_layer, (recipe | meant | given).configs)]
        modality, stage = modality_of(layers), stage_of(layers)
        if (its_own := _backbone_of(meant, stage)) or "model.backbone" in meant.keys:
            given = _without_backbone(given, stage)
        foreign = foreign_keys(modality, stage)
        fitting = (
            o for o in given.overrides if o.key not in own.keys and o.model_key not in foreign
        )
        files = _layers(given.configs, stage)
        whole = _yielding(recipe, files) | own | _yielding(further, files)
        whole |= replace(given, overrides=tuple(fitting))
        if modality != "point_cloud" or not (its_own or _backbone_of(whole, stage)):
            return whole
        binding = (meant if its_own else own).overrides
        kept = (each for each in whole.overrides if each in binding or not each.shapes_encoder)
        whole = replace(whole, overrides=tuple(kept))
        # As a flag, a run's own backbone also overrules the user's files.
        return whole.setting("model.backbone", its_own) if its_own else whole

    def method(self, name: str, rows: Collection[str], *parts: Experiment) -> str:
        """The `name` of one of the `rows`, given that the user may have put another backbone in.

        The `parts` are its run's arguments to `over`.
        """
        changed, unchanged = self.over(*parts), Changes(NOTHING).over(*parts)
        stage = stage_of([*map(read_layer, changed.configs)])
        backbone = _backbone_of(changed, stage)
        if not backbone or backbone == _backbone_of(unchanged, stage):
            return name
        kind = backbone.rpartition(".")[2]
        if (renamed := name.replace("Motion PointNet", kind)) == name:
            return f"{name} ({kind})"
        return f"{renamed}, in place of Motion PointNet" if renamed in rows else renamed

    def require_used(self, experiments: Sequence[Experiment]) -> None:
        flags = {override for experiment in experiments for override in experiment.overrides}
        idle = [f"--{o.key}" for o in self.given.overrides if o.model_key and o not in flags]
        files = {name for experiment in experiments for name in experiment.configs}
        idle += [f"--config {name}" for name in self.given.configs if name not in files]
        if idle:
            raise InputError(f"{idle[0]} applies to none of this table's runs")

    def sentences(self, harmless: Sequence[str] = INCIDENTAL) -> list[str]:
        changed = [f"--config={name}" for name in self.given.configs]
        changed += [str(each) for each in self.given.overrides if each.key not in harmless]
        return [f"The recipe was changed by: {' '.join(changed)}."] if changed else []


def _layers(configs: Sequence[str], stage: str) -> list[Layer]:
    """What these files say for one `stage`, in the order in which it applies."""
    return [part for name in configs for part in read_layer(name).parts(stage)]


def _yielding(recipe: Experiment, files: Sequence[Layer]) -> Experiment:
    """Less the flags that would overrule the user's `files`."""
    kept = (o for o in recipe.overrides if not any(_holds(file.content, o.key) for file in files))
    return replace(recipe, overrides=tuple(kept))


def _holds(settings: object, key: str) -> bool:
    name, _, rest = key.partition(".")
    if not isinstance(settings, dict) or name not in settings:
        return False
    return not rest or _holds(settings[name], rest)


def _without_backbone(given: Experiment, stage: str) -> Experiment:
    """A backbone's file goes whole, so it may not hold what all the rows have to share."""
    overlays = [name for name in given.configs if _backbone_of(Experiment(configs=(name,)), stage)]
    for part in _layers(overlays, stage):
        keys = {f"{name}.{key}" for name in ("data", "trainer") for key in part.section(name)}
        if shared := keys - {"data.normalisation"}:
            raise InputError(
                f"{part.name}: {min(shared)} would miss the rows that have another backbone. "
                "Put it into a file that names none"
            )
    return replace(
        given,
        configs=tuple(name for name in given.configs if name not in overlays),
        overrides=tuple(o for o in given.overrides if not o.key.startswith("model.backbone")),
    )


def _backbone_of(experiment: Experiment, stage: str) -> str | None:
    """The one that is named last, unless a later `null` takes it back."""
    models = [part.section("model") for part in _layers(experiment.configs, stage)]
    named = [None, *(model["backbone"] for model in models if "backbone" in model)]
    last = dict(experiment.overrides).get("model.backbone", named[-1])
    return None if last == "null" else last
