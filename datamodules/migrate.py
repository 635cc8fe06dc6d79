"""Everything about the data that earlier releases have stored. Their files are only ever read.

There are three kinds: caches of version 1, caches of version 2 that do not note their settings, and
the records of training data in checkpoints of versions 1 and 2.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datamodules.cache import FORMAT, cache_folder, cache_home, key_of
from datamodules.cache.build import Conversion, Recipe, index_version, store
from datamodules.cache.index import (
    Entry,
    Index,
    IndexQuery,
    damage_error,
    index_paths,
    is_earlier,
    read_gzipped_json,
    read_index,
    write_index,
)
from datamodules.cache.shards import Piece, Shards
from datamodules.catalogue import Catalogue, Recording, subject_numbers
from datamodules.description import DepthDescription, Description, SkeletonDescription
from datamodules.errors import InputError
from datamodules.files import is_writable, locked
from datamodules.formats.source import MAX_JOINTS
from datamodules.leaks import Seen
from datamodules.listing.by_folder import rows_by_folders
from datamodules.listing.rows import Identity, Row, Side, Subject, distinct, folded, subject_key
from datamodules.points.cleaning import clean_recording
from datamodules.points.codec import encode_video
from datamodules.preprocessor import Preprocessor
from datamodules.sensor import Sensor
from datamodules.skeletons.codec import encode_people
from datamodules.skeletons.layouts import JOINTS, Layout
from datamodules.splits import recording_name, side_of, subject_name

NTU_FRAME_PATTERN = r"MDepth-(?P<frame>\d+)\.png"  # the only one that version 1 knew
HELD_OUT_EVERY = 5  # version 1 held out one in so many subjects or recordings

log = logging.getLogger(__name__)


# Caches of version 1. One is converted to the current format only if its raw files are gone.


class OldEntry(NamedTuple):
    """An entry in an index of version 1.

    Attributes:
        numbers: The fields of its `Identity`, also for custom data.
        place: Its shard, its slot there, and a list whose third item is its digest. None if it has
            a `fault`.
    """

    name: str
    numbers: list[int]
    side: str | None
    place: list[Any] | None
    fault: str
    bad: bool

    @property
    def digest(self) -> str | None:
        """The digest of the recording's cleaned content."""
        return self.place[2][2] if self.place else None


def version_1_indexes(
    preprocessor: Preprocessor, home: Path, query: IndexQuery
) -> dict[Path, list[str] | None]:
    """Return the indexes of version 1 that could stand in, with the classes of custom ones."""
    dataset, folder = preprocessor.dataset, _version_1_folder(preprocessor, home)
    if not dataset.is_custom:
        return dict.fromkeys(query.find(folder, [dataset.pattern, len(dataset.classes)]))

    guesses = [dataset.classes]
    if not dataset.classes:  # their names were not stored, but the recordings' paths may tell them
        for path in index_paths(folder):
            rows = rows_by_folders([entry.name for entry in _old_entries(path) or ()])
            guesses.append(distinct(str(row.label) for row in rows))

    return {
        path: classes
        for classes in guesses
        for path in query.find(folder, [classes, dataset.train_subjects, dataset.test_subjects])
    }


def upgrade_indexes(preprocessor: Preprocessor, folder: Path, query: IndexQuery) -> list[Path]:
    """Convert the indexes of version 1 that could stand in, and return the new ones' paths.

    Args:
        folder: The current cache. If it is read-only, one in the user's own cache folder is used.
    """
    old_indexes = version_1_indexes(preprocessor, folder.parent, query)
    if not is_writable(folder):
        folder = cache_home(None) / folder.name

    paths = []
    for old, classes in old_indexes.items():
        _, _, protocol_and_root = old.name.split("-", 2)
        new = folder / f"index-{key_of(preprocessor.dataset.pattern)}-{protocol_and_root}"
        if not new.exists():
            _upgrade_index(old, new, preprocessor.dataset, classes)
        paths.append(new)
    return paths


