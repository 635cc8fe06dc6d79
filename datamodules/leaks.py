"""What weights have been trained on, and the refusal to score them on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from datamodules.catalogue import Catalogue, Recording
from datamodules.copies import FileSpan, Traces
from datamodules.errors import InputError, some
from datamodules.listing.rows import Side, Split, Subject, distinct, subject_key
from datamodules.signatures import sample_frames

# A stage's record keeps every frame's signature up to this many, which take 11 MB. Beyond that,
# each recording keeps a share of its own.
FRAME_BUDGET, MIN_KEPT_FRAMES = 2**20, 24


@dataclass(frozen=True)
class Seen:
    """The training data of one stage. A checkpoint keeps one for each stage, in plain form.

    Attributes:
        name: The name of the data set.
        root: Where the data set was. An exported checkpoint does not say.
        protocol: The protocol that it was split by.
        fingerprint: The fingerprint of its catalogue.
        subjects: Who was trained on.
        has_nameless: Whether a recording of custom data was trained on that names no subject.
        benchmark: The folder of a benchmark, which NTU RGB+D 60 and 120 share.
        signatures: The encoded signatures of each recording that was trained on.
        frame_signatures: The encoded signatures of each such recording's frames.
        spans: For custom data, the frames of each such recording. Its file may be labelled again.
        random_sides: The sides that were chosen at random, if the data gave no split.
    """

    name: str
    root: str | None
    protocol: str
    fingerprint: str
    subjects: tuple[Subject, ...]
    has_nameless: bool = False
    benchmark: str | None = None
    signatures: tuple[str, ...] = field(default=(), repr=False)
    frame_signatures: tuple[str, ...] = field(default=(), repr=False)
    spans: tuple[FileSpan, ...] = field(default=(), repr=False)
    random_sides: frozenset[tuple[str, Side]] = field(default=frozenset(), repr=False)

    @staticmethod
    def of(catalogue: Catalogue, trained: Sequence[Recording]) -> "Seen":
        """Return what weights have seen that learn from the `trained` recordings of a catalogue."""
        dataset, traces = catalogue.dataset, catalogue.traces(trained)
        frames = sample_frames(traces.frame_signatures, FRAME_BUDGET, MIN_KEPT_FRAMES)
        return Seen(
            dataset.name,
            catalogue.root,
            catalogue.protocol,
            catalogue.fingerprint,
            subjects=tuple(distinct(recording.subject for recording in trained)),
            has_nameless=dataset.is_custom and not all(recording.subject for recording in trained),
            benchmark=None if dataset.is_custom else dataset.folder,
            signatures=tuple(traces.signatures),
            frame_signatures=tuple(frames),
            spans=tuple(traces.spans) if dataset.is_custom else (),
            random_sides=frozenset(catalogue.sides.random.items()),
        )

    @staticmethod
    def from_plain(plain: Mapping[str, Any]) -> "Seen":
        """Undo `to_plain`. `migrate.read_seen` also takes the records of older checkpoints."""
        return Seen(
            plain["name"],
            plain["root"],
            plain["protocol"],
            plain["fingerprint"],
            subjects=tuple(plain["subjects"]),
            has_nameless=plain["has_nameless"],
            benchmark=plain["benchmark"],
            signatures=tuple(plain["marks"]),
            frame_signatures=tuple(plain["frame_signatures"]),
            spans=tuple((file, start, end) for file, start, end in plain["spans"]),
            random_sides=frozenset(plain["drawn"].items()),
        )

    def to_plain(self) -> dict[str, Any]:
        """Return the record as a checkpoint stores it. The keys are part of that format."""
        return {
            "name": self.name,
            "root": self.root,
            "protocol": self.protocol,
            "fingerprint": self.fingerprint,
            "subjects": list(self.subjects),
            "has_nameless": self.has_nameless,
            "benchmark": self.benchmark,
            "marks": list(self.signatures),
            "frame_signatures": list(self.frame_signatures),
            "spans": [list(span) for span in self.spans],
            "drawn": dict(sorted(self.random_sides)),
        }

    def is_of_benchmark(self, catalogue: Catalogue) -> bool:
        """Return whether the catalogue is of the benchmark that was trained on, or its sibling."""
        dataset = catalogue.dataset
        if dataset.is_custom:
            return False
        return self.benchmark == dataset.folder or _family(self.name) == _family(dataset.name)

    def is_of_same_people(self, catalogue: Catalogue) -> bool:
        """Return whether a subject's number means the same person here and in the catalogue."""
        if self.fingerprint == catalogue.fingerprint or self.is_of_benchmark(catalogue):
            return True
        dataset = catalogue.dataset
        is_same_place = self.root == catalogue.root if self.root else self.name == dataset.name
        return dataset.is_custom and is_same_place

    def recordings_in(self, catalogue: Catalogue) -> set[Recording]:
        """Return the catalogue's recordings that were trained on, in whole or in part."""
        found = catalogue.find(Traces(self.signatures, self.frame_signatures, self.spans))
        if any(self.frame_signatures) or not found:
            return found

        # A record from an older checkpoint or cache knows only whole recordings. Those of them that
        # are here lend it their frames.
        lenders = sorted(catalogue.find(Traces(self.signatures)))
        return found | catalogue.find(catalogue.traces(lenders))

    def subjects_in(self, catalogue: Catalogue, stages: Sequence["Seen"]) -> set[str]:
        """Return the `subject_key` of each trained subject whose name holds in the catalogue.

        Args:
            stages: The records of all stages of the weights, this one included.
        """
        keys = {subject_key(subject) for subject in self.subjects if subject}
        if self.is_of_same_people(catalogue):
            return keys
        # A number means somebody else in another data set, and a name hardly does.
        return {key for key in keys if not key.isdigit()}

    def restore_split(self, catalogue: Catalogue) -> Catalogue | None:
        """Return the catalogue with this stage's random sides, or None if they do not apply."""
        if not (self.random_sides and catalogue.sides.random):
            return None
        if self.random_sides <= catalogue.sides.random.items():
            return catalogue
        if self.root == catalogue.root or self.recordings_in(catalogue):
            return catalogue.split_again({**catalogue.earlier_sides, **dict(self.random_sides)})
        return None


