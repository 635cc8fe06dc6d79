"""The rows that every data set is listed as, and how their names compare."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from natsort import natsorted, ns

from datamodules.errors import InputError

if TYPE_CHECKING:
    from datamodules.formats.assembly import Tracks
    from datamodules.formats.source import Source

ProtocolName = Literal["xsub", "xview", "xset"]
Side = Literal["train", "test"]
Split = Literal["train", "val", "test"]
Subject = int | str

NO_ACTION = "no action"
WHOLE = 2**31  # the end of a span that covers its whole file


class Identity(NamedTuple):
    """The numbers in a benchmark's file name. They count from 1, and a missing one is 0."""

    action: int = 0
    subject: int = 0
    trial: int = 0
    setup: int = 0
    camera: int = 0


class Span(NamedTuple):
    """An action in a long recording: its class, and its frames from 0, with the end excluded."""

    label: str | int
    start: int
    end: int


class WrittenSpan(NamedTuple):
    """A span as a `line` of `labels.csv` gives it: in `frames`, in `seconds` or in both.

    Attributes:
        rate: The frames a second that the line gives, if it does.
        may_be_seconds: Whether its numbers are only taken for frames because no unit is named.
    """

    line: int
    frames: tuple[int, int] | None
    seconds: tuple[float, float] | None
    rate: float | None
    may_be_seconds: bool


class Row(NamedTuple):
    """What the files say about one recording. Whatever they do not say is empty.

    A cache's index stores rows as JSON lists, so the order of the fields is part of its format.

    Attributes:
        path: The recording's file or folder, from the root.
        label: The name of its class, or the class's number from 1.
        subject: Who performs it.
        split: "train" or "test".
        start: Its first frame, from 0, if it is only a span of the file.
        end: The frame after the last of that span.
        identity: Rows with the same identity are the same recording of a benchmark.
        actions: The actions in an untrimmed recording, whose `label` only says that it has labels.
    """

    path: str
    label: str | int = ""
    subject: str = ""
    split: str = ""
    start: int | None = None
    end: int | None = None
    identity: Identity | None = None
    actions: Sequence[Span] | None = None

    @classmethod
    def numbered(cls, path: str, identity: Identity, split: str = "") -> Row:
        """Return the row of a benchmark's recording, whose identity gives its label and subject."""
        return cls(path, identity.action, str(identity.subject or ""), split, identity=identity)

    @property
    def is_one_action(self) -> bool:
        """Whether the whole file has one label."""
        return self.end is None and self.actions is None

    @property
    def name(self) -> str:
        """The path, followed by the span if there is one."""
        return self.path if self.end is None else f"{self.path}:{self.start}-{self.end}"


class Excerpt(NamedTuple):
    """One recording of a file that holds many skeleton recordings, and was read to be listed.

    Attributes:
        read: Returns the recording's tracks, or raises InputError.
        centred: Whether the file's makers have moved the first body to the origin.
    """

    read: Callable[[], Tracks]
    centred: bool = False


class ListedRow(NamedTuple):
    """A row, with where its frames are or why it has none.

    Attributes:
        source: The file or the folder that decides the recording's content.
        fault: Why the recording cannot be used, if listing it has shown that.
        part: Tells the recordings of one source apart, where their spans do not.
        excerpt: The recording itself, if the source need not be read again.
        span: The span that `labels.csv` gives. The row has its frames once it has been placed.
        opened: The raw recording of the whole source, while that is open for all its spans.
    """

    row: Row
    source: Source | None = None
    fault: InputError | None = None
    part: str = ""
    excerpt: Excerpt | None = None
    span: WrittenSpan | None = None
    opened: Any = None


class Listing(NamedTuple):
    """What a root holds.

    Attributes:
        sources: Every file that decides the rows. It is empty if the root has no recordings.
        rows: A list or, if files must be read for them, an iterator that is only run if the cache
            is out of date.
        protocol: The protocol, if another one would give other rows.
        broken: Zips and folders that could not be looked into.
        notes: What to tell the user about files and columns that were passed over.
        tables: The tables of labels, even if all their recordings are gone.
    """

    sources: Sequence[Source] = ()
    rows: Iterable[ListedRow] = ()
    protocol: ProtocolName | None = None
    broken: Sequence[Source] = ()
    notes: Sequence[str] = ()
    tables: Sequence[Source] = ()


def folded(name: str) -> str:
    """Return the form in which names are compared, which ignores letter case."""
    return unicodedata.normalize("NFC", name).casefold()


def subject_key(subject: Subject) -> str:
    """Return the form in which subjects are compared. A spreadsheet may turn 007 into 7 or 7.0."""
    number = re.fullmatch(r"0*(\d+)([.,]0+)?", str(subject))
    return number[1] if number else folded(str(subject))


def distinct(names: Iterable[str]) -> list[str]:
    """Return each name that is not empty once, in natural order.

    Among names that differ only in letter case, the commonest spelling is kept.
    """
    counts = Counter(name for name in names if name)
    commonest_last = sorted(counts, key=lambda name: (counts[name], name))
    spellings = {folded(name): name for name in commonest_last}
    return natsorted(spellings.values(), alg=ns.IGNORECASE)