def is_cache_superseded(folder: Path) -> bool:
    """Return whether whole caches of the current format have all that a version 1 cache has."""
    kind, _, _ = folder.name.partition("-")
    current: set[str] = set()
    for path in folder.parent.glob(f"{kind}-v{FORMAT}-*/index-*.json.gz"):
        index = None if is_earlier(path) else read_index(path)
        if index and not Shards(path.parent).damaged(index.shards):
            current |= index.digests
    if not current:
        return False

    for path in index_paths(folder):
        entries = _old_entries(path)
        if entries is None or any(entry.place and entry.digest not in current for entry in entries):
            return False
    return True


def _version_1_folder(preprocessor: Preprocessor, home: Path) -> Path:
    dataset = preprocessor.dataset
    if isinstance(dataset, DepthDescription):
        settings: Any = dataset.conversion
    else:
        settings = preprocessor.cache_settings[:-1]  # all but `phantoms`
    if dataset.readers:
        settings = [settings, *Recipe.of(dataset, preprocessor.cache_revision).readers]
    return cache_folder(home, preprocessor.cache_kind, settings, version=1)


def _old_entries(path: Path) -> list[OldEntry] | None:
    """Return the entries of an index of version 1, or None if it is damaged."""
    content = read_gzipped_json(path)
    return [OldEntry(*fields) for fields in content[3]] if content else None


def _upgrade_index(old: Path, new: Path, dataset: Description, classes: list[str] | None) -> None:
    """Write the index `new` and its shards from the index `old`.

    Args:
        classes: The classes of custom data, which version 1 stored as numbers.
    """
    content = read_gzipped_json(old)
    if not content:
        raise damage_error(old)
    root, base, version, listed = content
    entries = [OldEntry(*fields) for fields in listed]
    if damaged := Shards(old.parent).damaged({entry.place[0] for entry in entries if entry.place}):
        raise damage_error(old.parent / damaged[0])

    planned: list[Conversion | Entry] = []
    for entry in entries:
        identity = Identity(*entry.numbers)
        row = Row.numbered(entry.name, identity, entry.side or "")
        if classes is not None:
            label = classes[identity.action - 1] if identity.action else ""
            row = row._replace(label=label, identity=None)

        if entry.place:
            shard, slot, _ = entry.place
            make_pieces = partial(_old_pieces, old.parent / shard, slot, dataset)
            planned.append(Conversion(row, key_of(["version 1", entry.digest]), make_pieces))
        else:
            planned.append(Entry(row, (), entry.fault, bool(entry.bad)))

    with locked(new.parent, wait=True):
        log.info("Migrating %s to %s.", old.parent, new.parent)
        write_index(new, Index(root, base, version, {}, store(new.parent, planned)))


def _old_pieces(shard: Path, slot: int, dataset: Description) -> Iterator[Piece]:
    """Yield a recording in a shard of version 1 as one piece."""
    import h5py

    with h5py.File(shard, "r", locking=False) as file:
        stored = file[f"recordings/{slot}"]
        values, attributes = stored[()], dict(stored.attrs)

    if isinstance(dataset, DepthDescription):
        # Version 1 has applied the unit, the axes and the limits, and has not looked for people.
        whole_scene = dataset.whole_scene or dataset.is_built_in
        sensor = Sensor(camera=dataset.camera, surely_upright=True, whole_scene=whole_scene)
        video = clean_recording(_old_frames(values, attributes, dataset), sensor)
        yield encode_video(video, dataset.camera)
    else:
        yield encode_people(values, values, float(attributes.get("metre", 0)) or None)


def _old_frames(
    values: np.ndarray, attributes: Mapping[str, Any], dataset: DepthDescription
) -> list[np.ndarray]:
    """Return whole frames, from all points (n, 3) or cropped depth maps (frames, height, width)."""
    if values.ndim == 2:
        return np.split(values, attributes["counts"].cumsum()[:-1])

    width, height = attributes.get("size", (dataset.camera.width, dataset.camera.height))
    top, left = attributes["corner"]
    bottom, right = height - top - values.shape[1], width - left - values.shape[2]
    return list(np.pad(values, ((0, 0), (top, bottom), (left, right))))


# Caches that do not note their settings. Only hashes are left of those, so guesses are checked.


