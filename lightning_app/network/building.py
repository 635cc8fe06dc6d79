"""The one way from a task's settings to its `Network`."""

from inspect import ismethod
from typing import Any

import torch
from torch import nn

from lightning_app.config.settings import (
    HeadSettings,
    PointFinetuneSettings,
    PointSettings,
    SkeletonSettings,
    TaskSettings,
    VoteSettings,
)
from lightning_app.network.backbones import Backbone, SkeletonBackbone, SkeletonTransformer, trial
from lightning_app.network.classifier import Head, Network
from lightning_app.network.encoding import read_out
from lightning_app.network.plugins import blaming, instantiate
from motion_pde.baselines.layers import Search
from motion_pde.encoder import MotionPointNet
from motion_pde.temporal import TemporalHead

ClipShape = tuple[int, int]
"""The frames in a clip, and the points or joints in a frame."""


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
