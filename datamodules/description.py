"""What has to be said about a data set. The shipped configs hold one description each."""

import re
from dataclasses import dataclass
from typing import NamedTuple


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
    """What makes a recording the same recording, in any folder or format. `action` is from 1."""

    action: int
    subject: int
    trial: int


@dataclass
class Description:
    """A data set of depth recordings.

    Args:
        name: What to call it in messages.
        folder: Its folder under $MOTION_PDE_DATA, or under ./data.
        instructions: Where to get it and how to lay it out.
        pattern: Regular expression for a file's name without its suffix, with the numeric groups
            `action` (from 1), `subject` and `trial`.
        classes: The actions' names, in order.
        train_subjects: Who is trained on.
        test_subjects: Who is scored.
        recordings: How many recordings the whole data set has.
        camera: The camera that recorded it.
        fixed_scale: The divisor of `fixed` normalisation, in the depth maps' unit.
    """

    name: str
    folder: str
    instructions: str
    pattern: str
    classes: list[str]
    train_subjects: list[int]
    test_subjects: list[int]
    recordings: int
    camera: Camera
    fixed_scale: float

    def __post_init__(self) -> None:
        try:
            groups = re.compile(self.pattern).groupindex
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from error
        if not set(Identity._fields) <= set(groups):
            raise ValueError("pattern needs the groups action, subject and trial")
        if both := set(self.train_subjects) & set(self.test_subjects):
            raise ValueError(f"subjects {sorted(both)} are in train_subjects and test_subjects")
        if len(self.classes) < 2 or not self.fixed_scale > 0:
            raise ValueError("a data set needs two classes or more, and a positive fixed_scale")

    def identify(self, stem: str) -> Identity | None:
        """Who and what a file of this name shows, or None for a stray file."""
        match = re.fullmatch(self.pattern, stem, re.IGNORECASE)
        return Identity(*(int(match[field]) for field in Identity._fields)) if match else None

    def fault(self, identity: Identity) -> str:
        """Why this recording cannot belong to the data set, or nothing if it can."""
        if not 1 <= identity.action <= len(self.classes):
            return f"{self.name} has no action {identity.action}"
        if identity.subject not in (*self.train_subjects, *self.test_subjects):
            return f"{self.name} has no subject {identity.subject}"
        return ""
