"""The columns of a `labels.csv` that say when an action starts and ends, and in which unit."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from datamodules.errors import InputError
from datamodules.formats.csv_rows import MISSING
from datamodules.listing.columns import (
    LABEL_HEADINGS,
    PATH_HEADINGS,
    SUBJECT_HEADING,
    Column,
    LabelTable,
    disagreement,
    is_headed,
)
from datamodules.listing.rows import WrittenSpan

# A heading is one edge, with any of the other words below, in any order.
EDGE_WORDS = {
    **dict.fromkeys(("start", "starts", "begin", "beginning", "onset", "from", "first"), "start"),
    **dict.fromkeys(("end", "ends", "stop", "finish", "offset", "to", "until", "last"), "end"),
    **dict.fromkeys(("duration", "dur", "length"), "duration"),
}
UNIT_WORDS = {  # a heading's first unit counts, so that ELAN's "ss.msec" is seconds
    **dict.fromkeys(("frame", "frames", "frm", "image"), "frames"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "hh", "mm", "ss"), "seconds"),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), "milliseconds"),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), "minutes"),
}
TIME_WORDS = ("time", "timestamp", "t")  # seconds, unless a unit is named as well
OTHER_WORDS = (
    *("in", "of", "at", "id", "idx", "index", "no", "nr", "num", "number", "fff"),
    *("action", "activity", "gesture", "label", "event", "segment", "span", "clip"),
)
KNOWN_WORDS = sorted([*EDGE_WORDS, *UNIT_WORDS, *TIME_WORDS, *OTHER_WORDS], key=len, reverse=True)
KNOWN_WORD = re.compile("|".join(KNOWN_WORDS))

# These words say that a column is an edge even beside unknown ones, unlike "distance to camera".
SURE_EDGE = re.compile(r"(start|begin|end|stop|finish|onset)(s|ed|ing|ning)?")
OTHER_SPAN_HEADING = re.compile(r"(t|time|frame)?(in|out)(point)?|(t|time|frame)([012]|min|max)")
RANGE_HEADING = re.compile(r"(time|frame)?(s|span|range|interval|segment)?")
RATE_HEADING = "fps(frames)?|framerate"

SECONDS_IN = {"seconds": 1.0, "milliseconds": 0.001, "minutes": 60.0}
MAX_DIFFERENCE = 0.02  # seconds, between two columns that give one time
NUMBER = r"\d+([.,]\d*)?([eE][-+]?\d\d?)?|[.,]\d+"
CLOCK_TIME = r"(\d+:)?\d+:[0-5]?\d([.,]\d+)?"
TIME = re.compile(f"{NUMBER}|{CLOCK_TIME}")
TIME_RANGE = re.compile(rf"\W?({TIME.pattern}) ?(-|\N{{EN DASH}}|to|\.\.|, ) ?({TIME.pattern})\W?")
GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
NAME_THE_UNIT = "Name the unit in the header, as in start_frame, start (s) or start (ms)"


class SpanColumn(NamedTuple):
    """A column with its `edge` (start, end or duration) and its `unit`, or "" if it names none."""

    column: Column
    edge: str
    unit: str


def is_about_time(heading: str) -> bool:
    """Return whether a heading is that of an edge of a span, or of an event's time."""
    return _span_column(Column(0, heading, ())) is not None or _words(heading)[:1] == ["time"]


def take_spans(table: LabelTable) -> list[WrittenSpan | None]:
    """Return each line's span, or None for a line that labels its whole file.

    Raises:
        InputError: A column looks like an edge of a span and cannot be used, or a cell is wrong.
    """
    columns = _span_columns(table)
    if not columns:
        return [None] * len(table.numbers)

    is_unit_named = any(each.unit for each in columns if each.edge != "duration")
    columns = _with_units(columns)
    in_frames = _complete([each for each in columns if each.unit == "frames"])
    in_time = _complete([each for each in columns if each.unit != "frames"])
    table.take([each.column for each in (*in_frames, *in_time)])
    rates = _take_rates(table) if in_time else [None] * len(table.numbers)

    spans: list[WrittenSpan | None] = []
    for index, (line, rate) in enumerate(zip(table.numbers, rates, strict=True)):
        counted, seconds = _interval(in_frames, index, line), _interval(in_time, index, line)
        frames = (int(counted[0]), int(counted[1])) if counted else None
        may_be_seconds = not is_unit_named and not seconds
        span = WrittenSpan(line, frames, seconds, rate, may_be_seconds)
        spans.append(span if frames or seconds else None)
    return spans