def search_layout(
    dataset: SkeletonDescription,
    possible_axes: Sequence[str | None],
    fits: Callable[[Description], bool],
) -> Description | None:
    """Return the description with the first layout and axes that name an existing cache, if any.

    Args:
        fits: Returns whether a cache with a description's settings could stand in.
    """
    layouts: list[Layout] = [*JOINTS, *range(2, MAX_JOINTS + 1)]
    guesses = (
        replace(dataset, layout=layout, axes=axes)
        for axes, layout in product(possible_axes, layouts)
    )
    return next((guess for guess in guesses if fits(guess)), None)


def require_same_recipe(path: Path, index: Index, preprocessor: Preprocessor) -> None:
    """Refuse to let the `index` at `path` stand in, unless it was made with today's settings."""
    dataset = preprocessor.dataset
    if index.checksums:
        is_same = _was_made_with(path, index, Recipe.of(dataset, preprocessor.cache_revision))
    else:  # it was converted from version 1, which had neither setting
        frame_pattern = dataset.frame_pattern if isinstance(dataset, DepthDescription) else None
        is_same = dataset.columns is None and frame_pattern in (None, NTU_FRAME_PATTERN)
    if is_same:
        return

    if isinstance(dataset, SkeletonDescription):
        settings = "layout (with the joints' names, if the files had them), .columns and .readers"
    else:
        settings = "frame_pattern, .columns and .readers"
    raise InputError(
        f"{index.root} was cached with other settings, which {path.parent} does not note, and its "
        f"raw files are gone. Restore them, or pass the same --data.dataset.{settings}. The "
        "config.yaml of any run on these recordings has them"
    )


def _was_made_with(path: Path, index: Index, recipe: Recipe) -> bool:
    """Return whether a recipe, at its own or an earlier revision, gives the index's version."""
    stamps = [(name, size, stamp) for name, ((size, stamp), _) in index.checksums.items()]
    protocol: Any = path.name.split("-")[-2]
    if protocol == "all":
        protocol = None

    recipes = [recipe._replace(revision=revision) for revision in range(recipe.revision, 0, -1)]
    if recipe.listing_settings[0] is None:  # before `columns`, skeletons had no such settings
        recipes += [earlier._replace(listing_settings=[]) for earlier in recipes]
    recipes += [earlier._replace(frame_rate=None) for earlier in recipes]  # which came later
    return any(index_version(stamps, protocol, each) == index.version for each in recipes)


# What the weights in an older checkpoint have seen


def read_seen(plain: Mapping[str, Any]) -> Seen:
    """Return one stage's record of its training data, from a checkpoint of any version."""
    if "marks" in plain:
        lacking_in_version_2: dict[str, Any] = {
            "has_nameless": not (plain["subjects"] or plain.get("benchmark")),
            "benchmark": None,
            "frame_signatures": (),
            "spans": (),
            "drawn": {},
        }
        return Seen.from_plain({**lacking_in_version_2, **plain})
    return SeenByVersion1(
        plain["name"],
        plain["root"],
        plain["protocol"],
        plain["fingerprint"],
        subjects=tuple(plain["subjects"]),
        classes=tuple(plain.get("classes", ())),
    )


