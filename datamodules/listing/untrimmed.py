"""Listing for detection: the rows of a long recording become one row that has all its actions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from datamodules.errors import InputError
from datamodules.listing.rows import (
    NO_ACTION,
    WHOLE,
    ListedRow,
    Listing,
    Row,
    Span,
    folded,
    subject_key,
)


def group_by_file(listing: Listing) -> Listing:
    """Return the listing with one row for each file, in place of one for each action."""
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
