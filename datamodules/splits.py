"""Deciding which side each row is on. Adding or removing a row never moves another.

Where the data gives no split, one is made at random: by a hash of each subject or recording, and
not by a seed. The sides that come of it are remembered beside the caches, and in checkpoints.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from datamodules.cache import key_of
from datamodules.description import Description
from datamodules.errors import some
from datamodules.files import write_whole
from datamodules.listing.rows import ProtocolName, Row, Side, distinct, folded, subject_key

HELD_OUT_SHARE = 1 / 5  # of the subjects or the recordings, in a random split

RandomSides = Mapping[str, Side]  # by `subject_name` or by `recording_name`


class Sides(NamedTuple):
    """The split of a data set.

    Attributes:
        of_rows: The side of each row, or None if it is left out.
        random: The sides that nobody gave, and that were chosen at random.
        note: Tells the user what was decided for them.
    """

    of_rows: Sequence[Side | None]
    random: RandomSides
    note: str = ""


def split_rows(
    rows: Sequence[Row], dataset: Description, protocol: ProtocolName, earlier: RandomSides
) -> Sides:
    """Return the side of each row. No unlabelled recording of a test subject is trained on.

    Args:
        earlier: Sides that have been chosen at random before, and that stay.
    """
    if not dataset.is_custom:
        return Sides([_by_protocol(row, dataset, protocol) for row in rows], random={})
    if dataset.train_subjects or dataset.test_subjects:
        return _by_listed_subjects(rows, dataset)
    if any(row.split == "test" for row in rows):
        return _by_given_splits(rows)

    subjects = {subject_name(row.subject) for row in rows if row.label and row.subject}
    if len(subjects) > 1 or subjects & earlier.keys():
        return _random_by_subject(rows, subjects, earlier)
    return _random_by_recording(rows, earlier)


def side_of(is_tested: bool) -> Side:
    """Return "test" or "train"."""
    return "test" if is_tested else "train"


def subject_name(subject: str) -> str:
    """Return the name under which a subject's random side is remembered."""
    return f"subject {subject_key(subject)}"


def recording_name(row: Row) -> str:
    """Return the name under which a recording's random side is remembered.

    It has the path from the class's folder on, without a suffix, so that neither a new folder
    around the data nor another file format changes it. The spans of one file share it.
    """
    parts = PurePosixPath(folded(row.path)).parts
    label = folded(str(row.label))
    if row.is_one_action and label in parts:
        parts = parts[parts.index(label) :]
    path = re.sub(r"\.[a-z][a-z\d]*$", "", "/".join(parts))
    return f"recording {path} {subject_key(row.subject)}".rstrip()


def recall_sides(home: Path, root: str) -> dict[str, Side]:
    """Return the random sides that are remembered for a root, in the folder of the caches."""
    with suppress(OSError, ValueError):
        return json.loads(_sides_path(home, root).read_bytes())
    return {}


def remember_sides(home: Path, root: str, sides: RandomSides) -> None:
    """Add to a root's random sides, so that a recording that goes and comes back keeps its own."""
    known = recall_sides(home, root)
    if sides.keys() - known.keys():
        with suppress(OSError):  # a cache may be read-only
            write_whole(_sides_path(home, root), json.dumps({**sides, **known}).encode())


def _sides_path(home: Path, root: str) -> Path:
    return home / f"split-{key_of(root)}.json"


def _by_protocol(row: Row, dataset: Description, protocol: ProtocolName) -> Side:
    if row.split or not row.identity:
        return side_of(row.split == "test")
    is_trained = {
        "xsub": row.subject in dataset.trained_subjects,
        "xview": row.identity.camera in dataset.train_cameras,
        "xset": row.identity.setup in dataset.train_setups,
    }
    return side_of(not is_trained[protocol])


def _by_listed_subjects(rows: Sequence[Row], dataset: Description) -> Sides:
    """Split by the description's lists of subjects. A list that is empty holds everyone else."""
    subjects = [subject_key(row.subject) for row in rows]
    everyone = set(subjects) - {""}
    trained = dataset.trained_subjects or everyone - dataset.tested_subjects
    tested = dataset.tested_subjects or everyone - trained

    listed = trained | tested
    sides = [side_of(subject in tested) if subject in listed else None for subject in subjects]
    ignored = sides.count(None)
    note = f"Ignoring {ignored} recordings, whose subjects are in neither split."
    return Sides(sides, random={}, note=note if ignored else "")


def _by_given_splits(rows: Sequence[Row]) -> Sides:
    """Split as the rows say. A row that does not say goes with its subject."""
    tested = {subject_key(row.subject) for row in rows if row.split == "test"} - {""}

    def is_tested(row: Row) -> bool:
        return row.split == "test" if row.split else subject_key(row.subject) in tested

    return Sides([side_of(is_tested(row)) for row in rows], random={})


def _random_by_subject(
    rows: Sequence[Row], subjects: Collection[str], earlier: RandomSides
) -> Sides:
    """Hold out some of the `subjects`, who are given by their `subject_name`."""
    # Someone who was once the only subject was split by recording. Those recordings keep their
    # sides, and that person counts as trained on.
    split_before = [row for row in rows if row.subject and recording_name(row) in earlier]
    kept = {name: earlier[name] for name in map(recording_name, split_before)}
    settled: dict[str, Side] = {subject_name(row.subject): "train" for row in split_before}
    random = _choose_sides(subjects, {**settled, **earlier}) | kept

    def side_of_subject(row: Row) -> Side:
        return random.get(subject_name(row.subject), "train")

    sides = [kept.get(recording_name(row), side_of_subject(row)) for row in rows]
    held_out = distinct(row.subject for row in rows if side_of_subject(row) == "test")
    note = f"No test split is given, so these subjects are held out: {some(held_out, 20)}."
    if not all(row.subject for row in rows):
        note += " Recordings of no known subject are trained on."
    return Sides(sides, random, note)


def _random_by_recording(rows: Sequence[Row], earlier: RandomSides) -> Sides:
    """Hold out some recordings of each class. Files with several actions count as one class."""
    groups = defaultdict(set)
    for row in rows:
        if row.label:
            group = folded(str(row.label)) if row.is_one_action else ""
            groups[group].add(recording_name(row))

    random: dict[str, Side] = {}
    for names in groups.values():
        random |= _choose_sides(names, earlier)

    sides = [random.get(recording_name(row), "train") for row in rows]
    note = (
        "No test split is given, so about a fifth of each class is held out. "
        "The score will flatter the model if people recur."
    )
    return Sides(sides, random, note if random else "")


def _choose_sides(names: Collection[str], earlier: RandomSides) -> dict[str, Side]:
    """Return a side for each name, in sorted order.

    A name that has no `earlier` side is held out by its hash alone, except that at least one name
    and at most a third of them are.
    """
    sides = {name: earlier[name] for name in names if name in earlier}
    held_out = list(sides.values()).count("test")
    max_held_out = (len(names) + 1) // 3

    for name in sorted(set(names) - sides.keys(), key=_chance):
        is_wanted = held_out == 0 or _chance(name) < HELD_OUT_SHARE
        if is_wanted and held_out < max_held_out:
            sides[name] = "test"
            held_out += 1
        else:
            sides[name] = "train"
    return dict(sorted(sides.items()))


def _chance(name: str) -> float:
    """Return a number from 0 to 1 that depends on the name alone."""
    digest = hashlib.sha256(name.encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48
