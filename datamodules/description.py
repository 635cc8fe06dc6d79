"""What has to be said about a data set. `datasets.yaml` describes the built-in ones."""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import numpy as np
import yaml
from pydantic import Field

from datamodules.errors import InputError
from datamodules.formats.csv_header import parse_columns_setting
from datamodules.formats.depth import DepthReader
from datamodules.formats.skeleton import SkeletonReader
from datamodules.formats.source import MAX_JOINTS, CustomReaders, Source, file_source
from datamodules.listing.rows import Identity, Subject, subject_key
from datamodules.plugins import find
from datamodules.scene.axes import matrix_of
from datamodules.sensor import Axis, Positive, Sensor, chosen_axes
from datamodules.skeletons.layouts import Layout, bones, has_y_down, joint_count
from datamodules.validation import Role, SettingError

Modality = Literal["point_cloud", "skeleton"]

# These only say "this is NTU RGB+D" or "this is PKU-MMD". They are stored, and not documented.
HIDDEN_KEYS = ("frame_folders", "packed", "long_videos")

MIN_FRAME_RATE, MAX_FRAME_RATE = 0.1, 1000  # of depth maps and clouds

CUSTOM_DATASETS: dict[Modality, str] = {
    "point_cloud": "depth-folder",
    "skeleton": "skeleton-folder",
}
"""The built-in description that a user's own starts from."""

_CUSTOM_DEFAULTS: dict[Modality, dict[str, Any]] = {
    "point_cloud": {
        "frames": 16,
        "frame_stride": 4,
        "points": 512,
        "max_slowdown": 4,
        "batch_size": 8,
        "mirror": True,
        "clips_per_recording": "auto",
        "augmentation": {"yaw": 0.4, "pitch": 0.1},
    },
    "skeleton": {
        "frames": 32,
        "batch_size": 16,
        "mirror": True,
        "augmentation": {
            "least_share": 0.8,
            "least_seconds": 1,
            "rotation": 0.3,
            "yaw": 0.6,
            "pitch": 0.4,
            "scale": 0.2,
        },
    },
}


@dataclass(frozen=True, kw_only=True)
class Description:
    """A data set.

    Args:
        name: What to call it in messages. By default its root's name.
        folder: Its folder under $MOTION_PDE_DATA, or under ./data.
        instructions: Where to get it and how to lay it out.
        pattern: Regular expression for a file's name without its suffix, with the numeric groups
            `action` (from 1), `subject` and `trial`, and if need be `setup` and `camera`.
            Without one, the folders or a labels.csv say what each recording is.
        classes: The actions' names, in order. Without a pattern, they can be found there too.
        readers: Further file formats: for a suffix, such as .h5, the path of a function in a
            module that is given to --import. It turns the open file into a recording's arrays.
        columns: What the columns of a table without a header are, as in "time (x y z score)". The
            words in brackets repeat for each joint. Further words are frame, body, joint, label
            and skip.
        recordings: How many recordings the whole data set has, if that is known.
        train_subjects: Who is trained on under the xsub protocol, by name or by number.
        test_subjects: Who is scored. By default, everyone else.
        train_cameras: The cameras that are trained on, under the xview protocol.
        train_setups: The setups that are trained on, under the xset protocol.
        frame_rate: Frames a second.
    """

    name: Annotated[str, Role.INCIDENTAL]
    folder: Annotated[str, Role.INCIDENTAL]
    instructions: Annotated[str, Role.INCIDENTAL]
    pattern: str | None = None
    classes: list[str] = field(default_factory=list)
    readers: dict[str, str] = field(default_factory=dict)
    columns: Annotated[str | None, Role.SENSOR] = None
    recordings: Annotated[int | None, Role.INCIDENTAL] = None
    train_subjects: list[Subject] = field(default_factory=list)
    test_subjects: list[Subject] = field(default_factory=list)
    train_cameras: list[int] = field(default_factory=list)
    train_setups: list[int] = field(default_factory=list)
    frame_rate: Annotated[Positive, Role.SENSOR] = 30.0

    def __post_init__(self) -> None:
        if both := self.trained_subjects & self.tested_subjects:
            raise ValueError(f"subject {min(both)} is in train_subjects and test_subjects")
        if odd := [suffix for suffix in self.readers if not re.fullmatch(r"\.[a-z\d_]+", suffix)]:
            raise ValueError(f"readers go by one suffix in lower case, such as .h5, not {odd[0]}")
        if self.columns is not None:
            parse_columns_setting(self.columns)

        if self.pattern is not None:
            groups = _compiled("pattern", self.pattern).groupindex
            if not set(self._required_groups) <= set(groups):
                raise ValueError(f"pattern needs the groups {', '.join(self._required_groups)}")
            if len(self.classes) < 2:
                raise ValueError("a data set needs two classes or more")

    @property
    def is_custom(self) -> bool:
        """Whether this is a user's own data: labelled by folders or labels.csv, not by names."""
        return self.pattern is None

    @cached_property
    def trained_subjects(self) -> frozenset[str]:
        """`train_subjects`, in the form in which subjects are compared."""
        return frozenset(map(subject_key, self.train_subjects))

    @cached_property
    def tested_subjects(self) -> frozenset[str]:
        """`test_subjects`, in the form in which subjects are compared."""
        return frozenset(map(subject_key, self.test_subjects))

    @property
    def protocols(self) -> list[str]:
        """The protocols by which this data set can be split."""
        if self.is_custom:
            return ["xsub"]
        trained = {
            "xsub": self.train_subjects,
            "xview": self.train_cameras,
            "xset": self.train_setups,
        }
        return [protocol for protocol, members in trained.items() if members]

    @property
    def listing_settings(self) -> list[Any]:
        """The settings, beside `pattern`, that decide which files make up a recording, and how.

        They are part of each recording's key in the cache, so their form must not change.
        """
        return [self.columns]

    def frames_in(self, seconds: float) -> int:
        """Return the number of recorded frames in so many seconds, and at least 1."""
        return max(round(seconds * self.frame_rate), 1)

    def custom_readers(self) -> CustomReaders:
        """Return a function for each suffix in `readers`. It is looked up when it is called."""
        return {suffix: partial(_read_with, path) for suffix, path in self.readers.items()}

    def match(self, stem: str) -> re.Match[str] | None:
        """Match a file's name, without its suffix, against `pattern`."""
        return re.fullmatch(self.pattern or "", stem, re.IGNORECASE)

    def identify(self, stem: str) -> Identity | None:
        """Return the numbers in a file's name, or None if it does not follow `pattern`."""
        match = self.match(stem)
        if not match:
            return None
        groups = match.groupdict()
        return Identity(*(int(groups.get(name) or 0) for name in Identity._fields))

    def fault(self, identity: Identity) -> str:
        """Return why a recording cannot belong to this data set, or "" if it can."""
        if not 1 <= identity.action <= len(self.classes):
            return f"{self.name} has no action {identity.action}"
        listed = self.trained_subjects | self.tested_subjects
        if self.test_subjects and str(identity.subject) not in listed:
            return f"{self.name} has no subject {identity.subject}"
        return ""

    def absence(self, complaint: str) -> InputError:
        """Return the error for a root that lacks this data set, which says how to get it."""
        advice = "Then pass --data.root, or set MOTION_PDE_DATA."
        return InputError(f"{complaint}.\n{self.instructions.strip()} {advice}")

    @property
    def _required_groups(self) -> tuple[str, ...]:
        return "action", "subject", "trial"


