"""Listing a benchmark, whose file names say who performs what."""

from pathlib import Path

from datamodules.description import DepthDescription, Description
from datamodules.formats.source import Source, list_sources
from datamodules.listing.rows import ListedRow, Listing, Row


def list_depth_set(dataset: DepthDescription, root: Path) -> Listing:
    """Return the depth recordings under `root` whose names follow the data set's pattern."""
    suffixes = dataset.reader.array_suffixes

    def is_recording(source: Source) -> bool:
        is_readable = dataset.frame_folders if source.is_folder else source.suffix in suffixes
        return is_readable and bool(dataset.match(source.stem))

    found, broken = list_sources(root, suffixes, is_recording)
    sources = [source for source in found if is_recording(source)]
    return Listing(sources, [row_by_name(dataset, source) for source in sources], broken=broken)


def row_by_name(dataset: Description, source: Source) -> ListedRow:
    """Return the row of a source whose name follows the data set's pattern."""
    identity = dataset.identify(source.stem)
    assert identity is not None
    return ListedRow(Row.numbered(source.name, identity), source)
