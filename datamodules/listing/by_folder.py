"""Listing custom data: finding recordings by their kind, and labelling them by their folders."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from natsort import natsorted, ns

from datamodules.errors import InputError
from datamodules.formats.source import Source, list_sources
from datamodules.listing.labels import DEPTH_FOLDER, rows_by_table, split_folders
from datamodules.listing.rows import ListedRow, Listing, Row

UNLABELLED_FOLDER = re.compile("unlabell?ed", re.IGNORECASE)


class Contents(NamedTuple):
    """The files under a root that matter to custom data.

    Attributes:
        recordings: Files, and folders of frames, in natural order.
        tables: The topmost files called `labels.csv`.
        broken: Zips and folders that could not be looked into.
    """

    recordings: list[Source]
    tables: list[Source]
    broken: list[Source]


def list_custom(
    root: Path, suffixes: Collection[str], is_recording: Callable[[Source], bool]
) -> Listing:
    """Return the recordings under `root`, labelled by `labels.csv` or else by their folders."""
    recordings, tables, broken = find_recordings(root, suffixes, is_recording)
    sources = {source.name: source for source in recordings}
    if tables:
        rows = [row for table in tables for row in rows_by_table(table, recordings)]
    else:
        rows = rows_by_folders(list(sources))

    notes = []
    if strays := natsorted(sources.keys() - {row.path for row in rows}):
        where = "not in labels.csv" if tables else "in no class's folder"
        notes.append(f"Ignoring {len(strays)} that are {where}, such as {strays[0]}.")

    splits = {row.split for row in rows if row.label}
    if {"val", "test"} <= splits:
        notes.append("The val split is not used. Validation is by --data.val_subjects.")
        rows = [row for row in rows if row.split != "val"]
    elif "val" in splits:
        notes.append("The val split is scored, for want of a labelled test split.")
    rows = [row._replace(split="test") if row.split == "val" else row for row in rows]

    absent = InputError("labels.csv lists it, and no recording is there")
    listed = [
        ListedRow(row, sources[row.path]) if row.path in sources else ListedRow(row, fault=absent)
        for row in natsorted(rows, lambda row: row.name, alg=ns.IGNORECASE)
    ]
    used = list(dict.fromkeys(each.source for each in listed if each.source))
    if not used:
        return Listing(broken=broken, notes=notes, tables=tables)
    return Listing([*used, *tables], listed, broken=broken, notes=notes, tables=tables)


def find_recordings(
    root: Path, suffixes: Collection[str], is_recording: Callable[[Source], bool]
) -> Contents:
    """Return the recordings and the tables of labels under a folder or in a zip.

    Args:
        suffixes: The suffixes of recordings that are one file.
        is_recording: Tells a recording by its kind alone, whatever its name.
    """
    listed, broken = list_sources(root, {*suffixes, ".csv"}, is_recording, unique_names=False)
    sources = {PurePosixPath(source.name): source for source in listed}
    visible = [path for path in sources if not any(part.startswith(".") for part in path.parts)]

    tables = [path for path in visible if path.name.casefold() == "labels.csv"]
    top_level = min((len(path.parts) for path in tables), default=0)

    frame_folders = {path for path in visible if sources[path].is_folder}
    files = set(visible) - set(tables) - frame_folders
    recordings = frame_folders | {
        path for path in files if is_recording(sources[path]) and path.parent not in frame_folders
    }
    # A folder that has recordings below it is not one itself, whatever pictures lie in it.
    recordings -= {parent for path in recordings for parent in path.parents}
    recordings -= _other_streams(frame_folders)

    return Contents(
        [sources[path] for path in natsorted(sorted(recordings), str, alg=ns.IGNORECASE)],
        [sources[path] for path in tables if len(path.parts) == top_level],
        broken,
    )


def rows_by_folders(paths: Sequence[str]) -> list[Row]:
    """Return the rows of recordings that are laid out as `[SPLIT/]CLASS/.../RECORDING`.

    Folders that all recordings share are skipped, and a recording outside the layout gets no row.
    """
    folders = {path: PurePosixPath(path).parent.parts for path in paths}
    unlabelled = {path for path in paths if any(map(UNLABELLED_FOLDER.fullmatch, folders[path]))}
    class_folders = {folders[path] for path in paths if folders[path] and path not in unlabelled}
    shared_levels = _shared_levels(class_folders)
    splits = split_folders(paths)

    rows = []
    for path in paths:
        split, below = splits.get(path, ("", folders[path][shared_levels:]))
        if splits:
            is_in_layout = path in splits
        else:
            all_in_one_folder = class_folders <= {folders[path]}
            is_in_layout = bool(below) or all_in_one_folder

        if path in unlabelled:
            rows.append(Row(path, split=split))
        elif is_in_layout:
            rows.append(Row(path, below[0] if below else "", split=split))
    return rows


def _other_streams(frame_folders: Collection[PurePosixPath]) -> set[PurePosixPath]:
    """Return the folders of colour or infrared frames that lie beside a take's depth folder.

    A neighbour whose name has a number is another take, and is not among them.
    """
    takes = {path.parent for path in frame_folders if DEPTH_FOLDER.fullmatch(path.name)}
    return {
        path
        for path in frame_folders
        if path.parent in takes
        and not DEPTH_FOLDER.fullmatch(path.name)
        and not re.search(r"\d", path.name)
    }


def _shared_levels(folders: Collection[tuple[str, ...]]) -> int:
    """Return how many leading parts all of these paths have in common."""
    count = 0
    for names in zip(*folders, strict=False):
        if len(set(names)) > 1:
            break
        count += 1
    return count
