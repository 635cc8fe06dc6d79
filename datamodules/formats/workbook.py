"""Excel workbooks, as the same lines of text that a CSV file gives."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from itertools import islice
from typing import IO, Any
from zipfile import ZipFile

from datamodules.errors import InputError, some
from datamodules.formats.csv_header import AXIS
from datamodules.formats.csv_rows import NUMBER, Line, read_lines
from datamodules.formats.source import Source, opened, require_byte_count

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 2**28
MAX_CELLS = 10_000_000  # of a sheet, with the empty ones between the filled
PREVIEW_ROWS = 100
MIN_JOINT_NUMBERS = 10  # in a row of a table without a header

SheetTest = Callable[[list[Line]], bool]
"""Tells from the first rows of a sheet whether it holds the table that is wanted."""


def read_workbook(file: IO[bytes], is_wanted: SheetTest, keep_gaps: bool = False) -> Iterator[Line]:
    """Return the rows of a workbook's table that are not empty, all of one width.

    Args:
        file: The open file.
        is_wanted: Chooses the sheet, if several visible sheets have cells.
        keep_gaps: Also return the empty rows that lie between filled rows.

    Raises:
        InputError: The workbook is too large, or not exactly one of its sheets is wanted.
    """
    with _visible_sheets(file) as sheets:
        previews = {name: _preview(sheet) for name, sheet in sheets.items()}
        filled = [name for name, lines in previews.items() if lines]
        if not filled:
            raise InputError("the workbook is empty")

        wanted = [name for name in filled if len(filled) == 1 or is_wanted(previews[name])]
        if len(wanted) != 1:
            raise InputError(
                f"it has the sheets {some(wanted or filled)}, and nothing says which to read. "
                "Hide or delete the others"
            )
        lines = _rectangular(_filled_rows(sheets[wanted[0]]))
    return _with_gaps(lines) if keep_gaps else iter(lines)


def read_any_table(file: IO[bytes], suffix: str, keep_gaps: bool = False) -> Iterator[Line]:
    """Return the rows of a table of coordinates, from text or from a workbook."""
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(file, _has_coordinates, keep_gaps)
    return read_lines(file, keep_gaps)


def may_hold_coordinates(source: Source) -> bool:
    """Return whether a workbook may be a recording, and is not a list of subjects or the like.

    One that cannot be read counts, so that it is reported.
    """
    if source.stem.startswith("~$"):  # Excel's lock on an open workbook
        return False
    try:
        with opened(source, WORKBOOK_SUFFIXES) as file, _visible_sheets(file) as sheets:
            previews = (islice(_filled_rows(sheet), PREVIEW_ROWS) for sheet in sheets.values())
            return any(map(_has_coordinates, previews))
    except InputError:
        return True


def _has_coordinates(lines: Iterable[Line]) -> bool:
    """Return whether a row names two axes, or holds as many numbers as only joints give."""
    return any(
        sum(1 for cell in cells if AXIS.search(cell)) > 1
        or sum(1 for cell in cells if NUMBER.fullmatch(cell)) >= MIN_JOINT_NUMBERS
        for _, cells in lines
    )


@contextmanager
def _visible_sheets(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Open a workbook, and give its visible sheets by name. A formula reads as its last value."""
    from openpyxl import load_workbook

    with ZipFile(file) as archive:
        require_byte_count(sum(info.file_size for info in archive.infolist()), MAX_UNPACKED_BYTES)

    # These warnings are about styles and extensions that would be lost on saving.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    with closing(load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
        yield {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _preview(sheet: Any) -> list[Line]:
    return _rectangular(islice(_filled_rows(sheet), PREVIEW_ROWS))


def _filled_rows(sheet: Any) -> Iterator[Line]:
    """Yield the rows of a sheet that are not empty, each up to its last filled cell."""
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table
    cell_count = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cell_count += max(len(values), 1)
        _require_cell_count(cell_count)

        cells = [_as_text(value) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield Line(number, cells)


def _rectangular(rows: Iterable[Line]) -> list[Line]:
    """Return rows padded to one width, without the empty columns to the left of the table."""
    lines = list(rows)
    if not lines:
        return []
    width = max(len(line.cells) for line in lines)
    _require_cell_count(width * lines[-1].number)

    padded = [Line(number, cells + [""] * (width - len(cells))) for number, cells in lines]
    first = next(column for column in range(width) if any(line.cells[column] for line in padded))
    return [Line(number, cells[first:]) for number, cells in padded]


def _with_gaps(lines: list[Line]) -> Iterator[Line]:
    """Yield the `lines`, and a row of empty cells for each row that is skipped between them."""
    expected = lines[0].number
    for line in lines:
        for number in range(expected, line.number):
            yield Line(number, [""] * len(line.cells))
        yield line
        expected = line.number + 1


def _as_text(value: object) -> str:
    """Return a cell as a CSV file would hold it. A date is in ISO form, a duration in seconds."""
    if value is None:
        return ""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return str(value)


def _require_cell_count(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"a sheet spans more than the limit of {MAX_CELLS:,} cells")