@dataclass(frozen=True, kw_only=True)
class DepthDescription(Sensor, Description):
    """A data set of depth maps or of point clouds.

    Args:
        fixed_scale: The divisor of `fixed` normalisation, in metres.
        frame_folders: A recording may be a folder of PNG frames, as in NTU RGB+D.
        frame_pattern: Regular expression for the whole names of a recording folder's frames. If it
            has the group `frame`, that counts from 1 with no gaps. By default, the folder's one
            series of files.
    """

    fixed_scale: Positive = 1.4  # a body becomes as tall as one of MSR Action3D
    frame_folders: bool = False
    # The fingerprint of the data covers whatever another pattern would change.
    frame_pattern: Annotated[str | None, Role.INCIDENTAL] = None

    def __post_init__(self) -> None:
        Sensor.__post_init__(self)
        Description.__post_init__(self)
        if not MIN_FRAME_RATE <= self.frame_rate <= MAX_FRAME_RATE:
            raise ValueError(
                f"frame_rate must be from {MIN_FRAME_RATE} to {MAX_FRAME_RATE}, "
                f"not {self.frame_rate}"
            )
        if self.frame_pattern is not None:
            _compiled("frame_pattern", self.frame_pattern)

    @property
    def is_built_in(self) -> bool:
        """Whether this is one of the built-in benchmarks, whose makers have cut out the people."""
        return not (self.is_custom or self.empty_room) and any(
            (self.name, self.pattern) == (known["name"], known.get("pattern"))
            for known in _built_in_descriptions().values()
        )

    @property
    def reader(self) -> DepthReader:
        """The reader of this data set's files."""
        readers = self.custom_readers()
        return DepthReader(self.camera, readers, self.frame_pattern, self.columns, self.unit)

    @property
    def listing_settings(self) -> list[Any]:
        settings = [self.frame_pattern, self.columns] if self.columns else [self.frame_pattern]
        if self.empty_room and self.empty_source.size >= 0:
            settings.append(self.empty_source.checksum())
        return settings

    @property
    def empty_source(self) -> Source:
        """The file or the folder that `empty_room` names."""
        return file_source(Path(), str(self.empty_room))


