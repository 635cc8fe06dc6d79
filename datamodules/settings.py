"""Every setting under `data`, declared once. It needs neither Lightning nor torch.

A field here is a DataModule's argument, a `--data.*` flag with its help, and a key of a checkpoint.
Make settings with `validation.validated`, which checks their types and ranges.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from datamodules.description import (
    MAX_FRAME_RATE,
    MIN_FRAME_RATE,
    DepthDescription,
    Description,
    Modality,
    SkeletonDescription,
)
from datamodules.listing.rows import ProtocolName, Split, Subject, subject_key
from datamodules.validation import Role

if TYPE_CHECKING:
    from datamodules.points.preprocessor import PointPreprocessor
    from datamodules.preprocessor import Preprocessor
    from datamodules.skeletons.preprocessor import SkeletonPreprocessor

Normalisation = Literal["recording", "clip", "fixed"]
Corruption = Literal["none", "noise", "arm"]

ClipFrames = Annotated[int, Field(ge=1, le=1024), Role.CLIP, Role.PREPROCESSING]
Slowdown = Annotated[float, Field(ge=1, le=100), Role.PREPROCESSING, Role.TRIMMED_ONLY]
BatchSize = Annotated[int, Field(ge=1, le=65_536)]
Limit = Annotated[float, Field(ge=0, lt=10)]

AUTO_FRAMES_PER_RECORDING = 32  # in all the clips that a batch takes of one recording
MAX_DURATION = 3600  # seconds


@dataclass(frozen=True)
class PointAugmentation:
    """Limits of the random changes, each drawn once a clip. Zero turns one off.

    Args:
        speed: The natural logarithm of the playback speed is uniform within this.
        yaw: Rotation about the vertical axis, in radians.
        pitch: Rotation about the sideways axis, as if the camera stood higher or lower.
        scale: Each axis is scaled by 1 plus or minus this.
        shear: Each axis leans towards each other by up to this.
        shift: Translation along each axis, in normalised units.
    """

    speed: Limit = 0.3
    yaw: Limit = 0.2
    pitch: Limit = 0.0
    scale: Limit = 0.2
    shear: Limit = 0.15
    shift: Limit = 0.12


@dataclass(frozen=True)
class SkeletonAugmentation:
    """Random changes to a training clip, each drawn once a clip.

    Args:
        least_share: A crop keeps from this share of the recording to all of it.
        least_seconds: A crop keeps at least so many seconds, if the recording has them.
        rotation: Limit of the rotation about each axis, in radians.
        yaw: Limit of a further rotation about the vertical axis.
        pitch: Limit of a further rotation about the sideways axis, as by a camera that is tilted.
        scale: Each axis is scaled by 1 plus or minus this.
    """

    least_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    least_seconds: Annotated[float, Field(ge=0, lt=10_000)] = 2.1
    rotation: Limit = 0.3
    yaw: Limit = 0.0
    pitch: Limit = 0.0
    scale: Annotated[float, Field(ge=0, lt=1)] = 0.0


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """Which recordings a run uses, and how they become batches.

    Args:
        dataset: A built-in data set's name, such as msr, or a description.
        root: A folder, searched recursively, or a zip. By default the data set's folder under
            $MOTION_PDE_DATA, or under ./data.
        cache_dir: Where converted recordings are kept. By default under the user's cache folder.
        protocol: Split the recordings by subject, by camera or by setup.
        val_subjects: Training subjects to leave out of training and to score, as [1,2] or [anna].
        frames: Frames in a clip.
        batch_size: Recordings in a training step, over all devices.
        labels_per_class: Keep the labels of so many training recordings of each class, chosen by
            the seed. An epoch keeps its length, and pretraining still sees all the recordings.
        withhold_every: Keep one class in so many out of training, to measure how many unknown
            actions get no label. The seed chooses which: 0 withholds the first of each group.
        balance: Train on the recordings of a small class more often.
        mirror: Train a model that also takes the mirror image of an action: the other hand, or
            another camera. Classes that are each other's mirror image are found, and stay apart.
            Pretraining is the same either way.
        untrimmed: For detection: a file with several actions is one recording.
        durations: For detection: the seconds of a short, a usual and a long action, by which the
            windows are laid out. By default those of the training labels.
        skip_bad_files: Go on without the files that cannot be read.
        workers: Loader processes for each device. By default a GPU gets one for each of its cores
            but one, up to 8, and a CPU gets none.
    """

    dataset: Annotated[Description, Role.PREPROCESSING]
    root: Annotated[str | None, Role.INCIDENTAL] = None
    cache_dir: Annotated[str | None, Role.INCIDENTAL] = None
    protocol: ProtocolName = "xsub"
    val_subjects: list[Subject] = field(default_factory=list)
    frames: ClipFrames = 24
    batch_size: BatchSize = 16
    labels_per_class: Annotated[int | None, Field(ge=1)] = None
    withhold_every: Annotated[int | None, Field(ge=2)] = None
    balance: bool = True
    mirror: bool = False
    untrimmed: bool = False
    durations: Annotated[list[float] | None, Role.UNTRIMMED_ONLY, Role.PREPROCESSING] = None
    skip_bad_files: Annotated[bool, Role.INCIDENTAL] = False
    workers: Annotated[int | None, Field(ge=0, le=1024), Role.INCIDENTAL] = None

    modality: ClassVar[Modality]

    def __post_init__(self) -> None:
        if self.labels_per_class and self.untrimmed:
            raise ValueError("labels_per_class does not apply to untrimmed recordings")
        if self.withhold_every and self.untrimmed:
            raise ValueError("withhold_every does not apply to untrimmed recordings")
        if self.durations is not None and not _are_durations(self.durations):
            raise ValueError(
                f"durations must be three rising numbers of seconds, up to {MAX_DURATION}"
            )

        dataset = self.dataset
        if self.protocol not in dataset.protocols:
            offered = " or ".join(dataset.protocols) or "none"
            name = dataset.name or "your own recordings"
            raise ValueError(f"the protocol of {name} is {offered}, not {self.protocol}")

        trained, held_out = dataset.trained_subjects, set(map(subject_key, self.val_subjects))
        if self.protocol == "xsub" and trained and not held_out < trained:
            raise ValueError(
                f"val_subjects must be some of the training subjects {dataset.train_subjects}"
            )

    @property
    def location(self) -> Path:
        """The root, or the data set's default folder."""
        default = Path(os.environ.get("MOTION_PDE_DATA") or "data", self.dataset.folder)
        return Path(self.root or default).expanduser()

    @property
    def clip_shape(self) -> tuple[int, int]:
        """The frames in a clip, and the points or joints in a frame."""
        raise NotImplementedError

    @property
    def views(self) -> int:
        """The number of clips that a training batch takes of each of its recordings."""
        return 1

    @property
    def clips_per_batch(self) -> int:
        """The number of clips in a training batch, over all devices."""
        return self.batch_size * self.views

    @property
    def scored_split(self) -> Split:
        """The split that a run's result is of."""
        return "val" if self.val_subjects else "test"

    @property
    def monitored_split(self) -> Split | None:
        """The split that is scored during training, if any."""
        return "val" if self.val_subjects else None

    def summary(self) -> dict[str, Any]:
        """Return the settings that a run's result states."""
        summary: dict[str, Any] = {"protocol": self.protocol, "frames": self.frames}
        if self.labels_per_class:
            summary["labels_per_class"] = self.labels_per_class
        return summary

    def completed(self, dataset: Description) -> Self:
        """Return these settings as a checkpoint keeps them, with nothing left to the data.

        Args:
            dataset: The description, with the name, classes and layout found in the recordings.
        """
        return replace(self, dataset=dataset)

    def make_preprocessor(self) -> "Preprocessor":
        """Return the preprocessor for these settings. This imports torch."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class PointDataSettings(DataSettings):
    """Depth or point cloud recordings. A run trains on windows of each, and scores all windows.

    Args:
        points: Points sampled from each frame.
        frame_stride: Distance between a clip's frames.
        resample_to: The frame rate at which that distance is counted. By default the data set's.
        max_slowdown: A recording that is much longer than a clip may show a slow action. Half of
            the windows that vote on it are then spread out, by up to this factor.
        normalisation: Centre and scale by a recording's body at rest, by each clip, or not at all
            but for the data set's fixed scale.
        augmentation: Random changes to training clips.
        windows: An epoch takes one random window of each recording, or all of them.
        clips_per_recording: Random windows that a batch takes of each of its recordings, spread
            over it. A classifier's loss is that of their mean logits. `auto` takes enough for 32
            frames, and at least two.
        as_published: Also give the literature's figure: the best of the test scorings during the
            run, without the recordings shorter than a clip. It never picks a checkpoint.
    """

    dataset: Annotated[DepthDescription, Role.PREPROCESSING]
    points: Annotated[int, Field(ge=1, le=65_536), Role.CLIP, Role.PREPROCESSING] = 2048
    frame_stride: Annotated[
        int, Field(ge=1, le=1000), Role.CLIP, Role.PREPROCESSING, Role.TRIMMED_ONLY
    ] = 1
    resample_to: Annotated[
        float | None,
        Field(ge=MIN_FRAME_RATE, le=MAX_FRAME_RATE),
        Role.CLIP,
        Role.PREPROCESSING,
        Role.TRIMMED_ONLY,
    ] = None
    max_slowdown: Slowdown = 1.0
    normalisation: Annotated[Normalisation, Role.CLIP, Role.PREPROCESSING, Role.TRIMMED_ONLY] = (
        "recording"
    )
    augmentation: PointAugmentation = field(default_factory=PointAugmentation)
    windows: Annotated[Literal["random", "all"], Role.TRIMMED_ONLY] = "random"
    clips_per_recording: Annotated[
        Annotated[int, Field(ge=1, le=1024)] | Literal["auto"], Role.TRIMMED_ONLY
    ] = 1
    as_published: Annotated[bool, Role.TRIMMED_ONLY] = False

    modality: ClassVar[Modality] = "point_cloud"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.views > 1 and self.windows == "all":
            raise ValueError("clips_per_recording needs random windows, and not all")
        if self.as_published and self.val_subjects:
            raise ValueError("as_published scores the test split, which val_subjects forbids")

    @property
    def clip_shape(self) -> tuple[int, int]:
        return self.frames, self.points

    @property
    def views(self) -> int:
        if self.untrimmed:
            return 1
        if self.clips_per_recording != "auto":
            return self.clips_per_recording
        if self.windows == "all":
            return 1
        return max(2, math.ceil(AUTO_FRAMES_PER_RECORDING / self.frames))

    @property
    def monitored_split(self) -> Split | None:
        return "test" if self.as_published else super().monitored_split

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"points": self.points}

    def completed(self, dataset: Description) -> Self:
        assert isinstance(dataset, DepthDescription)
        return replace(
            self,
            dataset=dataset,
            resample_to=float(self.resample_to or dataset.frame_rate),
            # In a long recording the body has no one place of rest.
            normalisation="clip" if self.untrimmed else self.normalisation,
        )

    def make_preprocessor(self) -> "PointPreprocessor":
        from datamodules.points.preprocessor import PointPreprocessor

        return PointPreprocessor(self)


@dataclass(frozen=True, kw_only=True)
class SkeletonDataSettings(DataSettings):
    """Skeleton recordings. A run trains on one random crop of each, and scores its middle 95%.

    Args:
        augmentation: Random changes to training clips.
        max_slowdown: A long movement may be a slow one. It keeps a longer wait at either end, by up
            to this factor, so that its clip is the one that it would have at a usual pace.
        corruption: Damage to the clips that are scored: joint noise, or a hidden right arm.
    """

    dataset: Annotated[SkeletonDescription, Role.PREPROCESSING]
    frames: ClipFrames = 120
    batch_size: BatchSize = 128
    augmentation: SkeletonAugmentation = field(default_factory=SkeletonAugmentation)
    max_slowdown: Slowdown = 4.0
    corruption: Annotated[Corruption, Role.TRIMMED_ONLY] = "none"

    modality: ClassVar[Modality] = "skeleton"

    @property
    def clip_shape(self) -> tuple[int, int]:
        return self.frames, self.dataset.joints

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"corruption": self.corruption}

    def make_preprocessor(self) -> "SkeletonPreprocessor":
        from datamodules.skeletons.preprocessor import SkeletonPreprocessor

        return SkeletonPreprocessor(self)


SETTINGS_BY_MODALITY: dict[Modality, type[DataSettings]] = {
    "point_cloud": PointDataSettings,
    "skeleton": SkeletonDataSettings,
}


def overlaid(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return plain `values` with `changes` laid over them. A group keeps its unchanged keys."""
    merged = dict(values)
    for key, value in changes.items():
        is_group = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = overlaid(merged[key], value) if is_group else value
    return merged


def _are_durations(seconds: list[float]) -> bool:
    return len(seconds) == 3 and 0 < seconds[0] <= seconds[1] <= seconds[2] <= MAX_DURATION
