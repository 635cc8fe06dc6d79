"""The settings under `model` that every stage has: the optimiser's and the encoder's."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from torch import nn

from datamodules.points.settings import PointCloudSettings
from datamodules.skeletons.settings import SkeletonSettings
from lightning_app.tasks.encoding import Readout, SkeletonReadout
from lightning_app.tasks.plugged import make_backbone
from motion_pde.encoder import EncoderSettings, MotionPointNet
from skeleton_idem.encoder import SkeletonEncoder, TransformerSettings

# Given `Any`, the config parser would import a class path that it found in a checkpoint.
Argument = bool | int | float | list[int] | list[float] | str | None


@dataclass
class TaskSettings:
    """The model and its optimiser.

    Args:
        weights: A checkpoint to take the starting weights from.
        optimiser: AdamW, or SGD with momentum 0.9.
        lr: The peak learning rate.
        weight_decay: Weight decay, on every parameter.
        warmup: Share of the steps over which the rate rises. It then falls to 0 along a cosine.
        loss_term: The class path of a term to add to the loss, from a module given to --import.
        loss_term_args: That class's arguments.
        loss_term_weight: Its weight.
    """

    weights: str | None = None
    optimiser: Literal["adamw", "sgd"] = "adamw"
    lr: float = 2e-3
    weight_decay: float = 0.05
    warmup: float = 0.2
    loss_term: str | None = None
    loss_term_args: dict[str, Argument] = field(default_factory=dict)
    loss_term_weight: float = 1.0

    def __post_init__(self) -> None:
        self.require("lr", 0, math.inf)
        self.require("weight_decay", 0, math.inf)
        self.require("warmup", 0, 1)
        self.require("loss_term_weight", 0, math.inf)

    def require(self, name: str, least: float, bound: float) -> None:
        if not least <= (value := getattr(self, name)) < bound:
            raise ValueError(f"{name} must be at least {least} and under {bound}, not {value}")

    def make_encoder(self, data: Any) -> nn.Module:
        raise NotImplementedError

    @property
    def readouts(self) -> list[Readout]:
        """Those that are scored. The first gives `accuracy`."""
        raise NotImplementedError


@dataclass
class PointModel(TaskSettings):
    """Motion PointNet, or another backbone.

    Args:
        encoder: Motion PointNet's shape.
        backbone: The class path of a module to use in its place: one of motion_pde.baselines, or
            one from a file or a module that is given to --import.
        backbone_args: That class's arguments.
    """

    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    backbone: str | None = None
    backbone_args: dict[str, Argument] = field(default_factory=dict)

    def make_encoder(self, data: PointCloudSettings) -> nn.Module:
        if not self.backbone:
            return MotionPointNet(self.encoder)
        kernels = self.encoder.kernels
        return make_backbone(self.backbone, self.backbone_args, kernels, data.frames, data.points)

    @property
    def readouts(self) -> list[Readout]:
        return ["max"]


@dataclass
class SkeletonModel(TaskSettings):
    """The skeleton transformer.

    Args:
        encoder: The encoder's shape.
        readout: A clip's feature: the mean of all tokens, or one that keeps the joints, the times
            or all tokens apart. `raw` takes the coordinates instead, as a control. The mean is
            always scored as well.
    """

    encoder: TransformerSettings = field(default_factory=TransformerSettings)
    readout: SkeletonReadout = "mean"

    def make_encoder(self, data: SkeletonSettings) -> SkeletonEncoder:
        return SkeletonEncoder(self.encoder, data.frames, data.dataset.joints)

    @property
    def readouts(self) -> list[Readout]:
        return ["mean"] if self.readout == "mean" else [self.readout, "mean"]
