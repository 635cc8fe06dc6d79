"""Printing to a terminal, which would obey a control character in a user's file or class name."""

import logging
import re
from collections.abc import Sequence

UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return `text` with control characters, and bytes that are not UTF-8, written as escapes."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str) -> None:
    """Print a command's answer on standard output."""
    print(printable(text), flush=True)


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """Return rows of cells as lines of text, with each column aligned to the left."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join(lines)


def duration_in_words(seconds: float) -> str:
    """Return a rough duration, such as `40 s`, `12 min` or `3.5 h`."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


class PrintableFormatter(logging.Formatter):
    """A log formatter that escapes what `printable` does."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
