"""What the columns of a `labels.csv` mean, by their headings and their cells.

Each `take_...` method of a `LabelTable` finds the columns of one meaning, and marks them as used.
Where several columns have one meaning, they must agree.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from datamodules.errors import InputError
from datamodules.formats.csv_rows import MISSING, Line
from datamodules.listing.rows import folded, subject_key

# These patterns match a column's `key`. In a tuple, an earlier one outranks the later ones.
_ID = "s?(id|no|nr|num|number|name|code|idx|index)?"
PATH_HEADINGS = (
    "path",
    r"\w*(file|path|folder|dir|directory)s?(name|path)?|source|name|id"
    f"|(video|recording|clip|sample|sequence|seq|take|media|observation|session|trial){_ID}",
)
LABEL_HEADINGS = (
    "label",
    f"(action|activity|gesture|behaviou?r|class|true|gt)?(label|class){_ID}|classes"
    f"|(action|activity|gesture)(type)?{_ID}|behaviou?r{_ID}",
    f"(category|exercise|movement|motion|task|event|annotation|sign|gloss|target){_ID}",
)
SUBJECT_HEADING = (
    "(test|study)?(subject|subj|sub|sbj|participant|person|people|performer|actor|user|patient"
    f"|volunteer|individual|signer|speaker|athlete|player|worker|child|student){_ID}|[psu]id|who"
)
SPLIT_HEADING = f"((data|dataset|cv|traintest)?(split|partition|subset|fold)|set){_ID}|traintest"
FLAG_HEADING = "(is|in|for|usefor)?(?P<side>train(ing)?|test(ing)?|val(idation)?|holdout)(set)?"

SIDE_WORDS = {
    "train": "train|training|trainval|trn|tr",
    "test": "test|testing|tst|te|holdout|heldout",
    "val": "val|valid|validation|validate|dev|devel|development",
    "eval": "eval|evaluation",  # the test split, unless there is another
}
FLAG_WORDS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", ""), False),
}
NO_LABEL = ("na", "n/a", "#n/a", "nan")  # "none" may well be a class
NO_SUBJECT = (*MISSING, "no focal subject")  # as BORIS writes
NO_SIDE = (*MISSING, "unlabelled", "unlabeled")


class Column(NamedTuple):
    """A column of a table: its `position` from 0, its `heading`, and a cell for each line."""

    position: int
    heading: str
    cells: Sequence[str]

    @property
    def key(self) -> str:
        """The heading's letters and digits in lower case: `Subject_ID` gives `subjectid`."""
        return key_of_heading(self.heading)

    @property
    def filled(self) -> list[str]:
        """The cells that have a value."""
        return [cell for cell in self.cells if cell.casefold() not in MISSING]


def key_of_heading(heading: str) -> str:
    """Return the letters and the digits of a heading or a cell, in lower case."""
    return re.sub(r"[\W_]", "", heading.casefold())


def is_headed(key: str, patterns: Sequence[str]) -> bool:
    """Return whether a heading's key matches any of the patterns."""
    return any(re.fullmatch(pattern, key) for pattern in patterns)


