"""A checkpoint as a source of settings: for a run that starts from it, or for using it as it is."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.description import built_in
from datamodules.errors import InputError
from datamodules.validation import Role, value_at
from lightning_app.bundled import MODELS
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.keys import DATASET, Setting, settings_in
from lightning_app.config.merge import BACKBONE, Merged, merge
from lightning_app.config.sources import Rank, SettingSource, python_source
from lightning_app.config.stages import Stage, chosen_stage, stages_of
from lightning_app.config.unread import require_read, unread_keys, usage_of
from lightning_app.errors import DamagedError

WEIGHTS = "model.weights"
OF_ONE_DATA_SET = ("data.root", "data.protocol", "data.val_subjects")

log = logging.getLogger(__name__)


def weights_source(
    name: object, stage: Stage, model: Mapping[str, Any], data: Mapping[str, Any]
) -> SettingSource:
    """Return what some starting weights bring along: their network's shape and their clips.

    Args:
        name: What a message calls the weights.
        stage: The stage that they were trained in.
        model: The settings under `model` that they were trained with, as plain values.
        data: The same under `data`.
    """
    stored = {"model": model, "data": data}
    items = []
    for key in (*stage.shape_keys, *stage.keys_with(Role.CLIP)):
        value = value_at(stored, key)
        if value is not None or key == BACKBONE:
            items.append((key, value))
    return SettingSource(str(name), Rank.WEIGHTS, tuple(items), kind="whole")


def merge_with_weights(sources: Sequence[SettingSource], stage: Stage) -> Merged:
    """Merge the sources, together with whatever the starting weights that they name bring along.

    Weights that are only a default are left out if their own file, or a stronger source, asks for
    another network.
    Missing or damaged weights bring nothing. They are an error once a run has to start from them.
    """
    merged = merge(sources, stage)
    name = merged.value(WEIGHTS)
    if not (isinstance(name, str) and MODELS.path(Path(name).expanduser()).is_file()):
        return merged
    try:
        start = Checkpoint.read(name)
    except DamagedError:
        return merged
    start.require_modality(stage.modality)

    # Weights that were trained on plain loaders know only the shape of their clips.
    data = start.provenance.data or {"frames": start.clip_shape and start.clip_shape[0]}
    brought = weights_source(start.path, stage_of(start), start.model, data)
    if other := _other_network(merged, brought):
        log.info("Not starting from the weights %s: %s asks for another network.", name, other)
        return merge([*sources, python_source({WEIGHTS: None}, Rank.WEIGHTS)], stage)

    with_weights = merge([*sources, brought], stage)
    for key, default in merged.winners.items():
        value = with_weights.value(key)
        if key in with_weights.winners and key in stage.types and value != default.value:
            log.info("%s gives way to the starting weights, which have %s.", default, value)
    return with_weights


def merge_for_scoring(checkpoint: Checkpoint, sources: Sequence[SettingSource]) -> Merged:
    """Return the settings with which a checkpoint is scored.

    The model is the checkpoint's. A config file only says which data to score, and on what device.
    """
    stage, stored = stage_of(checkpoint), _stored_source(checkpoint)
    given = [_limited(source, checkpoint, ("data.", "trainer.")) for source in sources]

    chosen, learned = merge(given, stage), checkpoint.data["dataset"]
    if chosen.value(f"{DATASET}.name") not in (None, learned["name"]):
        outdated = list(OF_ONE_DATA_SET)
        if chosen.value(f"{DATASET}.classes") is not None:
            outdated.append(DATASET)
        kept = tuple(item for item in stored.items if item[0] not in outdated)
        stored = replace(stored, items=kept)

    # The weights of a skeleton network fit only the number of frames that they were trained on.
    fixed = {"data.frames": checkpoint.data["frames"]} if stage.modality == "skeleton" else {}
    over_files = replace(python_source(fixed, Rank.FILE), kind="whole")
    return merge([stored, *given, over_files], stage)


def merge_for_new_recordings(
    checkpoint: Checkpoint, sources: Sequence[SettingSource], also_read: Sequence[str] = ()
) -> tuple[Merged, Merged]:
    """Return the settings with which a checkpoint labels new recordings.

    A config file only describes the sensor. A flag may also change how clips are cut.

    Args:
        also_read: The beginnings of further keys that a flag may set.

    Returns:
        All the settings, and those that the user's sources give on their own.
    """
    stage = stage_of(checkpoint)
    sensor = tuple(stage.keys_with(Role.SENSOR))
    given = []
    for source in sources:
        source = _limited(source, checkpoint, (DATASET,))
        if source.kind in ("file", "whole"):
            described = merge([source], stage).winners.values()
            items = [(key, value) for key, value, _ in described if key in sensor]
            source = replace(source, items=tuple(items))
        given.append(source)

    changes = merge(given, stage)
    readable = [*stage.keys_with(Role.PREPROCESSING), *stage.keys_with(Role.SHAPE), DATASET]
    readable += ["model.readout", "model.vote", *also_read]
    for setting in changes.offered:
        if not setting.key.startswith(tuple(readable)):
            raise InputError(f"{setting} is not a flag of this command: it is about training")
    merged = merge([_stored_source(checkpoint), *given], stage)
    require_read([usage_of(merged, unread_keys(stage, merged.model()))])
    return merged, changes


def stage_of(checkpoint: Checkpoint) -> Stage:
    """Return the stage that a checkpoint was trained in."""
    stage = stages_of(checkpoint.modality).get(checkpoint.stage)
    if stage is None:
        raise InputError(f"{checkpoint.path} has an unknown stage, and needs a newer motion-pde")
    return stage


def _stored_source(checkpoint: Checkpoint) -> SettingSource:
    """Return all the settings of a checkpoint, less those that only held where it was trained."""
    data = dict(checkpoint.data)
    data.pop("workers", None)
    data.pop("corruption", None)  # damage is done only if it is asked for
    for key in ("root", "cache_dir"):
        if not (data.get(key) and Path(data[key]).exists()):
            data.pop(key, None)

    items = [(f"data.{key}", value) for key, value in data.items()]
    items += [("model", checkpoint.model | {"weights": None})]
    items += [("seed_everything", checkpoint.provenance.seed)]
    return SettingSource(str(checkpoint.path), Rank.WEIGHTS, tuple(items), kind="whole")


def _limited(
    source: SettingSource, checkpoint: Checkpoint, prefixes: tuple[str, ...]
) -> SettingSource:
    """Return a config file with only the keys that begin with one of the `prefixes`.

    A file's `defaults` and `stages` are for training, and nothing is kept of them. Flags and
    Python arguments are returned whole.
    """
    if source.kind in ("flags", "python"):
        return source
    if source.rank == Rank.DEFAULTS or source.only_in_stage:
        return replace(source, items=())

    # A file that describes a whole data set and names no modality is for point clouds.
    dataset = value_at(dict(source.items), DATASET)
    is_data_config = isinstance(dataset, str) or value_at(dataset, "classes") is not None
    if source.modality or is_data_config:
        modality = chosen_stage([replace(source, stage=None)]).modality
        if modality != checkpoint.modality:
            raise InputError(
                f"{checkpoint.path} is a {checkpoint.modality} model, "
                f"and {source.name} is not for one"
            )

    items = [
        (each.key, each.value)
        for each in settings_in(source, checkpoint.modality)
        if each.key.startswith(prefixes) and not _would_undo_sensor(each, checkpoint)
    ]
    return replace(source, items=tuple(items))


def _would_undo_sensor(setting: Setting, checkpoint: Checkpoint) -> bool:
    """Whether a setting names a blank description, where the model has the user's own."""
    if setting.key != DATASET or checkpoint.data["dataset"]["pattern"]:
        return False
    if built_in(setting.value, checkpoint.modality).get("pattern"):
        return False
    log.info("%s is not applied: the model keeps the sensor that it learned on.", setting)
    return True


def _other_network(merged: Merged, brought: SettingSource) -> Setting | None:
    """Return a setting that asks for a network which the default weights do not fit, if any."""
    named_by, shape = merged.winners[WEIGHTS].source, dict(brought.items)
    if named_by.rank > Rank.DEFAULTS:
        return None
    for key in (BACKBONE, *merged.stage.encoder_shape_keys):
        setting = merged.winners.get(key)
        if setting is None or setting.value == shape.get(key):
            continue
        if setting.source.rank > Rank.WEIGHTS or setting.source.name == named_by.name:
            return setting
    return None
