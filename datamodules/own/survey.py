"""Finding the recordings under a root, and giving each a class, a subject and a side."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path

from natsort import natsorted, ns

from datamodules.cache.plan import Content, Job, Plan, fail
from datamodules.description import Description, Identity, Side
from datamodules.errors import InputError
from datamodules.own.finding import find_recordings
from datamodules.own.labels import by_folders, by_table, folded
from datamodules.sources import Source

HELD_OUT = 5  # one in so many subjects or recordings, where no split is given


class Survey:
    """What a root holds. `notes` tell the user whatever was decided for them."""

    def __init__(
        self, root: Path, suffixes: Collection[str], is_recording: Callable[[Source], bool]
    ) -> None:
        found, self.tables, self.broken_zips = find_recordings(root, suffixes, is_recording)
        listed = [entry for table in self.tables for entry in by_table(table, found)]
        entries = listed if self.tables else by_folders(found)
        self.root, self.notes = root, list[str]()
        if strays := natsorted({source.name for source in found} - {e.name for e in entries}):
            where = "not in labels.csv" if self.tables else "in no class's folder"
            self.notes.append(f"Ignoring {len(strays)} that are {where}, such as {strays[0]}.")
        splits = {entry.split for entry in entries if entry.label}
        if {"val", "test"} <= splits:
            self.notes.append("The val split is not used. Validation is by --data.val_subjects.")
            entries = [entry for entry in entries if entry.split != "val"]
        elif "val" in splits:
            self.notes.append("The val split is scored, for want of a labelled test split.")
        self.entries = natsorted(entries, lambda entry: entry.name, alg=ns.IGNORECASE)

    @property
    def classes(self) -> list[str]:
        return _distinct(entry.label for entry in self.entries)

    def plan(self, dataset: Description, convert: Callable[[Source], Content]) -> Plan:
        actions = {folded(name): number for number, name in enumerate(dataset.classes, 1)}
        subjects, trials, jobs = self._number_subjects(), Counter[tuple[int, int]](), []
        sides = self._sides(dataset, subjects)
        self.notes.append(f"Classes: {', '.join(dataset.classes) or 'none'}.")
        for entry, subject, side in zip(self.entries, subjects, sides, strict=True):
            if side is None:
                continue
            action = actions.get(folded(entry.label), 0)
            trials[action, subject] += 1
            identity = Identity(action, subject, trials[action, subject])
            if entry.source and (action or not entry.label):
                work, salt = partial(convert, entry.source), str(self.root.absolute())
                jobs.append(Job(entry.name, identity, work, side, [entry.source], salt))
            else:
                fault = "labels.csv lists it, and no recording is there"
                fault = f"{entry.label} is not among the classes" if entry.source else fault
                jobs.append(Job(entry.name, identity, partial(fail, InputError(fault))))
        sources = [entry.source for entry in self.entries if entry.source]
        sources += self.tables
        return Plan(sources, jobs, broken_zips=self.broken_zips, notes=self.notes)

    def _number_subjects(self) -> list[int]:
        """Each entry's subject, or 0. Names are numbered, unless all are positive numbers."""
        names = _distinct(entry.subject for entry in self.entries)
        if all(re.fullmatch(r"0*[1-9]\d{0,8}([.,]0+)?", name) for name in names):
            numbers = {folded(name): int(re.split("[.,]", name)[0]) for name in names}
        else:
            numbers = {folded(name): number for number, name in enumerate(names, 1)}
            listed = ", ".join(f"{number} is {name}" for number, name in enumerate(names, 1))
            self.notes.append(f"Subjects are numbered: {listed}.")
        return [numbers.get(folded(entry.subject), 0) for entry in self.entries]

    def _sides(self, dataset: Description, subjects: Sequence[int]) -> list[Side | None]:
        """None is left out. No unlabelled recording of a test subject is trained on."""
        pairs = [*zip(self.entries, subjects, strict=True)]
        known = sorted({subject for entry, subject in pairs if entry.label and subject})
        if dataset.test_subjects or dataset.train_subjects:
            return self._as_listed(dataset, subjects)
        if any(entry.split in ("test", "val") for entry in self.entries):
            held = {subject for entry, subject in pairs if entry.split in ("test", "val")} - {0}
            tested = [e.split != "train" if e.split else subject in held for e, subject in pairs]
        elif known[1:]:
            held = {*known[-max(1, round(len(known) / HELD_OUT)) :]}
            tested = [subject in held for subject in subjects]
            note = f"No test split is given, so subjects {sorted(held)} are held out for it."
            unknown = " Recordings of no known subject are trained on." * (0 in subjects)
            self.notes.append(note + unknown)
        else:
            tested = self._some_of_each_class()
        return ["test" if is_tested else "train" for is_tested in tested]

    def _as_listed(self, dataset: Description, subjects: Sequence[int]) -> list[Side | None]:
        if absent := {*dataset.train_subjects, *dataset.test_subjects} - {*subjects}:
            raise InputError(f"{self.root}: no labels.csv has a recording of subject {min(absent)}")
        trained = {*dataset.train_subjects} or {*subjects} - {0, *dataset.test_subjects}
        tested = {*dataset.test_subjects} or {*subjects} - {0, *trained}
        if count := sum(subject not in trained | tested for subject in subjects):
            self.notes.append(f"Ignoring {count} that are of no training subject and no test one.")
        return ["train" if s in trained else "test" if s in tested else None for s in subjects]

    def _some_of_each_class(self) -> list[bool]:
        places = defaultdict(list)
        for place, entry in enumerate(self.entries):
            if entry.label:
                places[folded(entry.label)].append(place)
        held = {p for own in places.values() for p in own[HELD_OUT - 1 :: HELD_OUT] or own[1:][-1:]}
        if held:
            self.notes.append(
                "Neither a test split nor several subjects are given, so every fifth recording of "
                "each class is held out. The score will flatter the model if people recur."
            )
        return [place in held for place in range(len(self.entries))]


def _distinct(names: Iterable[str]) -> list[str]:
    """In natural order, with the commonest spelling of those that differ only in letter case."""
    counts = Counter(filter(None, names))
    spellings = {folded(name): name for name in sorted(counts, key=lambda n: (counts[n], n))}
    return natsorted(spellings.values(), alg=ns.IGNORECASE)
