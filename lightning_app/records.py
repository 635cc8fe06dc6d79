"""Reading and writing the CSV files of runs and tables, in which users' names stay text."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from datamodules.errors import InputError
from datamodules.files import as_text, as_written, write_whole


def write_records(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    """Write a CSV file with a column for each key that any of the records has."""
    columns = list(dict.fromkeys(name for record in records for name in record))
    rows = [[record.get(name) for name in columns] for record in records]
    write_rows(path, [columns, *rows])


def read_records(path: Path) -> list[dict[str, str]]:
    header, *rows = read_rows(path)
    return [dict(zip(header, row, strict=True)) for row in rows]


def read_metrics(path: Path) -> list[dict[str, float]]:
    """Return the records of a CSV file of numbers, without their empty cells."""
    return [{name: float(cell) for name, cell in row.items() if cell} for row in read_records(path)]


def write_rows(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    write_whole(path, rows_as_bytes(rows))


def rows_as_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    """Return the content of a CSV file."""
    text = StringIO()
    csv.writer(text).writerows([as_text(cell) for cell in row] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def read_rows(path: Path) -> list[list[str]]:
    """Return the rows of a CSV file that are not empty. Raise InputError if it is not UTF-8."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.reader(file) if row]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a CSV file in UTF-8") from error
    return [[as_written(cell) for cell in row] for row in rows]
