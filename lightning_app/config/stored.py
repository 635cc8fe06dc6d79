"""The settings that a checkpoint brings along, and how a user's configs are laid over them."""

import logging
from collections.abc import Sequence
from pathlib import Path

from lightning_app.arguments import Override
from lightning_app.config.layers import Layer, read_layer
from lightning_app.shipped import CONFIGS
from lightning_app.storage.checkpoints import Checkpoint

FROM_THE_DATA = ("num_classes", "clip_shape")
OF_THE_CLIPS = ("frames", "points", "frame_stride", "resample_to", "normalisation")

log = logging.getLogger(__name__)


def settings_layer(checkpoint: Checkpoint) -> Layer:
    """Those needed to use the model. Folders that this machine lacks give way to the defaults."""
    data = dict(checkpoint.data, workers=None)
    data.pop("corruption", None)  # damage is done only when it is asked for
    for key in ("root", "cache_dir"):
        if not ((folder := data.get(key)) and Path(folder).exists()):
            data[key] = None
    model = {key: value for key, value in checkpoint.arguments.items() if key not in FROM_THE_DATA}
    content = {"modality": checkpoint.modality, "stage": checkpoint.stage, "data": data}
    content |= {"seed_everything": checkpoint.provenance.seed, "model": model | {"weights": None}}
    return Layer(str(checkpoint.path), content, stored=True)


def shape_layer(checkpoint: Checkpoint) -> Layer:
    """Those that decide which network its weights fit."""
    content = {"model": checkpoint.shape()}
    if checkpoint.modality == "skeleton":
        content["data"] = {"frames": checkpoint.arguments["clip_shape"][0]}
    return Layer(str(checkpoint.path), content, stored=True)


def with_weights(
    layers: Sequence[Layer], overrides: Sequence[Override], start: Checkpoint
) -> list[Layer]:
    """The `layers`, among which the weights that a run will `start` from put their own settings.

    Every skeleton config states a shape, so the weights' must win, and so it does over a folder
    config's. Any other config states a shape or clips only to ask for those.
    """
    if start.modality == "skeleton":
        return [*layers, shape_layer(start)]
    place = max((at for at, each in enumerate(layers, 1) if is_folder_config(each.name)), default=0)
    clips = {
        key: value for key, value in (start.provenance.data or {}).items() if key in OF_THE_CLIPS
    }
    if is_stated("data.frame_stride", layers[place:], overrides):  # in the data's own frames
        clips.pop("resample_to", None)
    brought = shape_layer(start), Layer(str(start.path), {"data": clips}, stored=True)
    return [*layers[:place], *brought, *layers[place:]]


def is_stated(key: str, layers: Sequence[Layer], overrides: Sequence[Override]) -> bool:
    """Whether a setting such as `data.frames` is given, for any stage."""
    section, name = key.split(".")
    places = [(each, ("stages", stage)) for each in layers for stage in each.section("stages")]
    places += [(each, ()) for each in layers]  # type: ignore[misc]
    in_files = any(name in each.section(*path, section) for each, path in places)
    return in_files or any(f"{each.key}.".startswith(f"{key}.") for each in overrides)


def is_folder_config(name: str) -> bool:
    """Whether it is a shipped one for a user's own recordings."""
    return is_shipped(name, "-folder")


def is_shipped(name: str, *endings: str) -> bool:
    """Whether it is a shipped config whose name has one of these `endings`."""
    return (path := CONFIGS.path(name)) in CONFIGS.files and path.stem.endswith(endings)


def overlays(checkpoint: Checkpoint, names: Sequence[str]) -> list[Layer]:
    """These config files, less a shipped folder config whose defaults would undo its own."""
    layers = []
    for name in names:
        if is_folder_config(name) and not checkpoint.data["dataset"]["pattern"]:
            log.info("%s is not applied: the model keeps the sensor that it learned on.", name)
        else:
            layers.append(read_layer(name))
    return layers
