"""The rows that every data set is listed as: how their names compare, and how they are grouped."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

from natsort import natsorted, ns

from datamodules.errors import InputError

if TYPE_CHECKING:
    from datamodules.formats.skeleton import Tracks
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
    """

    row: Row
    source: Source | None = None
    fault: InputError | None = None
    part: str = ""
    excerpt: Excerpt | None = None


class Listing(NamedTuple):
    """What a root holds.

    Attributes:
        sources: Every file that decides the rows. It is empty if the root has no recordings.
        rows: A list or, if files must be read for them, an iterator that is only run if the cache
            is out of date.
        protocol: The protocol, if another one would give other rows.
        broken: Zips and folders that could not be looked into.
        notes: What to tell the user about files that were passed over.
        tables: The files called `labels.csv`, even if all their recordings are gone.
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


def group_by_file(listing: Listing) -> Listing:
    """Return the listing for detection: one row for each file, with all the file's actions."""
    if isinstance(listing.rows, Iterator):  # it must stay lazy, and already runs file by file
        return listing._replace(rows=_joined(listing.rows, any_class=""))

    labels = (str(listed.row.label) for listed in listing.rows if listed.row.label)
    any_class = next((label for label in labels if folded(label) != NO_ACTION), "")
    by_path = sorted(listing.rows, key=lambda listed: listed.row.path)
    return listing._replace(rows=list(_joined(by_path, any_class)))


def _joined(rows: Iterable[ListedRow], any_class: str) -> Iterator[ListedRow]:
    """Yield one row for each run of rows that have the same path.

    Args:
        any_class: The label of a file in which "no action" is all that is labelled. It only marks
            the file as labelled.
    """
    for _, group in groupby(rows, lambda listed: listed.row.path):
        of_file = list(group)
        first = of_file[0]
        file_rows = [listed.row for listed in of_file]
        actions = _actions(file_rows)

        label: str | int = ""
        if actions:
            label = actions[0].label
        elif any(row.label for row in file_rows):
            label = any_class

        row = first.row._replace(label=label, start=None, end=None, actions=actions)
        fault = first.fault or _contradiction(file_rows, actions)
        yield ListedRow(row, first.source, fault, part="untrimmed")


def _actions(rows: Sequence[Row]) -> list[Span]:
    """Return the actions that the rows of one file label, in the order of their starts."""
    spans = [
        Span(row.label, row.start or 0, WHOLE if row.end is None else row.end)
        for row in rows
        if row.label and folded(str(row.label)) != NO_ACTION
    ]
    return sorted((span for span in spans if span.start < span.end), key=lambda span: span.start)


def _contradiction(rows: Sequence[Row], actions: Sequence[Span]) -> InputError | None:
    """Return why the rows of one file cannot be one recording, or None if they can."""
    labelled = [row for row in rows if row.label]
    if len({(subject_key(row.subject), row.split) for row in labelled}) > 1:
        return InputError("its rows name several subjects or splits")

    blank = [row for row in rows if row.end and not row.label]
    if labelled and blank:
        return InputError(f"its row from frame {blank[0].start} has no label")

    overlapping = [later for earlier, later in pairwise(actions) if earlier.end > later.start]
    is_benchmark = rows[0].identity is not None  # whose published labels are taken as they are
    if overlapping and not is_benchmark:
        return InputError(f"two of its actions overlap, at frame {overlapping[0].start}")
    return None
