"""The catalogue: from the entries of an index to each split's recordings, and what is left out."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from datamodules import signatures
from datamodules.cache import key_of
from datamodules.cache.access import OpenCache
from datamodules.cache.index import Entry, Index
from datamodules.cache.shards import Stored
from datamodules.copies import FileSpan, Traces, find_copies
from datamodules.description import Description
from datamodules.errors import InputError, some
from datamodules.listing.rows import (
    WHOLE,
    Identity,
    ProtocolName,
    Row,
    Split,
    Subject,
    distinct,
    folded,
    subject_key,
)
from datamodules.signatures import FRAMES_FACT
from datamodules.splits import RandomSides, Sides, split_rows


class Recording(NamedTuple):
    """A usable recording, or a labelled span of a long one.

    Attributes:
        label: Its class from 0, or -1 if it has none.
        subject: Who performs it, as the files name them. It may be empty.
        position: The index of its entry in the cache's index.
        bodies: How many rows of the encoder's input a clip of it takes.
        digest: The digest of its cleaned content.
    """

    path: str
    label: int
    subject: str
    frames: int
    position: int
    split: Split
    bodies: int = 1
    digest: str = ""


class LeftOut(NamedTuple):
    """A recording that is not used. A copy, or one that shows nobody, is not `bad`."""

    path: str
    reason: str
    bad: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """The recordings of a data set, each in its split. Make one with `Catalogue.of`.

    Attributes:
        unread: Zips and folders that gave no rows.
        earlier_sides: The sides that had been chosen at random before this split was made.
        sides: The side of each row.
        recordings: Ordered by action, subject and trial, whatever the layout of the root.
        left_out: Every file that is named like a recording and is not used.
        copies: The recordings that were left out for giving away a scored one, each with why.
        fingerprint: A digest of the content, the labels and a custom split, in any file format.
    """

    cache: OpenCache
    dataset: Description
    protocol: ProtocolName
    val_subjects: tuple[Subject, ...]
    unread: tuple[LeftOut, ...]
    earlier_sides: RandomSides
    sides: Sides
    recordings: tuple[Recording, ...]
    left_out: tuple[LeftOut, ...]
    copies: Mapping[Recording, str]
    fingerprint: str

    @classmethod
    def of(
        cls,
        cache: OpenCache,
        dataset: Description,
        protocol: ProtocolName,
        val_subjects: Sequence[Subject],
        unread: Sequence[LeftOut],
        earlier_sides: RandomSides,
    ) -> "Catalogue":
        """Split the entries of a cache's index, and leave out the faulty ones and the copies."""
        rows = [entry.row for entry in cache.index.entries]
        sides = split_rows(rows, dataset, protocol, earlier_sides)
        usable, faulty = _sort_out(cache.index, dataset, sides, val_subjects)
        unique, repeated = _without_repeats(usable)

        with_copies = cls(
            cache,
            dataset,
            protocol,
            tuple(val_subjects),
            tuple(unread),
            earlier_sides,
            sides,
            recordings=tuple(unique.values()),
            left_out=(*unread, *faulty, *repeated),
            copies={},
            fingerprint=_fingerprint(unique, rows, sides, dataset),
        )
        return with_copies._without_copies_of_scored()

    def split_again(
        self,
        earlier_sides: RandomSides,
        dataset: Description | None = None,
        val_subjects: Sequence[Subject] | None = None,
    ) -> "Catalogue":
        """Return the catalogue of the same rows with other sides and, if given, other subjects."""
        return Catalogue.of(
            self.cache,
            dataset or self.dataset,
            self.protocol,
            self.val_subjects if val_subjects is None else val_subjects,
            self.unread,
            earlier_sides,
        )

    def only(self, recordings: Collection[Recording]) -> "Catalogue":
        """Return a catalogue of just these recordings. No weights make it split its rows again."""
        kept = tuple(recording for recording in self.recordings if recording in recordings)
        return replace(self, recordings=kept, sides=Sides(self.sides.of_rows, random={}))

    @property
    def root(self) -> str:
        """The root that was listed. It may be gone."""
        return self.cache.index.root

    @property
    def rows(self) -> list[Row]:
        """All the rows of the root, usable or not."""
        return [entry.row for entry in self.cache.index.entries]

    @property
    def shards(self) -> list[Path]:
        """The files in the cache that hold the recordings."""
        return [self.cache.folder / name for name in self.cache.index.shards]

    @property
    def files(self) -> dict[str, str]:
        """A checksum of each raw file by its name, whatever the split and the settings."""
        index = self.cache.index
        if index.checksums:
            return {name: checksum for name, (_, checksum) in index.checksums.items()}
        # An index that was not made from raw files knows only their cleaned content.
        return {entry.row.name: entry.digest[:32] for entry in index.entries}

    @cached_property
    def indices(self) -> dict[Recording, int]:
        """The index of each recording in `recordings`. Batches name recordings by it."""
        return {recording: index for index, recording in enumerate(self.recordings)}

    def labelled(self, split: Split) -> list[Recording]:
        """Return the recordings of a split that have a label."""
        return [r for r in self.recordings if r.split == split and r.label >= 0]

    def pieces(self, recording: Recording) -> Sequence[Stored]:
        """Return a recording's pieces, which `cache` can read."""
        return self._entry(recording).pieces

    def actions(self, recording: Recording) -> list[tuple[int, int, int]]:
        """Return the class from 0, the start and the end of each action of a long recording."""
        classes = [folded(name) for name in self.dataset.classes]
        actions = []
        for label, start, end in self._entry(recording).row.actions or ():
            number = label - 1 if isinstance(label, int) else classes.index(folded(label))
            actions.append((number, start, min(end, recording.frames)))
        return actions

    def traces(self, recordings: Sequence[Recording]) -> Traces:
        """Return what the recordings are recognised by."""
        whole, frames = [], []
        for pieces in map(self.pieces, recordings):
            whole.append(signatures.join(piece.signatures for piece in pieces))
            frames.append(signatures.join(piece.facts.get(FRAMES_FACT, "") for piece in pieces))
        return Traces(whole, frames, [self._file_span(recording) for recording in recordings])

    def find(self, known: Traces) -> set[Recording]:
        """Return the recordings, and the `copies`, that have frames of the `known` ones."""
        recordings = [*self.recordings, *self.copies]
        return {recordings[index] for index in find_copies(self.traces(recordings), known)}

    def require_usable_files(self, skip_bad_files: bool) -> None:
        """Refuse files that cannot be used, unless they are to be skipped."""
        bad = [f"\n  {file.path}: {file.reason}" for file in self.left_out if file.bad]
        if bad and not skip_bad_files:
            advice = "Mend or remove them, or pass --data.skip_bad_files true"
            raise InputError(f"{len(bad)} of the files cannot be used. {advice}:{''.join(bad)}")

    def require_subjects(self) -> None:
        """Refuse settings that name a subject who is not there, or that validate on a test one."""
        present = distinct(row.subject for row in self.rows)
        if self.val_subjects and not present:
            raise InputError(
                f"--data.val_subjects: {self.root} does not say who performs in each recording. "
                "For your own recordings, add a column subject to labels.csv"
            )

        if self.dataset.is_custom:  # a root may well hold only a part of a benchmark
            self._require_present("val_subjects", self.val_subjects, present)
            self._require_present("dataset.train_subjects", self.dataset.train_subjects, present)
            self._require_present("dataset.test_subjects", self.dataset.test_subjects, present)

        everyone = {subject_key(r.subject) for r in self.recordings}
        only_tested = everyone - {
            subject_key(r.subject) for r in self.recordings if r.split != "test"
        }
        if taken := [name for name in self.val_subjects if subject_key(name) in only_tested]:
            raise InputError(f"--data.val_subjects: {taken[0]} is a test subject. Choose another")

    def _require_present(self, flag: str, named: Sequence[Subject], present: list[str]) -> None:
        keys = {subject_key(subject) for subject in present}
        if absent := [subject for subject in named if subject_key(subject) not in keys]:
            raise InputError(
                f"--data.{flag}: {self.root} has no recording of subject {absent[0]}. "
                f"Its subjects are {some(present, 20) or 'not given'}"
            )

    def _entry(self, recording: Recording) -> Entry:
        return self.cache.index.entries[recording.position]

    def _file_span(self, recording: Recording) -> FileSpan:
        """Return which frames of which file a recording is. A file is known by its checksum."""
        index, row = self.cache.index, self._entry(recording).row
        _, checksum = index.checksums.get(row.path, (None, ""))
        return checksum or key_of([index.base, row.path]), row.start or 0, row.end or WHOLE

    def _without_copies_of_scored(self) -> "Catalogue":
        copies = dict(self._copies_of("val", among=["train"]))
        copies.update(self._copies_of("test", among=["train", "val"]))
        left_out = [LeftOut(copy.path, reason, bad=False) for copy, reason in copies.items()]
        return replace(
            self,
            recordings=tuple(r for r in self.recordings if r not in copies),
            left_out=tuple(sorted([*self.left_out, *left_out])),
            copies=copies,
        )

    def _copies_of(self, split: Split, among: Sequence[Split]) -> Iterator[tuple[Recording, str]]:
        """Yield each recording `among` some splits that gives away one of `split`, and why."""
        scored = self.labelled(split)
        if not scored:
            return

        others = [recording for recording in self.recordings if recording.split in among]
        for index, match in sorted(find_copies(self.traces(others), self.traces(scored)).items()):
            relation = "a copy of" if match.is_whole else "it shares frames with"
            yield others[index], f"{relation} the {split} recording {scored[match.original].path}"


