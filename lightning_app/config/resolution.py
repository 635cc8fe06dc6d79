"""From config files and flags to one checked `Config`.

Files apply in order, each with its `stages` entry for the chosen stage laid over it. Flags apply
last, wherever they stand on the command line.
"""

import inspect
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch import Trainer

from datamodules.arguments import to_plain
from datamodules.errors import InputError
from datamodules.module import ActionDataModule
from lightning_app.arguments import Experiment, Override
from lightning_app.config.layers import Layer, apply_overrides, read_layer, refuse_unknown, stacked
from lightning_app.config.stages import (
    MODALITIES,
    OF_CUT_CLIPS,
    TRAINER_REFUSED,
    foreign_keys,
    modality_of,
    settings_parser,
    stage_of,
)
from lightning_app.config.stored import is_folder_config, is_shipped, is_stated, with_weights
from lightning_app.errors import DamagedError, one_line
from lightning_app.shipped import MODELS
from lightning_app.storage.checkpoints import Checkpoint, read_checkpoint
from lightning_app.storage.migration import FORMAT
from lightning_app.tasks.task import Task

OUTER_KEYS = ("format", "modality", "stage", "stages")
LIGHTNINGS_DEFAULTS = {n: p.default for n, p in inspect.signature(Trainer).parameters.items()}


@dataclass(frozen=True)
class Config:
    """The plain arguments of a run's DataModule, task and Trainer."""

    modality: str
    stage: str
    seed_everything: int
    data: dict[str, Any]
    model: dict[str, Any]
    trainer: dict[str, Any]

    @property
    def weights(self) -> Path | None:
        return MODELS.path(self.model["weights"]) if self.model["weights"] else None

    def stored(self) -> dict[str, Any]:
        """As in `config.yaml`: less the Trainer's defaults, which Lightning may one day drop."""
        trainer = {k: v for k, v in self.trainer.items() if v != LIGHTNINGS_DEFAULTS[k]}
        return {"format": FORMAT, **asdict(self), "trainer": trainer}

    def make_data(self) -> ActionDataModule:
        try:
            return MODALITIES[self.modality].data(**self.data)
        except (ValueError, TypeError) as error:
            raise InputError(f"--data: {one_line(error)}") from error

    def make_task(self, data: ActionDataModule | None = None, weights: Path | None = None) -> Task:
        """Without `data`, only its arguments are checked."""
        stage = MODALITIES[self.modality].stages[self.stage]
        try:
            arguments: dict[str, Any] = self.model | {"weights": weights}
            task = stage.task(**arguments)
            if data:
                task.adapt_to(data)
        except (ValueError, TypeError) as error:
            raise InputError(f"--model: {one_line(error)}") from error
        return task


def resolve(layers: Sequence[Layer], overrides: Sequence[Override] = ()) -> Config:
    """Whatever a description leaves to be found in a user's own recordings is filled in."""
    modality, stage = modality_of(layers), stage_of(layers)
    parser, foreign = settings_parser(modality, stage), foreign_keys(modality, stage)
    named = [Layer(str(o), {"data": {"dataset": o.value}}) for o in overrides if o.names_dataset]
    overrides = [override for override in overrides if not override.names_dataset]
    _refuse_overrides(overrides, dict.fromkeys(foreign, f"does not apply to the {stage} stage"))
    refuse_unknown(overrides, stacked(parser, []), sorted(f"model.{key}" for key in foreign))
    for key in OF_CUT_CLIPS if stage == "detect" else ["durations"]:
        if f"data.{key}" in dict(overrides):
            raise InputError(f"--data.{key} does not apply to the {stage} stage")
    parts = [
        _for_stage(part, modality, foreign)
        for layer in (*layers, *named)
        for part in layer.parts(stage)
        if part.content
    ]
    values = stacked(parser, parts)
    if values["data.dataset.name"] is None:
        raise InputError("no data set is described. Pass a data config, such as --config msr.yaml")
    values = apply_overrides(parser, values, overrides)
    plain = json.loads(parser.dump(_anchored(values), format="json", skip_unset=False))

    unused = MODALITIES[modality].stages[stage].task.unused_arguments(plain["model"])
    _refuse_overrides(overrides, {k: f"has no effect, because {why}" for k, why in unused.items()})
    plain["model"] = {key: value for key, value in plain["model"].items() if key not in unused}
    config = Config(modality, stage, **plain)
    config.make_task()
    return replace(config, data=to_plain(config.make_data()))


