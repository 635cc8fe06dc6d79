"""The two kinds of recording, and the stages that each is trained in."""

from typing import NamedTuple

from datamodules.module import ActionData
from datamodules.points.module import PointCloudData
from datamodules.points.settings import PointCloudSettings
from datamodules.settings import DataSettings
from datamodules.skeletons.module import SkeletonData
from datamodules.skeletons.settings import SkeletonSettings
from lightning_app.tasks.base import Task
from lightning_app.tasks.classify import (
    EndToEnd,
    EndToEndSettings,
    Finetune,
    PointClassifier,
    SkeletonClassifier,
)
from lightning_app.tasks.idempotent import IdempotentPretrain, IdempotentSettings
from lightning_app.tasks.pde import PDEPretrain, PDESettings
from lightning_app.tasks.probe import Probe
from lightning_app.tasks.settings import TaskSettings


class Stage(NamedTuple):
    task: type[Task]
    settings: type[TaskSettings]


class Modality(NamedTuple):
    """A data config alone runs the first of the `stages`."""

    data: type[ActionData]
    settings: type[DataSettings]
    stages: dict[str, Stage]


MODALITIES = {
    "point_cloud": Modality(
        PointCloudData,
        PointCloudSettings,
        {
            "end_to_end": Stage(EndToEnd, EndToEndSettings),
            "pretrain": Stage(PDEPretrain, PDESettings),
            "finetune": Stage(Finetune, PointClassifier),
            "probe": Stage(Probe, PointClassifier),
        },
    ),
    "skeleton": Modality(
        SkeletonData,
        SkeletonSettings,
        {
            "pretrain": Stage(IdempotentPretrain, IdempotentSettings),
            "finetune": Stage(Finetune, SkeletonClassifier),
            "probe": Stage(Probe, SkeletonClassifier),
        },
    ),
}
