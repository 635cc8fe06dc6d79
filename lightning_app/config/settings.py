"""The settings under `model`: one frozen dataclass for each kind of task.

A field is declared once. It gives the flag, the task's argument, the text of `fit --settings` and
the entry in a checkpoint. The settings under `data` are in `datamodules.settings`.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from datamodules.description import Modality
from datamodules.validation import Role
from lightning_app.network.encoders import Readout, SkeletonReadout, Vote
from motion_pde.encoder import EncoderSettings
from motion_pde.solver import SolverSettings
from skeleton_idem.encoder import TransformerSettings
from skeleton_idem.generation import Adaptation
from skeleton_idem.learner import LearnerSettings

ClassArguments = dict[str, bool | int | float | list[int] | list[float] | str | None]
NonNegative = Annotated[float, Field(ge=0, lt=math.inf)]
Share = Annotated[float, Field(ge=0, lt=1)]

KERNELS = "encoder.kernels"  # the one setting of an encoder that is no part of its shape


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    """The settings that every task has.

    Args:
        weights: A checkpoint to take the starting weights from, or msr for the shipped model.
        backbone: The class path of a module to use as the encoder: one of motion_pde.baselines, or
            one from a file or a module that is given to --import.
        backbone_args: The arguments of the backbone's class.
        optimiser: AdamW, or SGD with momentum 0.9.
        lr: The peak learning rate.
        weight_decay: Weight decay, on every parameter.
        warmup: Share of the steps over which the rate rises. It then falls to 0 along a cosine.
        loss_term: The class path of a term to add to the loss, from a module given to --import.
        loss_term_args: The arguments of the loss term's class.
        loss_term_weight: The weight of the loss term.
    """

    weights: Annotated[str | None, Role.INCIDENTAL] = None
    backbone: Annotated[str | None, Role.SHAPE] = None
    backbone_args: Annotated[ClassArguments, Role.SHAPE] = field(default_factory=dict)
    optimiser: Literal["adamw", "sgd"] = "adamw"
    lr: NonNegative = 2e-3
    weight_decay: NonNegative = 0.05
    warmup: Share = 0.2
    loss_term: str | None = None
    loss_term_args: ClassArguments = field(default_factory=dict)
    loss_term_weight: NonNegative = 1.0

    modality: ClassVar[Modality]
    is_probe: ClassVar[bool] = False  # a linear head on a frozen encoder
    is_detector: ClassVar[bool] = False  # it labels windows, and has one more class for no action

    @property
    def readouts(self) -> list[Readout]:
        """The ways in which a clip's tokens become one vector. The first one gives `accuracy`."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class PointSettings(TaskSettings):
    """The settings of every task for point clouds.

    Args:
        encoder: Motion PointNet's shape.
    """

    encoder: Annotated[EncoderSettings, Role.SHAPE] = field(default_factory=EncoderSettings)

    modality: ClassVar[Modality] = "point_cloud"

    @property
    def readouts(self) -> list[Readout]:
        return ["max"]


@dataclass(frozen=True, kw_only=True)
class SkeletonSettings(TaskSettings):
    """The settings of every task for skeletons.

    Args:
        encoder: The transformer's shape.
        readout: A clip's feature: the mean of all tokens, or one that keeps the joints, the times
            or all tokens apart. `raw` takes the coordinates instead, as a control. The mean is
            always scored as well.
    """

    encoder: Annotated[TransformerSettings, Role.SHAPE] = field(default_factory=TransformerSettings)
    readout: SkeletonReadout = "mean"

    modality: ClassVar[Modality] = "skeleton"

    @property
    def readouts(self) -> list[Readout]:
        return ["mean"] if self.readout == "mean" else [self.readout, "mean"]


# Groups of settings that several tasks have


@dataclass(frozen=True, kw_only=True)
class HeadSettings:
    """The settings of a task that learns from labels.

    Args:
        dropout: Dropout in front of the linear head.
        label_smoothing: Label smoothing of the cross-entropy.
    """

    dropout: Share = 0.2
    label_smoothing: Share = 0.1


@dataclass(frozen=True, kw_only=True)
class VoteSettings(HeadSettings):
    """The settings of a task that labels a recording by several windows.

    Args:
        vote: What is averaged over a recording's windows. The literature takes the probability.
    """

    vote: Vote = "probability"


@dataclass(frozen=True, kw_only=True)
class SelfTrainingSettings:
    """The settings of a classifier that can also learn from recordings without a label.

    Args:
        self_training: Guess the labels of the unlabelled training recordings, and train on the
            surest guesses too.
    """

    self_training: bool = False


@dataclass(frozen=True, kw_only=True)
class ObjectiveSettings:
    """A self-supervised objective of the user's own.

    Args:
        objective: The class path of an objective to train with in place of the paper's, from a
            module given to --import.
        objective_args: The arguments of the objective's class.
    """

    objective: str | None = None
    objective_args: ClassArguments = field(default_factory=dict)


# The settings of each stage


@dataclass(frozen=True, kw_only=True)
class PointFinetuneSettings(SelfTrainingSettings, VoteSettings, PointSettings):
    """A point cloud classifier that learns without the PDE loss.

    Args:
        temporal_head: Channels of a convolution along time, in front of the linear head. The paper
            has none, which is 0.
    """

    temporal_head: Annotated[int, Field(ge=0, le=65_535), Role.SHAPE] = 0


@dataclass(frozen=True, kw_only=True)
class EndToEndSettings(SolverSettings, ObjectiveSettings, PointFinetuneSettings):
    """A point cloud classifier that learns from the labels and the PDE loss together.

    Args:
        pde_weight: Weight of the PDE loss, or of your own objective, beside the cross-entropy.
            With 0 there is no solver.
    """

    pde_weight: NonNegative = 0.1


@dataclass(frozen=True, kw_only=True)
class PointPretrainSettings(SolverSettings, ObjectiveSettings, PointSettings):
    """A point cloud encoder that learns from the PDE loss alone."""


@dataclass(frozen=True, kw_only=True)
class PointProbeSettings(VoteSettings, PointSettings):
    """A linear classifier on a frozen point cloud encoder."""

    is_probe: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class PointDetectSettings(HeadSettings, PointSettings):
    """A detector for point clouds."""

    is_detector: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class SkeletonPretrainSettings(LearnerSettings, ObjectiveSettings, SkeletonSettings):
    """A skeleton encoder that learns by idempotent diffusion.

    Args:
        adapt: Repair each scored clip by zero-shot adaptation before it is labelled.
        adaptation: How a clip is repaired.
    """

    adapt: bool = False
    adaptation: Adaptation = field(default_factory=Adaptation)


@dataclass(frozen=True, kw_only=True)
class SkeletonFinetuneSettings(SelfTrainingSettings, HeadSettings, SkeletonSettings):
    """A skeleton classifier."""


@dataclass(frozen=True, kw_only=True)
class SkeletonProbeSettings(HeadSettings, SkeletonSettings):
    """A linear classifier on a frozen skeleton encoder."""

    is_probe: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class SkeletonDetectSettings(HeadSettings, SkeletonSettings):
    """A detector for skeletons."""

    is_detector: ClassVar[bool] = True