def resolve_stages(experiment: Experiment, top: Path) -> list[tuple[Config, Path]]:
    """The config and the folder of a `fit`, or of each stage of a `chain`, under `top`.

    In a chain, a flag goes to every stage that has it, and each stage starts from the one before.
    """
    shared = [*map(read_layer, experiment.configs)]
    stacks = [[*shared, read_layer(name)] for name in experiment.stages] or [shared]
    if len({*map(modality_of, stacks)}) > 1:
        raise InputError("the stages of a chain must all be for point clouds or all for skeletons")
    modality, stages = modality_of(stacks[0]), [*map(stage_of, stacks)]
    plan: list[tuple[Config, Path]] = []
    for number, (layers, stage) in enumerate(zip(stacks, stages, strict=True), 1):
        foreign = foreign_keys(modality, stage, among=stages)
        overrides = [each for each in experiment.overrides if each.model_key not in foreign]
        follows = bool(plan) and not plan[-1][0].model["backbone"]
        if modality == "skeleton" and _needs_transformer(layers, overrides, follows):
            overrides.insert(0, Override("model.backbone", "null"))
        if plan:
            overrides.append(Override("model.weights", str(plan[-1][1] / "last.ckpt")))
        else:
            config = resolve(layers, overrides)
            start = _starting_weights(config)
            if start and _is_only_offered(start, config, layers, overrides):
                overrides.append(Override("model.weights", "null"))
                start, config = None, resolve(layers, overrides)
        if plan or start:
            config = resolve(with_weights(layers, overrides, start) if start else layers, overrides)
        if not config.model["backbone"]:
            _refuse_backbone_args(layers, overrides, stage)
        elif modality == "point_cloud":  # a skeleton encoder's settings also shape its generator
            _refuse_encoder_shape(layers, overrides, stage)
        plan.append((config, top / f"{number}-{stage}" if experiment.stages else top))
    return plan


def _starting_weights(config: Config) -> Checkpoint | None:
    """Missing or damaged weights are an error only once a run has to start from them."""
    if not (config.weights and config.weights.is_file()):
        return None
    try:
        checkpoint = read_checkpoint(config.weights)
    except DamagedError:
        return None
    return checkpoint if checkpoint.modality == config.modality else None


def _is_only_offered(
    start: Checkpoint, config: Config, layers: Sequence[Layer], overrides: Sequence[Override]
) -> bool:
    """Whether the weights are a folder config's default, and another network is asked for."""
    own = [layer for layer in layers if not is_folder_config(layer.name)]
    shape = start.shape()["encoder"]
    other = config.model["backbone"] or any(config.model["encoder"][k] != shape[k] for k in shape)
    return bool(other) and not is_stated("model.weights", own, overrides)


def _needs_transformer(
    layers: Sequence[Layer], overrides: Sequence[Override], follows: bool
) -> bool:
    """Whether a shipped config's backbone gives way to one that the stage `follows` or shapes."""
    own = [layer for layer in layers if not is_shipped(layer.name, "-folder", "-skeleton")]
    if len(own) == len(layers) or is_stated("model.backbone", own, overrides):
        return False
    shaped = is_stated("model.encoder", own, overrides)
    return follows or (shaped and not resolve(layers, overrides).weights)


def _for_stage(layer: Layer, modality: str, foreign: set[str]) -> Layer:
    """Its settings, less those that only other stages have."""
    for key in layer.section("trainer").keys() & TRAINER_REFUSED:
        raise InputError(f"{layer.name}: trainer.{key} cannot be set: {TRAINER_REFUSED[key]}")
    content = {key: value for key, value in layer.content.items() if key not in OUTER_KEYS}
    content["data"] = layer.section("data") | {"dataset": layer.dataset(modality)}
    content["model"] = {k: v for k, v in layer.section("model").items() if k not in foreign}
    return layer._replace(content=content | {"trainer": layer.section("trainer")})


def _refuse_encoder_shape(
    layers: Sequence[Layer], overrides: Sequence[Override], stage: str
) -> None:
    """A shape that comes before the backbone, or beside it, has merely been overruled."""
    reason = "has no effect beside a backbone"
    _refuse_overrides([each for each in overrides if each.shapes_encoder], {"encoder": reason})
    if "model.backbone" in dict(overrides):
        return
    parts = [part for layer in layers for part in layer.parts(stage)]
    naming = [at for at, part in enumerate(parts, 1) if "backbone" in part.section("model")]
    for part in parts[max(naming, default=len(parts)) :]:
        if shape := part.section("model", "encoder").keys() - {"kernels"}:
            advice = "Remove it, or name the backbone after it"
            raise InputError(f"{part.name}: model.encoder.{min(shape)} {reason}. {advice}")


def _refuse_backbone_args(
    layers: Sequence[Layer], overrides: Sequence[Override], stage: str
) -> None:
    """A file that speaks of the backbone too has merely been overruled."""
    reason = "has no effect without a backbone"
    _refuse_overrides(overrides, {"backbone_args": reason})
    for layer in layers:
        model = {k: v for part in layer.parts(stage) for k, v in part.section("model").items()}
        if model.get("backbone_args") and "backbone" not in model:
            raise InputError(f"{layer.name}: model.backbone_args {reason}")


def _refuse_overrides(overrides: Sequence[Override], of_the_model: dict[str, str]) -> None:
    for override in overrides:
        if reason := of_the_model.get(override.model_key):
            raise InputError(f"--{override.key} {reason}")
        if reason := TRAINER_REFUSED.get(override.key.removeprefix("trainer.")):
            raise InputError(f"--{override.key} cannot be set: {reason}")
        if override.key == "ckpt_path":
            raise InputError(
                "training takes no --ckpt_path. Start from a checkpoint with --model.weights, "
                "or continue a run with its --run_dir"
            )


def _anchored(values: Namespace) -> Namespace:
    """With paths that hold from any folder. A shipped model's name holds in any installation."""
    if not 0 <= values.seed_everything < 2**32:
        raise InputError(f"--seed_everything must be from 0 to {2**32 - 1}")
    for key in ("data.root", "data.cache_dir", "model.weights"):
        if values[key] and (
            key != "model.weights" or MODELS.path(values[key]) == Path(values[key])
        ):
            values[key] = str(Path(values[key]).expanduser().absolute())
    return values