class LabelTable:
    """The lines below a table's header, by column.

    Attributes:
        numbers: The number in the file of each line.
        unused: The columns that nothing has taken yet.
    """

    def __init__(self, header: Sequence[str], lines: Sequence[Line]) -> None:
        for line in lines:
            if any(line.cells[len(header) :]):
                raise InputError(f"line {line.number} has more cells than the header")

        padded = [line.cells + [""] * (len(header) - len(line.cells)) for line in lines]
        self.numbers = [line.number for line in lines]
        self.unused = [
            Column(position, heading, [cells[position] for cells in padded])
            for position, heading in enumerate(header)
        ]

    def headed(self, *patterns: str) -> list[Column]:
        """Return the unused columns that match the first of the patterns that any matches."""
        for pattern in patterns:
            if found := [column for column in self.unused if re.fullmatch(pattern, column.key)]:
                return found
        return []

    def take(self, columns: Sequence[Column]) -> None:
        """Mark columns as used."""
        taken = {column.position for column in columns}
        self.unused = [column for column in self.unused if column.position not in taken]

    def unused_headings(self) -> list[str]:
        """Return what to call each unused column, except those with no heading and no value."""
        return [
            column.heading or f"column {column.position + 1}"
            for column in self.unused
            if column.heading or column.filled
        ]

    def take_labels(self) -> list[str]:
        """Return each line's class, or "" if it has none. Names are preferred to numbers."""
        columns = self.headed(*LABEL_HEADINGS)
        columns = [column for column in columns if column.filled] or columns
        names = [[_name_in(cell, NO_LABEL) for cell in column.cells] for column in columns]
        self._require_same_groups(columns, names, "label", folded)

        self.take(columns)
        return min(names, key=lambda labels: "".join(labels).isdigit())

    def take_subjects(self) -> list[str]:
        """Return who performs in each line, or "" where that is not given."""
        self.take([column for column in self.headed("subject") if not column.filled])
        columns = [column for column in self.headed(SUBJECT_HEADING) if column.filled]
        if not columns:
            return [""] * len(self.numbers)

        columns.sort(key=lambda column: column.key != "subject")
        names = [[_name_in(cell, NO_SUBJECT) for cell in column.cells] for column in columns]
        self._require_same_groups(columns, names, "subject", subject_key)
        self.take(columns)
        return names[0]

    def take_paths(self, locate: Callable[[str], str | None]) -> Sequence[str] | None:
        """Return the cells of the column that leads to the most recordings, if there is a column.

        Args:
            locate: Returns the name of the recording that a cell leads to, or None.
        """
        columns = self.headed(*PATH_HEADINGS)
        if not columns:
            return None

        located = [[locate(cell) for cell in column.cells] for column in columns]
        best = min(range(len(columns)), key=lambda index: located[index].count(None))
        for column, names in zip(columns, located, strict=True):
            is_rival = any(names) and names.count(None) == located[best].count(None)
            if is_rival or column.key == "path":
                self.require_same([columns[best], column], [located[best], names], "path")
                self.take([column])

        self.take([columns[best]])
        return columns[best].cells

    def take_sides(self, labels: Sequence[str]) -> list[str]:
        """Return each line's side: "train", "val", "test", or "" where none is given.

        A column that holds sides is found by its cells, whatever its heading. Take the paths, the
        labels and the subjects first, because one of those may well be called "test".
        """
        self.take([column for column in self.headed("split") if not column.filled])
        columns = [column for column in self.unused if _is_flag(column) or _holds_sides(column)]
        if not columns:  # then `set` is not the number of a set of exercises
            columns = [column for column in self.headed(SPLIT_HEADING) if column.filled]
        if not columns:
            return [""] * len(self.numbers)

        sides = [self._sides_in(column, labels) for column in columns]
        self.require_same(columns, sides, "split")
        self.take(columns)
        for number, label, side in zip(self.numbers, labels, sides[0], strict=True):
            if label and not side and any(sides[0]):
                raise InputError(f"line {number} has no {columns[0].heading}, and others have one")
        return sides[0]

    def require_same(
        self, columns: Sequence[Column], values: Sequence[Sequence[object]], meaning: str
    ) -> None:
        """Refuse columns of one meaning whose `values`, a list for each, differ in any line."""
        for column, others in zip(columns[1:], values[1:], strict=True):
            for number, first, other in zip(self.numbers, values[0], others, strict=True):
                if first != other:
                    raise disagreement(columns[0], column, meaning, number)

    def _require_same_groups(
        self,
        columns: Sequence[Column],
        names: Sequence[Sequence[str]],
        meaning: str,
        compared_as: Callable[[str], str],
    ) -> None:
        """Refuse columns unless each name in one always goes with the same name in the others."""
        groups = []
        for of_column in names:
            ranks = {"": 0}
            groups.append([ranks.setdefault(compared_as(name), len(ranks)) for name in of_column])
        self.require_same(columns, groups, meaning)

    def _sides_in(self, column: Column, labels: Sequence[str]) -> list[str]:
        """Return the side that each cell of a column names, or flags."""
        if _is_flag(column):
            return _flagged_sides(column, labels)

        sides = []
        for number, cell in zip(self.numbers, column.cells, strict=True):
            side = "" if cell.casefold() in NO_SIDE else _side_named(cell)
            if side is None:
                raise InputError(
                    f"line {number}: the split is train or test, not {cell}. If the column "
                    f"{column.heading} is no split, rename or remove it"
                )
            sides.append(side)

        evaluation = "val" if "test" in sides else "test"
        return [evaluation if side == "eval" else side for side in sides]


def disagreement(one: Column, other: Column, meaning: str, line: int) -> InputError:
    """Return the error for two columns that have one meaning, and differ in a line."""
    return InputError(
        f"the columns {one.heading} and {other.heading} both give the {meaning}, and disagree in "
        f"line {line}. Remove one"
    )


def _name_in(cell: str, blanks: Sequence[str]) -> str:
    """Return the name in a cell, or nothing if the cell holds one of the words for a blank."""
    name = " ".join(cell.split())  # a no-break space must not make another name
    return "" if name.casefold() in blanks else name


def _side_named(cell: str) -> str | None:
    """Return the key in `SIDE_WORDS` that a cell such as `Training set` stands for, or None."""
    word = re.sub("(set|data|split)$", "", key_of_heading(cell))
    return next((side for side, words in SIDE_WORDS.items() if re.fullmatch(words, word)), None)


def _holds_sides(column: Column) -> bool:
    """Return whether a column's cells name sides, even if some of them cannot be understood."""
    cells = {cell.casefold() for cell in column.cells} - set(NO_SIDE)
    if cells and cells != {"valid"} and all(map(_side_named, cells)):
        return True

    # Two words, as in `xsub_train`, may still be a side. More are a remark or a path.
    split_cells = [re.findall(r"[a-z]+", cell) for cell in cells]
    sides = {_side_named(word) for words in split_cells if len(words) <= 2 for word in words}
    return "train" in sides and bool(sides & {"test", "val", "eval"})


def _is_flag(column: Column) -> bool:
    """Return whether a column such as `is_test` says yes or no to the side in its heading."""
    is_named = re.fullmatch(FLAG_HEADING, column.key)
    is_boolean = all(cell.casefold() in FLAG_WORDS for cell in column.cells)
    return bool(is_named and is_boolean and column.filled)


def _flagged_sides(column: Column, labels: Sequence[str]) -> list[str]:
    """Return the sides that a flag gives. A line with neither a flag nor a label has none."""
    heading = re.fullmatch(FLAG_HEADING, column.key)
    assert heading is not None
    flagged = _side_named(heading["side"])
    assert flagged is not None
    other = "test" if flagged == "train" else "train"

    sides = [flagged if FLAG_WORDS[cell.casefold()] else other for cell in column.cells]
    return [
        side if cell or label else ""
        for side, cell, label in zip(sides, column.cells, labels, strict=True)
    ]
