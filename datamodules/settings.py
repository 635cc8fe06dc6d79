"""The settings under `data` that both modalities have."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from datamodules.description import Description, ProtocolName
from datamodules.outline import Outline
from datamodules.own.survey import Survey
from datamodules.sources import Source

Split = Literal["train", "val", "test"]


@dataclass(kw_only=True)
class DataSettings:
    """The data, and how it is cut into clips.

    Args:
        dataset: The data set's description.
        root: A folder, searched recursively, or a zip. By default the data set's folder under
            $MOTION_PDE_DATA, or under ./data.
        cache_dir: Where converted recordings are kept. By default under the user's cache folder.
        protocol: Split the recordings by subject, by camera or by setup.
        val_subjects: Training subjects to leave out of training and to score, such as [1,2].
        frames: Frames in a clip.
        batch_size: Clips in a training step, over all devices.
        skip_bad_files: Go on without the files that cannot be read.
        workers: Loader processes for each device. By default a GPU gets up to 8, and a CPU none.
    """

    dataset: Description
    root: str | None = None
    cache_dir: str | None = None
    protocol: ProtocolName = "xsub"
    val_subjects: list[int] = field(default_factory=list)
    frames: int = 24
    batch_size: int = 16
    skip_bad_files: bool = False
    workers: int | None = None

    formats: ClassVar[Any]  # the module that has the `READERS`, and `is_recording`

    def __post_init__(self) -> None:
        self.require("frames", 1, 1024)
        self.require("batch_size", 1, 65_536)
        if self.workers is not None:
            self.require("workers", 0, 1024)
        if self.protocol not in self.dataset.protocols:
            offered = " or ".join(self.dataset.protocols) or "none"
            raise ValueError(
                f"the protocol of {self.dataset.name} is {offered}, not {self.protocol}"
            )
        subjects = self.dataset.train_subjects
        if self.protocol == "xsub" and subjects and not set(self.val_subjects) < set(subjects):
            raise ValueError(f"val_subjects must be some of the training subjects {subjects}")

    def require(self, name: str, least: int, most: int) -> None:
        if not least <= (value := getattr(self, name)) <= most:
            raise ValueError(f"{name} must be from {least} to {most}, not {value}")

    @property
    def scored(self) -> Split:
        """The split that a run's result is of."""
        return "val" if self.val_subjects else "test"

    @property
    def monitored(self) -> Split | None:
        """The split that is scored during training."""
        return "val" if self.val_subjects else None

    def summary(self) -> dict[str, Any]:
        """The settings that a result states."""
        return {"protocol": self.protocol, "frames": self.frames}

    @property
    def location(self) -> Path:
        """The root, or the default one."""
        default = Path(os.environ.get("MOTION_PDE_DATA") or "data", self.dataset.folder)
        return Path(self.root or default).expanduser()

    @property
    def suffixes(self) -> list[str]:
        """Those of the recordings that are one file."""
        return [*self.formats.READERS, *self.dataset.readers]

    def is_recording(self, source: Source) -> bool:
        """By its kind alone, whatever its name."""
        return self.formats.is_recording(source, self.suffixes)

    def survey(self) -> Survey:
        """Of a user's own recordings."""
        if not self.location.exists():
            raise self.dataset.absence(f"{self.location} does not exist")
        survey = Survey(self.location, self.suffixes, self.is_recording)
        if not survey.entries:
            raise self.dataset.absence(f"{self.location} holds no recording")
        return survey

    def discover(self, survey: Survey | None = None) -> dict[str, Any]:
        """Whatever the description of a user's own recordings leaves to be found in them."""
        dataset = self.dataset
        if not dataset.is_own or (dataset.name and dataset.classes):
            return {}
        classes = dataset.classes or (survey or self.survey()).classes
        return {"name": dataset.name or self.location.absolute().name, "classes": classes}

    def read(self, recording: Any) -> Any:
        """What the cache would hold of a raw recording, given as a `Source` or as arrays."""
        raise NotImplementedError

    def scoring_clips(self, content: Any) -> Iterator[Any]:
        """The batches of clips that a recording is labelled from."""
        raise NotImplementedError

    def middle_clip(self, content: Any) -> Any:
        """A batch of one of those clips."""
        raise NotImplementedError

    def outline(self, content: Any) -> Outline:
        raise NotImplementedError

    def suspicions(self, typical: Outline) -> Iterator[str]:
        """The ways in which these settings do not suit a `typical` recording."""
        return iter(())