def pair_events(table: LabelTable) -> None:
    """Join the lines of a table that has one for each START and each STOP, as BORIS exports."""
    statuses = [column for column in table.unused if _holds_statuses(column)]
    times = [column for column in table.unused if _is_event_time(column.heading)]
    if not (statuses and times):
        return

    headings = (*PATH_HEADINGS, *LABEL_HEADINGS, SUBJECT_HEADING)
    naming = [column.cells for column in table.unused if is_headed(column.key, headings)]
    begun: dict[tuple[str, ...], int] = {}
    stops: dict[int, int] = {}  # by the index of the line that starts an action
    for index, status in enumerate(statuses[0].cells):
        action = tuple(cells[index] for cells in naming)
        due = "stop" if action in begun else "start"
        if status.casefold() != due:
            raise InputError(f"line {table.numbers[index]} is {status}, where {due.upper()} is due")
        if due == "start":
            begun[action] = index
        else:
            stops[begun.pop(action)] = index
    if begun:
        raise InputError(f"the action in line {table.numbers[min(begun.values())]} has no STOP")

    status_column, time = statuses[0], times[0]
    table.take([status_column, time])
    table.numbers = [table.numbers[index] for index in stops]
    table.unused = [
        *(column._replace(cells=[column.cells[i] for i in stops]) for column in table.unused),
        Column(time.position, f"start {time.heading}", [time.cells[i] for i in stops]),
        Column(
            status_column.position, f"stop {time.heading}", [time.cells[i] for i in stops.values()]
        ),
    ]


def _holds_statuses(column: Column) -> bool:
    words = {cell.casefold() for cell in column.cells}
    return "start" in words and words <= {"start", "stop", "point"}


def _is_event_time(heading: str) -> bool:
    """Return whether a heading is one such as `Time`, `time (ms)` or `frame`."""
    words = _words(heading)
    names_a_moment = any(word in (*TIME_WORDS, "frame") for word in words)
    return names_a_moment and all(word in UNIT_WORDS or word in TIME_WORDS for word in words)


# Headings


def _words(heading: str) -> list[str]:
    """Return a heading's words in lower case. `StartFrame` and `startframe` are two each."""
    words = []
    for word in re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).casefold()):
        parts = KNOWN_WORD.findall(word)
        words += parts if "".join(parts) == word else [word]
    return words


def _span_column(column: Column) -> SpanColumn | None:
    """Return a column's edge and unit, if its heading is made of one edge and known words."""
    words = _words(column.heading)
    edges = [EDGE_WORDS[word] for word in words if word in EDGE_WORDS]
    if len(edges) != 1 or not set(words) <= set(KNOWN_WORDS):
        return None

    units = [UNIT_WORDS[word] for word in words if word in UNIT_WORDS]
    units += ["seconds" for word in words if word in TIME_WORDS]
    return SpanColumn(column, edges[0], units[0] if units else "")


def _span_columns(table: LabelTable) -> list[SpanColumn]:
    """Return the columns that give the spans, and refuse any other that looks as if it did."""
    found = []
    for column in table.unused:
        cells, words = column.filled, _words(column.heading)
        is_sure = any(map(SURE_EDGE.fullmatch, words))
        has_times = any(map(TIME.fullmatch, cells))
        is_zero = all(re.fullmatch("[0.,:]+", cell) for cell in cells)

        if span_column := _span_column(column):
            is_idle_offset = is_zero and "offset" in words  # BORIS has a "Time offset (s)"
            if not cells and is_sure:
                table.take([column])
            elif (is_sure or has_times) and not is_idle_offset:
                found.append(span_column)
        elif _looks_like_span(column, is_sure) and not is_zero:
            raise _unclear_edge(column)

    if any(each.edge != "duration" for each in found):
        return found

    # With no start, a duration is the length of a whole recording, unless a time goes with it.
    times = [column for column in table.unused if _is_event_time(column.heading) and column.filled]
    if found and times and all(map(TIME.fullmatch, times[0].filled)):
        raise _unclear_edge(times[0])
    return []


def _unclear_edge(column: Column) -> InputError:
    return InputError(
        f"the column {column.heading} looks like the start or the end of a span. If it is, use the "
        "columns start_frame and end_frame, or start (s) and end (s). If not, rename it"
    )


def _looks_like_span(column: Column, names_an_edge: bool) -> bool:
    if names_an_edge or OTHER_SPAN_HEADING.fullmatch(column.key):
        return all(map(TIME.fullmatch, column.filled))
    return bool(RANGE_HEADING.fullmatch(column.key)) and any(
        map(TIME_RANGE.fullmatch, column.filled)
    )


