"""Reading a `labels.csv`, which says who performs what in each recording, and on which side."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from datamodules.errors import InputError
from datamodules.files import as_written
from datamodules.formats.csv_rows import Line, read_lines
from datamodules.formats.frames import DEPTH_FOLDER
from datamodules.formats.source import VIDEO_SUFFIXES, Source, naming, opened
from datamodules.formats.workbook import WORKBOOK_SUFFIXES, read_workbook
from datamodules.listing.columns import (
    LABEL_HEADINGS,
    PATH_HEADINGS,
    LabelTable,
    is_headed,
    key_of_heading,
)
from datamodules.listing.rows import ListedRow, Row, folded
from datamodules.listing.span_columns import is_about_time, pair_events, take_spans

LABEL_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 2**26
SPLIT_NAME = re.compile(r"(train|test|val)(ing|id|idation)?[-_ ]?(set|data)?", re.IGNORECASE)
ABSOLUTE_PATH = re.compile("/|[a-z]:/|file:/", re.IGNORECASE)
# An annotation tool names the video that was watched, or its own file, and not the recording.
ANNOTATED_SUFFIX = re.compile(
    f"({'|'.join(map(re.escape, [*VIDEO_SUFFIXES, '.eaf']))})$", re.IGNORECASE
)


class Labels(NamedTuple):
    """The `rows` that a table lists, still without their sources, and its `unused` headings."""

    rows: list[ListedRow]
    unused: list[str]


def read_labels(source: Source, recordings: Sequence[Source]) -> Labels:
    """Return what a `labels.csv` lists. Where it gives no split, the recordings' folders may.

    A row keeps the path that the table gives if that leads to none of the `recordings`.

    Raises:
        InputError: A column or a line is wrong, or no line leads to any of the `recordings`.
    """
    locator = _Locator(PurePosixPath(source.name).parent, recordings)
    folders = split_folders(locator.names)

    rows: dict[object, tuple[int, ListedRow]] = {}
    with naming(source):
        table = _read_table(source)
        for line, listed in _rows_of(table, locator):
            row, span = listed.row, listed.span
            split_of_folder, _ = folders.get(row.path, ("", ()))
            row = row._replace(split=row.split or split_of_folder)

            identity = row.name, span.seconds if span else None
            first_line, first = rows.setdefault(identity, (line, listed._replace(row=row)))
            if folded(repr(first.row)) != folded(repr(row)):
                raise InputError(f"lines {first_line} and {line} disagree about {row.path}")

        paths = {listed.row.path for _, listed in rows.values()}
        if recordings and rows and paths.isdisjoint(locator.names):
            line, listed = next(iter(rows.values()))
            example = f"{listed.row.path} in line {line}"
            raise InputError(
                f"none of its paths, such as {example}, leads to a recording. Give each path from "
                f"the table's own folder. One recording that was found is {min(locator.names)}"
            )
    return Labels([listed for _, listed in rows.values()], table.unused_headings())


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


class _Locator:
    """Finds the recordings that the cells of a table in `folder` name."""

    def __init__(self, folder: PurePosixPath, recordings: Sequence[Source]) -> None:
        self.folder = folder
        self.names = {source.name for source in recordings}
        self._loose_names = _loose_names(recordings)

    def as_written(self, cell: str) -> str:
        """Return the path from the root that a cell gives, whether or not anything is there."""
        return posixpath.normpath(self.folder / cell.replace("\\", "/"))

    def find(self, cell: str) -> str | None:
        """Return the name of the recording that a cell leads to, or None."""
        if self.as_written(cell) in self.names:
            return self.as_written(cell)

        path = cell.replace("\\", "/")
        paths = [path] if path else []
        if ABSOLUTE_PATH.match(path) or ANNOTATED_SUFFIX.search(path):
            # It is a path on the annotator's machine, of which only the end holds here.
            parts = ANNOTATED_SUFFIX.sub("", path).split("/")
            paths += ["/".join(parts[start:]) for start in range(len(parts))]

        found = (self._loose_names.get(folded(self.as_written(each))) for each in paths)
        return next(filter(None, found), None)

    def only_recording(self) -> str:
        """Return the path from `folder` of the one recording in it, or raise InputError."""
        below = [name for name in self.names if PurePosixPath(name).is_relative_to(self.folder)]
        if len(below) > 1:
            raise InputError(
                f"it has no column path, and {len(below)} recordings lie beside it. Add that "
                "column, with the file of each row"
            )
        # With none, the raw files are gone, and a cache may stand in.
        return str(PurePosixPath(below[0]).relative_to(self.folder)) if below else "."


def _loose_names(recordings: Sequence[Source]) -> dict[str, str]:
    """Return the recordings' names by the other ways, all folded, in which a table may give them.

    A table may name the take that holds a folder of depth frames or of Ultralytics' `labels`, leave
    out a suffix where that is not ambiguous, and use any letter case.
    """
    names = {}
    for source in recordings:
        if DEPTH_FOLDER.fullmatch(source.stem) or source.stem == "labels":
            names[folded(str(PurePosixPath(source.name).parent))] = source.name

    bare = {source.name: folded(source.name).removesuffix(source.suffix) for source in recordings}
    counts = Counter(bare.values())
    names |= {short: name for name, short in bare.items() if counts[short] == 1}

    return names | {folded(source.name): source.name for source in recordings}


def _rows_of(table: LabelTable, locator: _Locator) -> Iterator[tuple[int, ListedRow]]:
    """Yield the number and the row of each line, and leave the table with its unused columns."""
    pair_events(table)
    labels, subjects = table.take_labels(), table.take_subjects()
    spans = take_spans(table)
    paths = table.take_paths(locator.find)
    if paths is None:  # ELAN's export of one file does not name that file
        paths = [locator.only_recording()] * len(labels)
    sides = table.take_sides(labels)

    lines = zip(table.numbers, paths, labels, subjects, sides, spans, strict=True)
    for line, cell, label, subject, side, span in lines:
        if not cell:
            raise InputError(f"line {line} has no path")
        row = Row(locator.find(cell) or locator.as_written(cell), label, subject, side)
        if span and span.frames:
            row = row._replace(start=span.frames[0], end=span.frames[1])
        yield line, ListedRow(row, span=span)


def _read_table(source: Source) -> LabelTable:
    """Return the lines below the header. Titles may precede that."""
    with opened(source, LABEL_SUFFIXES, MAX_TABLE_BYTES) as file:
        if source.suffix in WORKBOOK_SUFFIXES:
            read = read_workbook(file, is_wanted=lambda head: any(map(_is_header, head)))
        else:
            read = read_lines(file)
        lines = [Line(number, [as_written(c.strip()) for c in cells]) for number, cells in read]

    for position, line in enumerate(lines):
        if _is_header(line):
            return LabelTable(line.cells, lines[position + 1 :])
    raise InputError("it has no header row with the columns path and label")


def _is_header(line: Line) -> bool:
    """Return whether a line names a column of labels, and one of paths or of times."""
    keys = [key_of_heading(cell) for cell in line.cells]
    if not any(is_headed(key, LABEL_HEADINGS) for key in keys):
        return False
    return any(is_headed(key, PATH_HEADINGS) for key in keys) or any(map(is_about_time, line.cells))
