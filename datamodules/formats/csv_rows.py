"""The rows of a table, as spreadsheets and scripts save it: from text to cells, and to numbers.

`read_lines` splits any table into cells. `read_table` then finds where the header ends, asks
`csv_header` what the columns mean, and converts the rows below.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import TextIOWrapper
from itertools import chain, islice
from operator import itemgetter
from typing import IO, NamedTuple

import numpy as np

from datamodules.errors import InputError
from datamodules.formats.csv_header import (
    JOINT_VALUES,
    Columns,
    columns_from_header,
    columns_from_setting,
    columns_from_values,
    is_person_name,
    key_of,
    parse_columns_setting,
)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
NUMBER = re.compile(r"[-+\d.,eE]*\d\.?|nan", re.IGNORECASE)
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
KINECT_TRACKING_STATES = {"nottracked": 0, "inferred": 1, "tracked": 2}
DELIMITERS = ";\t,|"  # the first wins a tie, because decimal commas go with semicolons
SNIFFED_LINES = 50
BLOCK_LINES = 4096  # converted at a time, so that a long table is never in memory as text

SEPARATOR_IN_CELL = re.compile(r"[\s;]+|,\s+|,(?=[^,]*\.)")  # a decimal comma does not match
MAX_HEADER_LINES = 100
MAX_LINES_BEFORE_BODY = 20_000  # a recording may begin with frames in which nobody is seen
MAX_OTHER_VALUES = 64  # a column of an unknown name that has more holds measurements
SUMMARY = re.compile(  # what a spreadsheet or pandas calls a row of statistics below the data
    r"(?i)(mean|average|avg|median|std|sd|stdev|std\.? dev|standard deviation|var|variance|min"
    r"|minimum|max|maximum|range|sum|total|grand total|count|\d\d%)[.:]?"
)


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


class SplitTable(NamedTuple):
    """A table whose header has been read.

    Attributes:
        columns: What its columns mean.
        width: The number of its columns.
        body: The rows below the header, which are read on demand.
    """

    columns: Columns
    width: int
    body: Iterator[Line]


class KeyColumn(NamedTuple):
    """A column that identifies something, such as each row's frame or body.

    Attributes:
        name: What the header calls it.
        values: The column's distinct values, in order of first appearance.
        indices: The index in `values` of each row's value, (rows,).
    """

    name: str
    values: list[str]
    indices: np.ndarray

    def of_rows(self, kept: np.ndarray) -> "KeyColumn":
        """Return the column of the rows that are `kept` (rows,)."""
        return self._replace(indices=self.indices[kept])


class Table(NamedTuple):
    """A table's rows, each of which is a frame, a body, a joint or a point.

    Attributes:
        values: (rows, joints in a row, 3 or 4), as `gather_joints` returns them.
        columns: What the table's columns mean.
        names: The names of the joints, or None if they have none.
        keys: Any of the columns "frame", "time", "body", "joint", "label", "name" and "id".
        others: The further columns that may identify something.
    """

    values: np.ndarray
    columns: Columns
    names: list[str] | None
    keys: dict[str, KeyColumn]
    others: list[KeyColumn]

    def of_rows(self, kept: np.ndarray) -> "Table":
        """Return the table of the rows that are `kept` (rows,)."""
        return self._replace(
            values=self.values[kept],
            keys={key: column.of_rows(kept) for key, column in self.keys.items()},
            others=[column.of_rows(kept) for column in self.others],
        )


def read_table(
    lines: Iterable[Line], setting: str | None, joint_count: int = 0, has_scores: bool = True
) -> Table:
    """Read a table that has a row for each frame, body, joint or point.

    Args:
        lines: All the table's rows, including any header.
        setting: The setting `data.dataset.columns`, which serves if the table has no header.
        joint_count: The number of joints that is expected, or 0 if that is unknown.
        has_scores: If false, columns whose names suggest a score are ignored.
    """
    columns, width, body = split_table(lines, setting, joint_count)
    if not has_scores:
        for joint in columns.joints:
            joint.pop("score", None)
    if set(columns.keys) - {"label"}:  # an empty row is a frame only if nothing numbers the rows
        body = (line for line in body if any(line.cells))

    numeric = [column for joint in columns.joints for column in joint.values()]
    last_numeric = max(numeric)
    titles = dict(columns.titles)
    if columns.clock:
        titles[width] = "time"
    blocks = []
    # For each titled column, the index of each distinct value, and that index for each row.
    distinct: dict[int, dict[str, int]] = {column: {} for column in titles}
    indices: dict[int, list[int]] = {column: [] for column in titles}
    body = _without_summary(body, columns)
    while block := list(islice(body, BLOCK_LINES)):
        for number, cells in block:
            if len(cells) <= last_numeric or any(map(str.strip, cells[width:])):
                raise InputError(f"line {number} has {len(cells)} values, not {width}")
            cells.extend([""] * (width - len(cells)))
            if columns.clock:
                parts = [cell.strip().removesuffix(".0") for cell in cells[columns.clock]]
                cells[width:] = [":".join(parts) if all(parts) else ""]
        blocks.append(gather_joints(parse_numbers(block, numeric), columns, numeric))

        for column, title in list(titles.items()):
            seen = distinct[column]
            for line in block:
                indices[column].append(seen.setdefault(line.cells[column].strip(), len(seen)))
            if len(seen) > MAX_OTHER_VALUES and not (key_of(title) or is_person_name(title)):
                del titles[column]

    read = {
        column: KeyColumn(title, list(distinct[column]), np.array(indices[column]))
        for column, title in titles.items()
    }
    keys = {key: read.pop(column) for key, column in columns.keys.items()}
    if columns.clock:
        keys["time"] = read.pop(width)
    return Table(np.concatenate(blocks), columns, columns.names, keys, list(read.values()))


def _without_summary(body: Iterator[Line], columns: Columns) -> Iterator[Line]:
    """Yield the rows that are no statistics, such as a last row called Mean.

    Such a word names a row if it stands in a column of frames or times, or in a first column that
    otherwise holds numbers.
    """
    first = next(body)
    yield first

    naming = {columns.keys[key] for key in ("frame", "time") if key in columns.keys}
    if NUMBER.fullmatch(first.cells[0]) and columns.keys.get("label") != 0:
        naming.add(0)
    for line in body:
        cells = [line.cells[column].strip() for column in naming if column < len(line.cells)]
        if not any(map(SUMMARY.fullmatch, cells)):
            yield line


def gather_joints(values: np.ndarray, columns: Columns, held: Sequence[int]) -> np.ndarray:
    """Collect each joint's coordinates and score from a table's numbers.

    Args:
        values: Some columns of the table, (rows, len(held)).
        columns: What the table's columns mean.
        held: The index in the table of each column of `values`.

    Returns:
        (rows, joints, 3), or (rows, joints, 4) if any joint has a score. An unseen joint is NaN,
        and z is 0 if the table has none.
    """
    position = {column: index for index, column in enumerate(held)}
    has_scores = any("score" in joint for joint in columns.joints)
    gathered = np.zeros((len(values), len(columns.joints), 4 if has_scores else 3), np.float32)
    for index, joint in enumerate(columns.joints):
        coordinates = values[:, [position[joint[axis]] for axis in "xyz" if axis in joint]]
        gathered[:, index, : coordinates.shape[1]] = coordinates
        if has_scores:
            gathered[:, index, 3] = values[:, position[joint["score"]]] if "score" in joint else 1

        # Some trackers mark a lost joint with -1.
        is_lost = (coordinates == -1).all(1) | np.isnan(coordinates).any(1)
        gathered[is_lost, index] = np.nan
    return gathered


def split_table(lines: Iterable[Line], setting: str | None, joint_count: int = 0) -> SplitTable:
    """Find where a table's header ends, and what its columns mean.

    The arguments are those of `read_table`.
    """
    remaining = iter(lines)
    head, counts = _read_head(remaining)
    if max(counts, default=0) < 2:
        raise InputError("no row holds the numbers of a point or a joint")

    start = _start_of_body(head, counts)
    header = _header_rows(head[:start], len(head[start].cells))
    names = header[-1] if header else []
    body = chain(head[start:], remaining)
    fullest = head[counts.index(max(counts))].cells

    if any(len(_numbers_in_cell(cell)) > 1 for cell in fullest):
        return _split_joint_cells(names, fullest, body, setting)

    if columns := columns_from_header(header):
        width = max(len(names), _width(fullest))
        if width == len(names) + 1:
            raise InputError(f"its rows have {width} values, and its header names {width - 1}")
        return SplitTable(columns, width, body)

    full_rows = [cells for _, cells in head[start:] if len(cells) >= _width(fullest)]
    width = max(_width(cells) for cells in full_rows + header[-1:])
    if setting:
        return SplitTable(columns_from_setting(setting, width), width, body)
    values = np.array([_numbers_or_nan(cells, width) for cells in full_rows])
    return SplitTable(columns_from_values(values, joint_count), width, body)


def _read_head(lines: Iterator[Line]) -> tuple[list[Line], list[int]]:
    """Read rows until some hold a point's numbers.

    Returns:
        The rows that were read, with their cells stripped, and the count of numbers in each.
    """
    head: list[Line] = []
    counts: list[int] = []
    while len(head) < MAX_LINES_BEFORE_BODY:
        block = [
            Line(number, [cell.strip() for cell in cells])
            for number, cells in islice(lines, MAX_HEADER_LINES)
        ]
        head += block
        counts += [_count_numbers(line.cells) for line in block]
        if not block or max(counts[-MAX_HEADER_LINES:]) >= 3:
            break
    return head, counts


def _start_of_body(head: Sequence[Line], counts: Sequence[int]) -> int:
    """Return the index in `head` of the first row of data, given each row's count of numbers."""
    # A title may hold a few numbers too, so begin at the first row that is at least half full.
    enough = max(2, max(counts) / 2)
    start = next(index for index, count in enumerate(counts) if count >= enough)

    # Rows above it are frames without a body if they have no text where it has numbers. The first
    # column is exempt, because it may hold a file's name.
    cells = head[start].cells
    numeric = [column for column in range(1, len(cells)) if _numbers_in_cell(cells[column])] or [0]
    while start > 0:
        above = head[start - 1].cells
        if len(above) < len(head[start].cells) or _is_pandas_header(above):
            break
        if not all(_is_value(above[column]) for column in numeric):
            break
        start -= 1
    return start