def _with_units(columns: Sequence[SpanColumn]) -> list[SpanColumn]:
    """Return the columns, with a unit for those that name none.

    A lone edge has its partner's unit. Otherwise whole numbers are frames, and others seconds.
    """
    unnamed = [each for each in columns if not each.unit]
    edges = {each.edge for each in unnamed}
    has_whole_span = "start" in edges and len(edges) > 1
    partners = {each.unit for each in columns if each.unit and each.edge != "duration"}

    if len(partners) == 1 and not has_whole_span:
        [unit] = partners
    else:
        # A duration beside an end is not used, and may have any unit.
        used = [each for each in unnamed if each.edge != "duration" or "end" not in edges]
        cells = [cell for each in used for cell in each.column.filled]
        is_whole = all(re.fullmatch(r"\d+([.,]0*)?", cell) for cell in cells)
        unit = "frames" if is_whole else "seconds"

    countable = [each for each in columns if each.unit != "seconds" and each.edge != "duration"]
    _require_no_grouped_digits([each.column for each in countable])
    return [each._replace(unit=each.unit or unit) for each in columns]


def _require_no_grouped_digits(columns: Sequence[Column]) -> None:
    """Refuse numbers such as 950 and 1,200, where the comma may be a decimal one or not."""
    cells = [cell for column in columns for cell in column.filled]
    grouped = [cell for cell in cells if GROUPED_DIGITS.fullmatch(cell)]
    small = [cell for cell in cells if re.fullmatch(r"\d{1,3}", cell)]
    if grouped and small and len(grouped) + len(small) == len(cells):
        raise InputError(
            f"{grouped[0]} may have a thousands separator. Save the numbers without one or, if "
            "they are seconds, call the columns start (s) and end (s)"
        )


def _complete(columns: Sequence[SpanColumn]) -> list[SpanColumn]:
    """Return those of one unit's columns that make a span: starts, with ends or else durations."""
    starts, ends, durations = (
        [each for each in columns if each.edge == edge] for edge in ("start", "end", "duration")
    )
    if starts and not (ends or durations):
        heading = starts[0].column.heading
        raise InputError(f"the column {heading} has no end or duration in the same unit")
    if ends and not starts:
        raise InputError(f"the column {ends[0].column.heading} has no start in the same unit")
    return [*starts, *(ends or durations)] if starts else []


# Cells


def _interval(columns: Sequence[SpanColumn], index: int, line: int) -> tuple[float, float] | None:
    """Return the start and the end in one line, in frames or in seconds, or None if it has none."""
    values: dict[str, tuple[Column, float]] = {}
    for each in columns:
        cell = each.column.cells[index]
        if cell.casefold() in MISSING:
            continue
        value = _parse_time(cell, each, line)
        first_column, first = values.setdefault(each.edge, (each.column, value))
        if abs(value - first) > MAX_DIFFERENCE:
            raise disagreement(first_column, each.column, each.edge, line)

    if not values:
        return None
    if len(values) < 2:
        raise InputError(f"line {line} needs both a start and an end, or neither")

    _, start = values["start"]
    end = values["end"][1] if "end" in values else start + values["duration"][1]
    if start >= end:
        raise InputError(f"line {line}: the start must come before the end")
    return start, end


def _parse_time(cell: str, of: SpanColumn, line: int) -> float:
    """Return the frame number in a cell of frames, and the seconds in any other."""
    complaint = f"line {line}: {of.column.heading} is {cell}"
    if not TIME.fullmatch(cell):
        raise InputError(f"{complaint}, and not a number from 0 or a time such as 1:05.2")

    parts = [float(part) for part in cell.replace(",", ".").split(":")]
    if of.unit == "frames":
        if len(parts) > 1 or not parts[0].is_integer():
            raise InputError(f"{complaint}, and not a frame number. {NAME_THE_UNIT}")
        is_included = "last" in _words(of.column.heading)
        return parts[0] + 1 if is_included else parts[0]

    if len(parts) == 1:
        return parts[0] * SECONDS_IN[of.unit]
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))


def _take_rates(table: LabelTable) -> list[float | None]:
    """Return the frames a second that each line gives for its video, where it gives a number."""
    columns = table.headed(RATE_HEADING)[:1]
    if not columns:
        return [None] * len(table.numbers)

    table.take(columns)
    cells = [cell.replace(",", ".") for cell in columns[0].cells]
    return [float(cell) if re.fullmatch(NUMBER, cell) else None for cell in cells]