@dataclass(frozen=True)
class SeenByVersion1(Seen):
    """The training data of a version 1 checkpoint, which has no signatures, spans or sides.

    Version 1 numbered the subjects of custom data and made its random split by the order of the
    files. So both can be worked out again only while the fingerprint is the same.

    Attributes:
        classes: The names of the data set's classes.
    """

    classes: tuple[str, ...] = ()

    def to_plain(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "root": self.root,
            "protocol": self.protocol,
            "fingerprint": self.fingerprint,
            "subjects": list(self.subjects),
            "classes": list(self.classes),
        }

    def recordings_in(self, catalogue: Catalogue) -> set[Recording]:
        """Return the scored recordings whose copies version 1 trained on, and those copies."""
        if (self.fingerprint, self.protocol) != (catalogue.fingerprint, catalogue.protocol):
            return set()

        subjects = {"", *map(subject_key, _subjects_named(catalogue, self.subjects))}
        trained = [copy for copy in catalogue.copies if subject_key(copy.subject) in subjects]
        return catalogue.find(catalogue.traces(trained))

    def subjects_in(self, catalogue: Catalogue, stages: Sequence[Seen]) -> set[str]:
        """Return the trained subjects' keys, or refuse if changed files hide who they are."""
        if self.fingerprint == catalogue.fingerprint:
            return {subject_key(subject) for subject in _subjects_named(catalogue, self.subjects)}

        if self._may_be_changed_copy(catalogue):
            # A run that has been continued since has a full record of the same stage.
            later = (stage for stage in stages if not isinstance(stage, SeenByVersion1))
            if any(stage.fingerprint == self.fingerprint for stage in later):
                return set()
            _require_given_split_and_numbers(catalogue)
        return super().subjects_in(catalogue, stages)

    def restore_split(self, catalogue: Catalogue) -> Catalogue | None:
        old = _as_version_1_split(catalogue)
        return old if old.fingerprint == self.fingerprint else None

    def _may_be_changed_copy(self, catalogue: Catalogue) -> bool:
        """Return whether the catalogue may be a later state of the custom data trained on."""
        dataset = catalogue.dataset
        if not dataset.is_custom:
            return False
        # Another root with the same classes may be a copy, which would be split afresh.
        has_same_classes = list(self.classes) == dataset.classes
        return self.is_of_same_people(catalogue) or bool(
            catalogue.sides.random and has_same_classes
        )


def _as_version_1_split(catalogue: Catalogue) -> Catalogue:
    """Return the catalogue as version 1 split it, whose settings give subjects by their numbers."""
    dataset = catalogue.dataset
    if not dataset.is_custom:
        return catalogue

    named = replace(
        dataset,
        train_subjects=_subjects_named(catalogue, dataset.train_subjects),
        test_subjects=_subjects_named(catalogue, dataset.test_subjects),
    )
    val_subjects = _subjects_named(catalogue, catalogue.val_subjects)
    return catalogue.split_again(_version_1_sides(catalogue.rows), named, val_subjects)


def _version_1_sides(rows: Sequence[Row]) -> dict[str, Side]:
    """Hold out the last fifth of the subjects or, with fewer than two, every fifth recording."""
    labelled = [row for row in rows if row.label]
    numbers = subject_numbers(rows)
    keys = {subject_key(row.subject) for row in labelled if row.subject}
    subjects = sorted(keys, key=lambda key: numbers[key])
    if len(subjects) > 1:
        count = max(1, round(len(subjects) / HELD_OUT_EVERY))
        return {subject_name(key): side_of(key in subjects[-count:]) for key in subjects}

    by_class = defaultdict(list)
    for row in labelled:
        by_class[folded(str(row.label))].append(row)

    held_out: set[str] = set()
    for of_class in by_class.values():
        if len(of_class) >= HELD_OUT_EVERY:
            held_out.update(row.name for row in of_class[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY])
        elif len(of_class) > 1:
            held_out.add(of_class[-1].name)
    return {recording_name(row): side_of(row.name in held_out) for row in labelled}


def _subjects_named(catalogue: Catalogue, subjects: Sequence[Subject]) -> list[Subject]:
    """Return the names of subjects whom version 1 has numbered. Its number 0 is nobody."""
    numbers = subject_numbers(catalogue.rows)
    names: dict[Subject, str] = {number: name for name, number in numbers.items()}
    return [names.get(subject, subject) for subject in subjects if subject]


def _require_given_split_and_numbers(catalogue: Catalogue) -> None:
    """Refuse changed data in which version 1 chose the split, or numbered the subjects itself."""
    subjects = {subject_key(r.subject) for r in catalogue.recordings if r.subject}
    if catalogue.sides.random or not all(subject.isdigit() for subject in subjects):
        raise InputError(
            f"the recordings in {catalogue.root} or their split have changed since the "
            "weights were trained, and a checkpoint of version 1 does not know which it has seen. "
            "Give --data.root new recordings in a folder called test, or train again. If the files "
            "are the same, try --data.dataset.whole_scene true, or for skeletons .phantoms true"
        )