def _header_rows(lines: Sequence[Line], width: int) -> list[list[str]]:
    """Return those of the `lines` above a body of this `width` that are no title or comment."""
    header = [cells for _, cells in lines if sum(map(bool, cells)) > 1 and 2 * len(cells) > width]
    if header and header[-1][0] == "#" and len(header[-1]) > width:  # as np.savetxt writes it
        header[-1] = header[-1][1:]
    return header


def _split_joint_cells(
    names: Sequence[str], example: Sequence[str], body: Iterable[Line], setting: str | None
) -> SplitTable:
    """Turn a table whose cells each hold a whole joint into one with a number in each cell.

    Args:
        names: The header's last row, which may be empty. An unnamed last cell is the label.
        example: The cells of a row in which the joints are seen.
        body: The rows below the header.
        setting: The setting `data.dataset.columns`, whose bracketed words may describe a cell.
    """
    repeated = parse_columns_setting(setting).repeated if setting else []
    sizes = [max(len(_numbers_in_cell(cell)), 1) for cell in example[: _width(example)]]
    for column, name in enumerate(names[: len(sizes)]):
        if key_of(name) in ("frame", "time"):  # 1 200 is no joint
            sizes[column] = 1

    titles = []
    for column, size in enumerate(sizes):
        name = names[column] if column < len(names) else ""
        if size > len(JOINT_VALUES):
            raise InputError(f"a cell holds {size} numbers, which are more than one joint has")
        if size > 1:
            words = repeated if len(repeated) == size else JOINT_VALUES[:size]
            titles += [f"{name or column} {word}" for word in words]
        elif not name and column == len(sizes) - 1:
            titles.append("label")
        else:
            titles.append(name)

    def expand(line: Line) -> Line:
        groups = [
            [cell] if size == 1 else (_numbers_in_cell(cell) or [""] * size)
            for cell, size in zip(line.cells, sizes, strict=False)
        ]
        has_extra_cells = any(map(str.strip, line.cells[len(sizes) :]))
        if [len(group) for group in groups] != sizes or has_extra_cells:
            raise InputError(f"line {line.number} does not have the cells of the other lines")
        return Line(line.number, list(chain.from_iterable(groups)))

    columns = columns_from_header([titles])
    assert columns is not None
    return SplitTable(columns, len(titles), map(expand, body))