@dataclass(frozen=True, kw_only=True)
class SkeletonDescription(Description):
    """A data set of skeleton recordings.

    Args:
        layout: The joints that the model sees, and their order. Files are mapped to it. It is
            a known layout, a list of names, a number of joints, or 0 for those of the files.
        bones: The pairs of such joints that are connected, counted from 0, for drawing.
        unit: Metres in one unit of a coordinate. It is only checked: bodies are scaled to one size.
        axes: A camera's name, such as azure-kinect, or where x, y and z point, as in right-up-back.
        up: In place of `axes`: the axis that points up.
        surely_upright: Label a body even if it is head down, compared with the training data.
        surely_3d: Accept arrays and tables whose third axis looks like a confidence.
        phantoms: Its tracker took furniture for people, as in NTU RGB+D. Bodies that flicker, are
            still or lie down are then dropped, and two at most are kept.
        spacing: The share of the distance between people that a clip keeps, if the network sees
            each body alone. The whole distance would hide how they move. The small convolution
            sees a group's bodies together, and so keeps it all.
        packed: Regular expression that begins the names of its CTR-GCN and pyskl files, if any.
        long_videos: Each file holds many actions, with label and split files as in PKU-MMD. The
            pattern then has the groups `video` and `view`.
    """

    layout: Layout
    bones: Annotated[list[list[int]] | None, Role.INCIDENTAL] = None
    unit: Annotated[Positive, Role.SENSOR] = 1.0
    axes: Annotated[str | None, Role.SENSOR] = None
    up: Annotated[Axis, Role.SENSOR] = "y"
    surely_upright: Annotated[bool, Role.SENSOR] = False
    surely_3d: Annotated[bool, Role.SENSOR] = False
    phantoms: bool = False
    spacing: Annotated[float, Field(ge=0, le=1)] = 0.1
    packed: str | None = None
    long_videos: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        chosen_axes(self.axes, self.up, "y")

        is_left_to_files = self.is_custom and self.joints == 0
        if not (is_left_to_files or 2 <= self.joints <= MAX_JOINTS):
            raise ValueError(f"a layout has from 2 to {MAX_JOINTS} joints, not {self.joints}")
        for bone in self.bones or []:
            if len(bone) != 2 or not 0 <= min(bone) <= max(bone) < (self.joints or MAX_JOINTS):
                raise ValueError(f"the bone {bone} is not two of the joints, counted from 0")

    @property
    def reader(self) -> SkeletonReader:
        """The reader of this data set's files."""
        return SkeletonReader(self.custom_readers(), self.columns, self.joints)

    @property
    def joints(self) -> int:
        """The number of joints, or 0 while the layout is left to the files."""
        return joint_count(self.layout)

    @property
    def connections(self) -> Sequence[Sequence[int]]:
        """The pairs of joints to draw as bones."""
        return self.bones or bones(self.layout)

    @property
    def given_axes(self) -> str | None:
        """The axes that the user has given, or None if they are left to the layout."""
        return chosen_axes(self.axes, self.up, "y")

    @property
    def protocols(self) -> list[str]:
        return ["xsub", "xview"] if self.long_videos else super().protocols

    @property
    def listing_settings(self) -> list[Any]:
        return [*super().listing_settings, self.layout]

    def upright(self, xyz: np.ndarray) -> np.ndarray:
        """Return a file's coordinates `xyz` (..., 3) in a Kinect's axes, where y is up."""
        axes = self.given_axes or ("opencv" if has_y_down(self.layout) else None)
        if axes is None:
            return xyz
        return xyz @ (matrix_of(axes) @ matrix_of("kinect").T)

    @property
    def _required_groups(self) -> tuple[str, ...]:
        return ("video", "view") if self.long_videos else super()._required_groups


def built_in(name: str, modality: Modality) -> dict[str, Any]:
    """Return a built-in data set's description, as plain values.

    The name of a skeleton data set may leave out its `-skeleton`.

    Raises:
        SettingError: If this modality has no data set of that name.
    """
    known = {
        known_name: description
        for known_name, description in _built_in_descriptions().items()
        if ("skeleton" in known_name) == (modality == "skeleton")
    }
    description = known.get(name) or known.get(f"{name}-skeleton")
    if description is None:
        problem = f"no {modality} data set is called {name}. Built in: {', '.join(known)}"
        raise SettingError("dataset", problem)
    return deepcopy(description)


def built_in_for(stem: str, modality: Modality) -> str | None:
    """Return the name of the first built-in data set whose files are named like `stem`, if any."""
    for name, description in _built_in_descriptions().items():
        pattern = description.get("pattern")
        is_of_modality = ("skeleton" in name) == (modality == "skeleton")
        if is_of_modality and pattern and re.fullmatch(pattern, stem, re.IGNORECASE):
            return name
    return None


def custom_defaults(modality: Modality, untrimmed: bool = False) -> dict[str, Any]:
    """Return the data settings that suit a user's own recordings, as plain values.

    The defaults of the settings classes are the papers', which are meant for large benchmarks.
    """
    defaults = deepcopy(_CUSTOM_DEFAULTS[modality])
    if untrimmed:
        defaults["batch_size"] = 32
    if untrimmed and modality == "skeleton":  # a further tilt slows a detector's learning too much
        defaults["augmentation"]["pitch"] = 0
    return defaults


@cache
def _built_in_descriptions() -> dict[str, dict[str, Any]]:
    return yaml.safe_load(Path(__file__).with_name("datasets.yaml").read_bytes())


def _compiled(setting: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{setting} is not a regular expression: {error}") from error


def _read_with(path: str, file: IO[bytes]) -> Any:
    return find(path)(file)