def with_split_of(catalogue: Catalogue, seen: Sequence[Seen]) -> Catalogue:
    """Return the catalogue, with the random split that it had when the weights last saw it."""
    for stage in reversed(seen):
        if restored := stage.restore_split(catalogue):
            return restored
    return catalogue


def require_unseen(catalogue: Catalogue, seen: Sequence[Seen], split: Split) -> None:
    """Refuse to score a split that would flatter weights which have `seen` these stages."""
    scored = catalogue.labelled(split)
    if not scored:
        return

    for stage in seen:
        _require_same_protocol(catalogue, stage, split)

        trained = stage.recordings_in(catalogue)
        _require_unseen_recordings(scored, trained, split)

        # A subject is known by their name, or by any recording of theirs.
        subjects = stage.subjects_in(catalogue, seen) | {subject_key(r.subject) for r in trained}
        _require_unseen_subjects(catalogue, stage, subjects, split)


def may_share_people(
    catalogue: Catalogue, seen: Sequence[Seen], trained: Sequence[Recording], split: Split
) -> bool:
    """Return whether nothing rules out that someone in a split of custom data was trained on.

    Args:
        seen: What the weights have been trained on so far.
        trained: The recordings of the catalogue that they learn from.
    """
    if not catalogue.dataset.is_custom:  # a benchmark's protocol says who is on which side
        return False

    scored = {subject_key(recording.subject) for recording in catalogue.labelled(split)}
    learned = {subject_key(recording.subject) for recording in trained}
    is_unknown = "" in scored | learned or any(stage.has_nameless for stage in seen)
    return bool(scored) and (is_unknown or not scored.isdisjoint(learned))


def _require_same_protocol(catalogue: Catalogue, stage: Seen, split: Split) -> None:
    """Refuse the test side of another protocol of the benchmark that was trained on."""
    if (
        split == "test"
        and stage.is_of_benchmark(catalogue)
        and stage.protocol != catalogue.protocol
    ):
        raise InputError(
            f"the weights were trained under {stage.protocol}, whose training side overlaps "
            f"the test side of {catalogue.protocol}. Pass --data.protocol {stage.protocol}, "
            "or start from other weights"
        )


def _require_unseen_recordings(
    scored: Sequence[Recording], trained: set[Recording], split: Split
) -> None:
    """Refuse a split that has a recording which was trained on."""
    leaked = [recording for recording in scored if recording in trained]
    if not leaked:
        return

    subjects = distinct(recording.subject for recording in leaked)
    of_whom = f", of subjects {some(subjects)}" if subjects else ""
    raise InputError(
        f"the weights were trained on {len(leaked)} of the {len(scored)} {split} recordings"
        f"{of_whom}: {some([recording.path for recording in leaked], 3)}. "
        "Score other recordings, or start from other weights. `predict` labels anything"
    )


def _require_unseen_subjects(
    catalogue: Catalogue, stage: Seen, trained_subjects: set[str], split: Split
) -> None:
    """Refuse a split by subject that has a subject who was trained on."""
    if split == "test" and catalogue.protocol != "xsub":  # it shares its subjects on purpose
        return

    # A split that the user gave may also have someone on both sides on purpose.
    shared = {subject_key(r.subject) for r in catalogue.recordings if r.split == "train"}
    forbidden = trained_subjects - shared
    scored = catalogue.labelled(split)
    if leaked := distinct(r.subject for r in scored if subject_key(r.subject) in forbidden):
        raise InputError(
            f"the weights were trained on subjects {some(leaked, 20)} of {stage.name}, who are "
            f"in the {split} split. Score other subjects, or start from other weights"
        )


def _family(name: str) -> str:
    """Return a benchmark's name in a form that NTU RGB+D 60 and 120 share."""
    return name.replace("NTU RGB+D 120", "NTU RGB+D 60")