def _numbers_in_cell(cell: str) -> list[str]:
    """Return the numbers in a cell such as `2.5` or `(0.1, 0.2, 2.5)`, or none if it has text."""
    parts = SEPARATOR_IN_CELL.split(cell.strip("[]() "))
    return parts if all(map(NUMBER.fullmatch, parts)) else []


def _count_numbers(cells: Sequence[str]) -> int:
    """Return how many numbers a row holds, or 0 if it is a header or mostly text."""
    count = sum(len(_numbers_in_cell(cell)) for cell in cells)
    is_text = 2 * count < sum(cell.lower() not in MISSING for cell in cells)
    return 0 if is_text or _is_pandas_header(cells) else count


def _is_pandas_header(cells: Sequence[str]) -> bool:
    """Return whether a row is the header that pandas writes by default: 0, 1, 2 and so on."""
    filled = [cell for cell in cells if cell]
    return len(filled) > 3 and filled == [str(column) for column in range(len(filled))]


def _is_value(cell: str) -> bool:
    """Return whether a cell holds numbers, or the mark of a missing value."""
    return cell.lower() in MISSING or bool(_numbers_in_cell(cell))


def _numbers_or_nan(cells: Sequence[str], width: int) -> np.ndarray:
    """Return a row as (width,), with NaN for each cell that is absent or is not a number."""
    values = np.full(width, np.nan)
    for column, cell in enumerate(cells[:width]):
        with suppress(ValueError):
            values[column] = float(cell.replace(",", "."))
    return values


def _width(cells: Sequence[str]) -> int:
    """Return the number of cells in a row, less the empty one after a trailing delimiter."""
    return len(cells) if cells[-1] else len(cells) - 1
