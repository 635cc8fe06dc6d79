"""Delimited text, as spreadsheets and scripts save it: from bytes to cells, and to numbers."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from io import TextIOWrapper
from itertools import chain, islice
from operator import itemgetter
from typing import IO, NamedTuple

import numpy as np

from datamodules.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
NUMBER = re.compile(r"[-+\d.,eE]*\d\.?|nan", re.IGNORECASE)
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
KINECT_TRACKING_STATES = {"nottracked": 0, "inferred": 1, "tracked": 2}
DELIMITERS = ";\t,|"  # the first wins a tie, because decimal commas go with semicolons
SNIFFED_LINES = 50
BLOCK_LINES = 4096  # converted at a time, so that a long table is never in memory as text


class Line(NamedTuple):
    """One row of a table: the `number` of its line in the file, from 1, and its `cells`."""

    number: int
    cells: list[str]


def read_lines(file: IO[bytes], keep_gaps: bool = False) -> Iterator[Line]:
    """Yield the rows of a UTF-8 table that are not empty. The delimiter is detected.

    Args:
        file: The open file.
        keep_gaps: Also yield the rows of empty cells that lie between filled rows. Pose tools
            write such a row for a frame in which they see nobody.
    """
    text = TextIOWrapper(file, "utf-8-sig", newline="")
    head = list(islice(text, SNIFFED_LINES))
    reader = csv.reader(
        chain(head, text), delimiter=_delimiter_of(head), skipinitialspace=True, strict=True
    )

    number, width = 1, 0
    gaps: list[Line] = []
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield from gaps
                yield Line(number, cells)
                width, gaps = len(cells), []
            elif keep_gaps and width > 2 and len(cells) == width:
                gaps.append(Line(number, cells))
            number = reader.line_num + 1  # a quoted cell may span several lines
    except csv.Error as error:
        raise InputError(f"line {number} has a quote that is not closed ({error})") from error


def parse_numbers(lines: Sequence[Line], columns: Sequence[int]) -> np.ndarray:
    """Return the cells in these `columns` as float32 (lines, columns). A missing value is NaN."""
    pick = itemgetter(*columns)
    try:
        values = np.array([pick(line.cells) for line in lines], float)
    except ValueError:  # the slow path, for words, blanks and decimal commas
        values = np.array([[_parse_cell(line, column) for column in columns] for line in lines])
    with np.errstate(over="ignore"):
        return values.reshape(len(lines), -1).astype(np.float32)


def read_numbers(lines: Iterable[Line], width: int) -> np.ndarray:
    """Return a table of plain numbers, `width` on each line, as float32 (lines, width)."""
    remaining = (Line(number, " ".join(cells).split()) for number, cells in lines if any(cells))
    blocks = []
    while block := list(islice(remaining, BLOCK_LINES)):
        for line in block:
            if len(line.cells) == width:
                continue
            fault = f"line {line.number} has {len(line.cells)} values, not {width}"
            if len(line.cells) < width and line is block[-1] and next(remaining, None) is None:
                raise InputError(f"truncated: {fault}")
            raise InputError(fault)
        blocks.append(parse_numbers(block, range(width)))

    if not blocks:
        raise InputError("the file is empty")
    return np.concatenate(blocks)


def _delimiter_of(head: Sequence[str]) -> str:
    """Return the delimiter that most of a table's first lines hold, or else a space."""

    def lines_with(character: str) -> int:
        return sum(character in line.strip() for line in head)

    delimiter = max(DELIMITERS, key=lines_with)
    if lines_with(delimiter) == 0 or 2 * lines_with(delimiter) < lines_with(" "):
        return " "
    return delimiter


def _parse_cell(line: Line, column: int) -> float:
    cell = line.cells[column]
    word = cell.strip().lower()
    if word in MISSING:
        return np.nan
    if word in KINECT_TRACKING_STATES:
        return KINECT_TRACKING_STATES[word]
    try:
        return float(word.replace(",", "."))
    except ValueError as error:
        raise InputError(
            f"line {line.number} holds something other than numbers: {cell}"
        ) from error
