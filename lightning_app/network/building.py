"""The one way from a task's settings to its `Network`, and to the modules that they name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from inspect import ismethod
from typing import Any

import torch
from torch import nn

import motion_pde.baselines
import skeleton_idem.baselines
from datamodules import plugins
from datamodules.errors import InputError
from datamodules.validation import SettingError
from lightning_app.config.settings import (
    HeadSettings,
    PointFinetuneSettings,
    PointSettings,
    SkeletonSettings,
    TaskSettings,
    VoteSettings,
)
from lightning_app.network.classifier import Head, Network
from lightning_app.network.encoders import (
    Backbone,
    SkeletonBackbone,
    SkeletonTransformer,
    read_out,
    trial,
)
from motion_pde.baselines.layers import Search
from motion_pde.encoder import MotionPointNet
from motion_pde.temporal import TemporalHead

ClipShape = tuple[int, int]
"""The frames in a clip, and the points or joints in a frame."""

SHIPPED = (motion_pde.baselines, skeleton_idem.baselines)


def build_network(
    settings: TaskSettings, num_classes: int | None, clip_shape: ClipShape | None
) -> Network:
    """Return a new network.

    Args:
        num_classes: The number of actions. A network for pretraining needs none.
        clip_shape: Motion PointNet takes clips of any shape, and needs none.
    """
    network = Network(_encoder(settings, clip_shape), settings.readouts)
    if not isinstance(settings, HeadSettings):
        return network

    assert num_classes is not None
    if not settings.is_probe:
        network.neck = _neck(settings, network)
    outputs = num_classes + 1 if settings.is_detector else num_classes
    _add_heads(network, settings, outputs, clip_shape or (1, 1))

    if isinstance(settings, VoteSettings):
        network.voting = settings.vote
    if settings.is_probe:
        network.freeze_encoder()
    elif settings.readouts[0] == "raw":  # the loss never reaches the encoder
        network.get_submodule("encoder").requires_grad_(False)
    return network


def missing_for_network(
    settings: TaskSettings, num_classes: int | None, clip_shape: ClipShape | None
) -> list[str]:
    """Return the names of the arguments without which a task cannot be built yet."""
    missing = []
    if isinstance(settings, HeadSettings) and not num_classes:
        missing.append("num_classes")

    # Motion PointNet takes any clips, but a solver that predicts frames must know their number.
    takes_any_clips = isinstance(settings, PointSettings) and not settings.backbone
    if not clip_shape and (not takes_any_clips or getattr(settings, "target", "") == "temporal"):
        missing.append("clip_shape")
    return missing


def backbone_module(network: Network) -> nn.Module | None:
    """Return the baseline or the user's module within a network, if its encoder is one."""
    modules = network.modules()
    return next((module.network for module in modules if isinstance(module, Backbone)), None)


def encoder_name(modality: str, backbone: str | None) -> str:
    """Return what a message calls an encoder."""
    if backbone:
        return backbone
    return "Motion PointNet" if modality == "point_cloud" else "the skeleton transformer"


def _encoder(settings: TaskSettings, clip_shape: Any) -> Any:
    backbone = None
    if settings.backbone:
        with blaming("backbone", settings.backbone):
            backbone = Backbone(instantiate(settings.backbone, settings.backbone_args), clip_shape)

    if isinstance(settings, SkeletonSettings):
        if backbone is None:
            return SkeletonTransformer(settings.encoder, *clip_shape)
        return SkeletonBackbone(backbone, settings.encoder, clip_shape)

    assert isinstance(settings, PointSettings)
    if backbone is None:
        return MotionPointNet(settings.encoder)
    for module in backbone.modules():
        if isinstance(module, Search):
            module.kernels = settings.encoder.kernels
    return backbone


def _neck(settings: TaskSettings, network: Network) -> nn.Module | None:
    """Return the temporal head that the settings ask for, or else the backbone's own neck."""
    if isinstance(settings, PointFinetuneSettings) and settings.temporal_head:
        return TemporalHead(network.encoder.width, settings.temporal_head)
    make_neck = getattr(backbone_module(network), "neck", None)
    return make_neck() if ismethod(make_neck) else None


def _add_heads(network: Network, settings: Any, outputs: int, clip_shape: ClipShape) -> None:
    """Give the network a head for each read-out. A trial clip shows how wide each one is."""
    encoder, clips = network.encoder, torch.zeros(1, *clip_shape, 3)
    features = torch.zeros(1, 1, 1, encoder.width)  # enough, if all tokens are pooled
    if settings.backbone or network.readouts[0] not in ("max", "mean"):
        features = trial(network.get_submodule("encoder"), clips).features

    for readout in network.readouts:
        if network.neck is None:
            width = read_out(readout, features, {"clips": clips}).shape[1]
            head = Head(width, width / encoder.width, outputs, settings.dropout)
        else:
            head = Head(trial(network.neck, features).shape[1], 1, outputs, settings.dropout)
            if make_norm := getattr(backbone_module(network), "output_norm", None):
                head.norm = make_norm(outputs)
                head.linear.reset_parameters()  # equal logits cannot be normalised
        network.heads[readout] = head


def class_path(setting: str, given: Any) -> str | None:
    """Return the path of a class that is given from Python, which then needs no `--import`."""
    if given is None or isinstance(given, str):
        return given
    if not isinstance(given, type):
        raise SettingError(
            setting,
            f"{setting} takes a class and not an object, because a checkpoint must be able to "
            f"build it again. Pass {type(given).__name__}, and its arguments as {setting}_args",
        )
    for module in SHIPPED:
        if given.__name__ in module.__all__ and getattr(module, given.__name__) is given:
            return f"{module.__name__}.{given.__name__}"
    return plugins.allow_class(given)


def instantiate(path: str, arguments: Mapping[str, Any], *given: Any) -> nn.Module:
    """Build the shipped or imported module class at `path`, with `given` before its `arguments`."""
    kind = plugins.find(path, *SHIPPED)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise ValueError("it is no nn.Module")
    return kind(*given, **arguments)


@contextmanager
def blaming(setting: str, path: str) -> Iterator[None]:
    """Turn a failure of the class at `path` into an error that names its `setting`."""
    try:
        yield
    except (TypeError, ValueError, RuntimeError, ZeroDivisionError) as error:
        raise InputError(f"--model.{setting} {path}: {error}") from error
