"""CSV files as spreadsheets save them."""

import csv
from io import StringIO
from typing import IO

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
DELIMITERS = ";\t, "  # in this order, because a decimal comma goes with a semicolon


def read_rows(file: IO[bytes]) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, after its line number. Cells lose the spaces round them."""
    text = file.read().decode("utf-8-sig")
    lines = [line for line in text.splitlines() if line.strip()][:20]
    delimiter = max(DELIMITERS[:-1], key=lambda sign: sum(sign in line for line in lines))
    if not any(delimiter in line for line in lines):
        delimiter = DELIMITERS[-1]
    reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line, cells) for line, cells in rows if any(cells)]