def changed_files(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """Return in words how the `files` of two catalogues differ, or nothing if they do not."""
    found = {
        "changed": [name for name in now if name in before and before[name] != now[name]],
        "added": [name for name in now if name not in before],
        "removed": [name for name in before if name not in now],
    }
    return "; ".join(f"{kind}: {some(names)}" for kind, names in found.items() if names)


def subject_numbers(rows: Sequence[Row]) -> dict[str, int]:
    """Return a number for each `subject_key`: its own if all are numbers, or else its rank."""
    keys = [subject_key(subject) for subject in distinct(row.subject for row in rows)]
    if all(re.fullmatch(r"[1-9]\d{0,8}", key) for key in keys):
        return {key: int(key) for key in keys}
    return {key: number for number, key in enumerate(keys, 1)}


def _sort_out(
    index: Index, dataset: Description, sides: Sides, val_subjects: Sequence[Subject]
) -> tuple[list[tuple[Identity, Recording]], list[LeftOut]]:
    """Return the usable recordings with their identities, and the faulty ones.

    A row that is on no side is among neither. A row of custom data is given an identity from its
    class, its subject, and its rank among the rows that have the same two.
    """
    rows = [entry.row for entry in index.entries]
    class_numbers = {folded(name): number for number, name in enumerate(dataset.classes, 1)}
    numbers = subject_numbers(rows)
    spellings = {subject_key(name): name for name in distinct(row.subject for row in rows)}
    validated = {subject_key(subject) for subject in val_subjects}
    trials: Counter[tuple[int, int]] = Counter()

    usable, faulty = [], []
    for position, (entry, side) in enumerate(zip(index.entries, sides.of_rows, strict=True)):
        if side is None:
            continue
        row, subject = entry.row, subject_key(entry.row.subject)
        path = str(Path(index.base, row.name))

        identity = row.identity
        if identity is None:
            take = class_numbers.get(folded(str(row.label)), 0), numbers.get(subject, 0)
            trials[take] += 1
            identity = Identity(*take, trial=trials[take])

        frames = sum(piece.frames for piece in entry.pieces)
        if not entry.pieces:
            faulty.append(LeftOut(path, entry.fault, entry.bad))
        elif fault := _label_fault(row, frames, dataset, class_numbers):
            faulty.append(LeftOut(path, fault))
        else:
            recording = Recording(
                path,
                label=identity.action - 1,
                subject=spellings.get(subject, ""),
                frames=frames,
                position=position,
                split="val" if side == "train" and subject in validated else side,
                bodies=entry.pieces[0].bodies,
                digest=entry.digest,
            )
            usable.append((identity, recording))
    return usable, faulty


def _label_fault(
    row: Row, frames: int, dataset: Description, class_numbers: Mapping[str, int]
) -> str:
    """Return why a row's labels do not fit its recording or the data set, or nothing if they do."""
    actions = row.actions or ()
    # A label that counts frames from 1 may end one beyond.
    if late := [span.end for span in actions if frames + 1 < span.end < WHOLE]:
        return f"it has only {frames:,} frames, and an action ends later, at {late[0]:,}"
    if row.identity:
        return dataset.fault(row.identity)

    labels = [row.label, *(span.label for span in actions)]
    unknown = [label for label in labels if label and folded(str(label)) not in class_numbers]
    return f"{unknown[-1]} is not among the classes" if unknown else ""


def _without_repeats(
    usable: Iterable[tuple[Identity, Recording]],
) -> tuple[dict[Identity, Recording], list[LeftOut]]:
    """Return one recording for each identity, in order, and those that are left out for that.

    If the files of one identity differ in content, none of them is used.
    """
    versions = defaultdict(list)
    for identity, recording in usable:
        versions[identity].append(recording)

    unique, left_out = {}, []
    for identity, (first, *others) in sorted(versions.items()):
        if all(other.digest == first.digest for other in others):
            unique[identity] = first
            left_out += [LeftOut(other.path, f"a copy of {first.path}", False) for other in others]
        else:
            reason = "the same recording twice, with different content: also in "
            left_out.append(LeftOut(first.path, reason + others[0].path))
            left_out += [LeftOut(other.path, reason + first.path) for other in others]
    return unique, left_out


def _fingerprint(
    recordings: Mapping[Identity, Recording],
    rows: Sequence[Row],
    sides: Sides,
    dataset: Description,
) -> str:
    """Return a catalogue's fingerprint. Run folders of every version depend on this formula."""
    contents = []
    for identity, recording in recordings.items():
        content: list[object] = [identity, recording.digest]
        if dataset.is_custom:  # a benchmark's sides follow from its identities
            content.append(sides.of_rows[recording.position])
        content.extend(rows[recording.position].actions or ())
        contents.append(content)
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]
