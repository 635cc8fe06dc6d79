"""Reading a `labels.csv`, which says who performs what in each recording, and on which side."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from datamodules.errors import InputError
from datamodules.formats.csv_rows import MISSING, read_lines
from datamodules.formats.source import Source, naming, opened
from datamodules.listing.rows import Row, folded

MAX_TABLE_BYTES = 2**26
DEPTH_FOLDER = re.compile(r"\D*depth\D*", re.IGNORECASE)
SPLIT_NAME = re.compile(r"(train|test|val)(ing|id|idation)?[-_ ]?(set|data)?", re.IGNORECASE)
NO_LABEL = ("na", "n/a", "#n/a", "nan")  # "none" may well be a class

Cells = dict[str, str]  # one line of the table, by the names of its columns


def rows_by_table(table: Source, recordings: Sequence[Source]) -> list[Row]:
    """Return the rows that a `labels.csv` lists. Where it gives no split, their folders may.

    A row keeps the path that the table gives if that leads to none of the `recordings`.

    Raises:
        InputError: A line is wrong, or no line leads to any of the `recordings`.
    """
    names = {source.name for source in recordings}
    loose_names = _loose_names(recordings)
    folders = split_folders(names)

    rows: dict[str, tuple[int, Row]] = {}
    with naming(table):
        lines = _read_table(table)
        has_splits = any(cells.get("split") for _, cells in lines)
        for line, cells in lines:
            row = _parse_line(line, cells, has_splits)
            path = posixpath.normpath(PurePosixPath(table.name).parent / row.path)
            if path not in names:
                path = loose_names.get(folded(path), path)
            split_of_folder, _ = folders.get(path, ("", ()))
            located = row._replace(path=path, split=row.split or split_of_folder)

            first_line, first = rows.setdefault(located.name, (line, located))
            if folded(repr(first)) != folded(repr(located)):
                raise InputError(f"lines {first_line} and {line} disagree about {row.path}")

        if recordings and rows and not any(row.path in names for _, row in rows.values()):
            line, row = next(iter(rows.values()))
            raise InputError(f"no path leads to a recording, such as {row.path} in line {line}")
    return [row for _, row in rows.values()]


def split_folders(paths: Iterable[str]) -> dict[str, tuple[str, tuple[str, ...]]]:
    """Return, for each path that lies in a split's folder, that split and the folders below it."""
    found = {}
    for path in paths:
        folders = PurePosixPath(path).parent.parts
        for level, folder in enumerate(folders):
            if match := SPLIT_NAME.fullmatch(folder.removesuffix(".zip")):
                found[path] = match[1].lower(), folders[level + 1 :]
                break

    # On its own, "valid" is more likely to be a class.
    if {split for split, _ in found.values()} == {"val"}:
        return {}
    return found


def _loose_names(recordings: Sequence[Source]) -> dict[str, str]:
    """Return the recordings' names by the other ways, all folded, in which a table may give them.

    A table may name the take that holds a depth folder, leave out a suffix where that is not
    ambiguous, and use any letter case.
    """
    names = {}
    for source in recordings:
        if DEPTH_FOLDER.fullmatch(source.stem):
            names[folded(str(PurePosixPath(source.name).parent))] = source.name

    bare = {source.name: folded(source.name).removesuffix(source.suffix) for source in recordings}
    counts = Counter(bare.values())
    names |= {short: name for name, short in bare.items() if counts[short] == 1}

    return names | {folded(source.name): source.name for source in recordings}


def _parse_line(line: int, cells: Cells, has_splits: bool) -> Row:
    """Return the row of one line, with its path still as the table gives it."""
    path = cells["path"].replace("\\", "/")
    if not path:
        raise InputError(f"line {line} has no path")

    label = _name_in(cells["label"], NO_LABEL)
    subject = _name_in(cells.get("subject", ""), MISSING)

    split = SPLIT_NAME.fullmatch(cells.get("split", ""))
    if cells.get("split") and not split:
        raise InputError(f"line {line}: the split is train or test, not {cells['split']}")
    if label and has_splits and not split:
        raise InputError(f"line {line} has no split, and other lines have one")

    start, end = _parse_span(line, cells)
    return Row(path, label, subject, split[1].lower() if split else "", start, end)


def _name_in(cell: str, blanks: Iterable[str]) -> str:
    """Return the name in a cell, or nothing if the cell holds one of the words for a blank."""
    name = " ".join(cell.split())  # a no-break space must not make another name
    return "" if name.casefold() in blanks else name


def _parse_span(line: int, cells: Cells) -> tuple[int | None, int | None]:
    """Return a line's first frame and end frame, or None twice if it labels its whole file."""
    start_cell, end_cell = cells.get("start", ""), cells.get("end", "")
    if start_cell.casefold() in MISSING and end_cell.casefold() in MISSING:
        return None, None

    start, end = _frame_number(start_cell), _frame_number(end_cell)
    if start is None or end is None or start >= end:
        raise InputError(f"line {line}: start and end must be frame numbers, with start before end")
    return start, end


def _frame_number(cell: str) -> int | None:
    match = re.fullmatch(r"(\d+)([.,]0+)?", cell)
    return int(match[1]) if match else None


def _read_table(table: Source) -> list[tuple[int, Cells]]:
    """Return the number and the cells of each line below the header. Titles may precede that."""
    with opened(table, [".csv"], MAX_TABLE_BYTES) as file:
        lines = [(line, [cell.strip() for cell in cells]) for line, cells in read_lines(file)]

    for position, (_, cells) in enumerate(lines):
        header = [_column_name(cell) for cell in cells]
        if "path" in header and "label" in header:
            if repeated := [name for name in Row._fields if header.count(name) > 1]:
                raise InputError(f"it has two columns called {repeated[0]}")
            return [(line, _by_column(header, line, row)) for line, row in lines[position + 1 :]]
    raise InputError("no row names the columns path and label")


def _column_name(heading: str) -> str:
    """Return the field of `Row` that a heading stands for, or else the heading in lower case."""
    return re.sub(r"^(start|end)[ _]?frame$", r"\1", heading.casefold())


def _by_column(header: list[str], line: int, cells: list[str]) -> Cells:
    if any(cells[len(header) :]):
        raise InputError(f"line {line} has more cells than the header")
    return dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
