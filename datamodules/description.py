"""What has to be said about a data set. The shipped configs hold one description each."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from datamodules.errors import InputError

ProtocolName = Literal["xsub", "xview", "xset"]
Side = Literal["train", "test"]


@dataclass
class Camera:
    """A pinhole camera, with x to the right, y down and z away from it.

    Args:
        width: Columns of a depth map.
        height: Rows of a depth map.
        fx: Horizontal focal length, in pixels.
        fy: Vertical focal length, in pixels.
        cx: Column of the principal point.
        cy: Row of the principal point.
    """

    width: int = 320
    height: int = 240
    fx: float = 280.0
    fy: float = 280.0
    cx: float = 160.0
    cy: float = 120.0

    def __post_init__(self) -> None:
        if not all(size > 0 for size in (self.width, self.height, self.fx, self.fy)):
            raise ValueError("the camera's width, height, fx and fy must be positive")
        if max(self.width, self.height) > 4096:
            raise ValueError("the camera's width and height must be at most 4096")


class Identity(NamedTuple):
    """What makes a recording the same recording, in any folder or format.

    All count from 1. A field that the data set does not record is 0.
    """

    action: int = 0
    subject: int = 0
    trial: int = 0
    setup: int = 0
    camera: int = 0


@dataclass(kw_only=True)
class Description:
    """A data set.

    Args:
        name: What to call it in messages.
        folder: Its folder under $MOTION_PDE_DATA, or under ./data.
        instructions: Where to get it and how to lay it out.
        pattern: Regular expression for a file's name without its suffix, with the numeric groups
            `action` (from 1), `subject` and `trial`, and if need be `setup` and `camera`.
        classes: The actions' names, in order.
        recordings: How many recordings the whole data set has, if that is known.
        train_subjects: Who is trained on, under the xsub protocol.
        test_subjects: Who is scored. By default, everyone else.
        train_cameras: The cameras that are trained on, under the xview protocol.
        train_setups: The setups that are trained on, under the xset protocol.
    """

    name: str
    folder: str
    instructions: str
    pattern: str
    classes: list[str]
    recordings: int | None = None
    train_subjects: list[int] = field(default_factory=list)
    test_subjects: list[int] = field(default_factory=list)
    train_cameras: list[int] = field(default_factory=list)
    train_setups: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        try:
            groups = re.compile(self.pattern).groupindex
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from error
        if not set(self.groups) <= set(groups):
            raise ValueError(f"pattern needs the groups {', '.join(self.groups)}")
        if both := set(self.train_subjects) & set(self.test_subjects):
            raise ValueError(f"subjects {sorted(both)} are in train_subjects and test_subjects")
        if len(self.classes) < 2:
            raise ValueError("a data set needs two classes or more")

    @property
    def groups(self) -> tuple[str, ...]:
        """Those that `pattern` must have."""
        return "action", "subject", "trial"

    @property
    def protocols(self) -> list[str]:
        lists = {
            "xsub": self.train_subjects,
            "xview": self.train_cameras,
            "xset": self.train_setups,
        }
        return [name for name, trained in lists.items() if trained]

    def match(self, stem: str) -> re.Match[str] | None:
        return re.fullmatch(self.pattern, stem, re.IGNORECASE)

    def identify(self, stem: str) -> Identity | None:
        """Who and what a file of this name shows, or None for a stray file."""
        if match := self.match(stem):
            return Identity(*(int(match.groupdict().get(name) or 0) for name in Identity._fields))
        return None

    def side(self, identity: Identity, protocol: ProtocolName) -> Side:
        trained = {
            "xsub": identity.subject in self.train_subjects,
            "xview": identity.camera in self.train_cameras,
            "xset": identity.setup in self.train_setups,
        }
        return "train" if trained[protocol] else "test"

    def fault(self, identity: Identity) -> str:
        """Why this recording cannot belong to the data set, or nothing if it can."""
        if not 1 <= identity.action <= len(self.classes):
            return f"{self.name} has no action {identity.action}"
        if self.test_subjects and identity.subject not in self.train_subjects + self.test_subjects:
            return f"{self.name} has no subject {identity.subject}"
        return ""

    def absence(self, complaint: str) -> InputError:
        """The error for a root without this data set, which says how to get it."""
        advice = "Then pass --data.root, or set MOTION_PDE_DATA."
        return InputError(f"{complaint}.\n{self.instructions.strip()} {advice}")
