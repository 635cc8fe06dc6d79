"""A data set's recordings: the raw files under a root, or the cache that stands in for them."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from datamodules import migrate
from datamodules.cache import FORMAT, cache_folder
from datamodules.cache.access import OpenCache
from datamodules.cache.build import Converter, Recipe, depends_on_frame_rate, update_cache
from datamodules.cache.index import (
    Index,
    IndexQuery,
    damage_error,
    differing_keys,
    index_name,
    read_index,
    read_settings,
    settings_path,
)
from datamodules.cache.shards import Piece, Shards
from datamodules.catalogue import Catalogue, LeftOut
from datamodules.description import DepthDescription, Description, SkeletonDescription
from datamodules.errors import InputError, some
from datamodules.formats.source import Source, close_zips, suffixes_under, why_broken
from datamodules.listing.by_folder import list_custom
from datamodules.listing.by_name import list_depth_set, list_skeleton_set
from datamodules.listing.rows import (
    NO_ACTION,
    ListedRow,
    Listing,
    ProtocolName,
    Subject,
    distinct,
    folded,
)
from datamodules.listing.spans import SpanPlacer
from datamodules.preprocessor import Preprocessor
from datamodules.skeletons.codec import standard_pieces
from datamodules.splits import recall_sides, remember_sides
from datamodules.validation import to_plain

DISCOVERABLE_AXES = (None, "opencv", "kinect")  # what looking at skeleton files may conclude

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corpus:
    """The recordings under `root`, and their cache.

    Attributes:
        home: The folder that holds the caches.
        any_root: Whether a cache that was made from another root may stand in for this one.
        untrimmed: Whether a file with several actions is one recording.
    """

    preprocessor: Preprocessor
    root: Path
    protocol: ProtocolName
    home: Path
    any_root: bool
    untrimmed: bool = False

    def catalogue(self, val_subjects: Sequence[Subject] = ()) -> Catalogue:
        """Return the recordings as they are now, after converting whatever the cache lacks.

        Raises:
            InputError: There are no raw files, and no cache gives what they would.
        """
        listing = self._list()
        for note in listing.notes:
            log.warning("%s", note)

        if listing.sources:
            cache = self._build(listing)
        else:
            cache = self._stand_in(listing)
            log.info("No raw files are at %s. Using the cache of %s.", self.root, cache.index.root)
            if cache.has_pending_index:
                log.warning(
                    "The cache has the files as they were last used, and lacks later changes."
                )

        # Beside loose recordings alone, a broken zip is taken for a stray file.
        has_zips = any(source.member for source in listing.sources)
        unread = [
            LeftOut(source.path, why_broken(source), bad=has_zips or source.is_folder)
            for source in listing.broken
        ]
        earlier = recall_sides(self.home, cache.index.root)
        catalogue = Catalogue.of(cache, self._dataset, self.protocol, val_subjects, unread, earlier)
        remember_sides(self.home, catalogue.root, catalogue.sides.random)
        return catalogue

    def classes(self) -> list[str]:
        """Return the names of the classes that the rows give. Nothing is converted for this."""
        if self._listing.sources:
            rows = [listed.row for listed in self._listing.rows]
        else:
            rows = [entry.row for entry in self._stand_in(self._listing).index.entries]

        labels = [row.label for row in rows]
        labels += [span.label for row in rows for span in row.actions or ()]
        names = distinct(str(label) for label in labels)
        return [name for name in names if not (self.untrimmed and folded(name) == NO_ACTION)]

    def sources(self) -> list[Source]:
        """Return the file of each row, in order. There are none if the raw files are gone."""
        return [listed.source for listed in self._listing.rows if listed.source]

    def stored_description(self) -> Description | None:
        """Return a skeleton description with the layout and the axes of the cache that stands in.

        Returns:
            None if no cache fits the rest of the description.

        Raises:
            InputError: Several caches fit.
        """
        dataset = self._dataset
        assert isinstance(dataset, SkeletonDescription)
        possible_axes = [dataset.axes] if dataset.given_axes else DISCOVERABLE_AXES

        fitting: dict[Path, Description] = {}
        for path, noted in self._noted_settings().items():
            if noted["axes"] in possible_axes:
                described = replace(dataset, layout=noted["layout"], axes=noted["axes"])
                is_new = described not in fitting.values()
                if is_new and self._describing(described)._folder == path.parent:
                    fitting[path] = described

        if len(fitting) > 1:
            raise InputError(
                f"several caches could stand in for {self.root}. Pass --data.dataset.layout and "
                f".axes, or --data.root, as in one of {some(list(fitting))}"
            )
        if fitting:
            return next(iter(fitting.values()))
        return migrate.search_layout(
            dataset, possible_axes, fits=lambda guess: self._describing(guess)._has_stand_in()
        )

    def absence(self) -> InputError | None:
        """Return the error that says how to get the recordings, or None if the root has some."""
        return None if self._listing.sources else self._absence(self._listing)

    @property
    def _dataset(self) -> Description:
        return self.preprocessor.dataset

    @property
    def _folder(self) -> Path:
        preprocessor = self.preprocessor
        return cache_folder(self.home, preprocessor.cache_kind, preprocessor.cache_settings)

    @property
    def _labelling(self) -> Any:
        """What decides the rows of an index, beside the root and the protocol."""
        return [self._dataset.pattern, "untrimmed"] if self.untrimmed else self._dataset.pattern

    @property
    def _query(self) -> IndexQuery:
        return IndexQuery(self.root, self.protocol, self.any_root)

    # Listing and building

    @cached_property
    def _listing(self) -> Listing:
        """One listing for all the questions that convert nothing."""
        return self._list()

    def _list(self) -> Listing:
        dataset, preprocessor = self._dataset, self.preprocessor
        if not self.root.exists():
            return Listing()

        if dataset.is_custom:
            return list_custom(self.root, preprocessor.suffixes, preprocessor.is_recording)
        if isinstance(dataset, SkeletonDescription):
            return list_skeleton_set(dataset, self.root, self.protocol)
        assert isinstance(dataset, DepthDescription)
        return list_depth_set(dataset, self.root)

    def _build(self, listing: Listing) -> OpenCache:
        path = self._folder / index_name(self._labelling, listing.protocol, self.root)
        dataset, preprocessor = self._dataset, self.preprocessor
        recipe = Recipe.of(dataset, preprocessor.cache_revision)
        placer = SpanPlacer(
            preprocessor.open, preprocessor.clock, dataset.frame_rate, self.untrimmed
        )
        converter = Converter(self._convert, recipe, placer, to_plain(dataset))
        try:
            return update_cache(path, self.root, listing, converter)
        finally:
            close_zips()

    def _convert(self, listed: ListedRow) -> Iterable[Piece]:
        if listed.excerpt:
            assert isinstance(self._dataset, SkeletonDescription)
            tracks = listed.excerpt.read()
            return standard_pieces(tracks, self._dataset.layout, listed.excerpt.centred)

        recording = listed.source if listed.opened is None else listed.opened
        if self.untrimmed:
            return self.preprocessor.convert_untrimmed(recording, listed.row)
        return self.preprocessor.convert(recording, listed.row)

    # Standing in for raw files that are gone

    def _stand_in(self, listing: Listing) -> OpenCache:
        """Return the cache that gives what the raw files did, or raise InputError."""
        paths = self._query.find(self._folder, self._labelling)
        if not paths and not self.untrimmed:
            paths = migrate.upgrade_indexes(self.preprocessor, self._folder, self._query)
        if not paths:
            raise self._absence(listing)

        indexes = [_require_index(path) for path in paths]
        path, index = paths[0], indexes[0]
        if len(indexes) > 1:
            roots = " and ".join(index.root for index in indexes)
            raise InputError(
                f"{path.parent} holds recordings from {roots}. Pass one as --data.root"
            )

        self._require_same_settings(path, index)
        _require_same_labels(listing.tables, index)
        if damaged := Shards(path.parent).damaged(index.shards):
            raise damage_error(path.parent / damaged[0])
        return OpenCache(path, index)

    def _has_stand_in(self) -> bool:
        """Return whether a cache of any version has an index that could stand in."""
        if self._query.find(self._folder, self._labelling):
            return True
        return not self.untrimmed and bool(
            migrate.version_1_indexes(self.preprocessor, self.home, self._query)
        )

    def _require_same_settings(self, path: Path, index: Index) -> None:
        """Refuse an index whose files were read with other settings than they would be now."""
        noted = read_settings(path, index)
        if noted is None:
            migrate.require_same_recipe(path, index, self.preprocessor)
            return

        wanted = to_plain(self._dataset)
        if not depends_on_frame_rate(self._dataset):
            wanted["frame_rate"] = noted.get("frame_rate")
        if keys := differing_keys(noted, wanted):
            key = keys[0]
            raise InputError(
                f"--data.dataset.{key} is {_shown(wanted.get(key))}, and {index.root} was cached "
                f"with {_shown(noted.get(key))}. Its raw files are gone, so restore them, or use "
                f"the settings in {settings_path(path, index)}"
            )

    def _noted_settings(self) -> dict[Path, dict[str, Any]]:
        """Return the description of each cache of this root, by the file in which it is noted."""
        noted = {}
        for folder in sorted(self.home.glob(f"{self.preprocessor.cache_kind}-v{FORMAT}-*")):
            for path in self._query.find(folder, self._labelling):
                index = read_index(path)
                if index and (description := read_settings(path, index)):
                    noted[settings_path(path, index)] = description
        return noted

    def _describing(self, dataset: Description) -> "Corpus":
        return replace(self, preprocessor=self.preprocessor.with_dataset(dataset))

    def _absence(self, listing: Listing) -> InputError:
        if listing.broken:
            source = listing.broken[0]
            return InputError(f"{source.path}: {why_broken(source)}")

        if not self.root.exists():
            complaint = f"{self.root} does not exist"
        elif listing.tables:
            complaint = f"{self.root} holds no recording that {listing.tables[0].name} lists"
        elif self._dataset.is_custom:
            complaint = f"{self.root} holds no recording"
        else:
            complaint = f"{self.root} holds no recording of {self._dataset.name}"

        if others := list(self._noted_settings()):
            complaint += f". It has been cached with other settings, which are in {some(others)}"
        elif suffixes := suffixes_under(self.root):
            complaint += f". It has files that end in {some(suffixes, 8)}"
            if ".7z" in suffixes or ".rar" in suffixes:
                complaint += ". Unpack a .7z or a .rar first: only zips are read as they are"
            elif self._dataset.is_custom:
                complaint += (
                    ". Check that the config fits them: skeleton-folder.yaml, depth-folder.yaml or "
                    "points-folder.yaml. Otherwise convert them (docs/formats.md), or give their "
                    "format a reader (docs/extending.md)"
                )
        return self._dataset.absence(complaint)


def _require_index(path: Path) -> Index:
    index = read_index(path)
    if index is None:
        raise damage_error(path)
    return index


def _require_same_labels(tables: Sequence[Source], index: Index) -> None:
    """Refuse a `labels.csv` that has outlived its recordings, and differs from the cached one."""
    if not index.checksums:  # an index that was migrated from version 1 has none
        return
    for table in tables:
        _, cached = index.checksums.get(table.name, (None, None))
        if table.checksum() != cached:
            raise InputError(
                f"{table.path} has changed since its recordings were cached, and they are gone. "
                "Restore them, or move the file away to use the labels in the cache"
            )


def _shown(setting: Any) -> str:
    """Return a plain setting as a user would type it."""
    return setting if isinstance(setting, str) else json.dumps(setting)
