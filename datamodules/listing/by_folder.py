"""Listing custom data: finding recordings by their kind, and labelling them by their folders."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from natsort import natsorted, ns

from datamodules.errors import InputError, some
from datamodules.formats.csv_rows import TABLE_SUFFIXES
from datamodules.formats.frames import DEPTH_FOLDER
from datamodules.formats.pyskl import PysklRecording, list_pyskl
from datamodules.formats.source import PYSKL_SUFFIXES, Source, list_sources, naming
from datamodules.listing.labels import LABEL_SUFFIXES, read_labels, split_folders
from datamodules.listing.rows import ListedRow, Listing, Row

UNLABELLED_FOLDER = re.compile("unlabell?ed", re.IGNORECASE)
LABELS_NAMES = {f"labels{suffix}" for suffix in LABEL_SUFFIXES}
HIDDEN_PREFIXES = (".", "~$")  # Excel keeps a ~$ file beside each workbook that it has open
CAMERA_LOGS = ("odometry", "imu", "camera_matrix")  # the stems of tables that a phone's scan has


class Contents(NamedTuple):
    """The files under a root that matter to custom data.

    Attributes:
        recordings: Files, folders of frames and the entries of pyskl pickles, in natural order.
        tables: The topmost tables of labels, such as `labels.csv`.
        broken: Zips and folders that could not be looked into.
        camera_logs: The names of tables that describe a depth camera, and are no recordings.
        packed: What pyskl pickles say about their entries, by the names of those.
    """

    recordings: list[Source]
    tables: list[Source]
    broken: list[Source]
    camera_logs: list[str]
    packed: dict[str, PysklRecording]


def list_custom(
    root: Path, suffixes: Collection[str], is_recording: Callable[[Source], bool]
) -> Listing:
    """Return the recordings under `root`, labelled by `labels.csv` or else by their folders."""
    contents = find_recordings(root, suffixes, is_recording)
    tables, sources = contents.tables, {source.name: source for source in contents.recordings}
    rows, notes = _rows_by_tables(contents) if tables else (_rows_without_tables(contents), [])
    rows = [_with_packed_split(listed, contents.packed) for listed in rows]

    if strays := natsorted(sources.keys() - {listed.row.path for listed in rows}):
        where = "not in labels.csv" if tables else "in no class's folder"
        notes.append(f"Ignoring the recordings that are {where}: {some(strays, 3)}.")
    if logs := contents.camera_logs:
        notes.append(f"Ignoring the tables that describe a camera: {some(logs, 3)}.")

    splits = {listed.row.split for listed in rows if listed.row.label}
    if {"val", "test"} <= splits:
        notes.append("The val split is not used. Validation is by --data.val_subjects.")
        rows = [listed for listed in rows if listed.row.split != "val"]
    elif "val" in splits:
        notes.append("The val split is scored, for want of a labelled test split.")

    def completed(listed: ListedRow) -> ListedRow:
        row = listed.row._replace(split="test") if listed.row.split == "val" else listed.row
        if row.path in sources:
            return listed._replace(row=row, source=sources[row.path])
        absent = InputError("labels.csv lists it, but no recording is there")
        return listed._replace(row=row, fault=absent)

    rows = natsorted(map(completed, rows), lambda listed: listed.row.name, alg=ns.IGNORECASE)
    used = list(dict.fromkeys(listed.source for listed in rows if listed.source))
    if not used:
        return Listing(broken=contents.broken, notes=notes, tables=tables)
    return Listing([*used, *tables], rows, broken=contents.broken, notes=notes, tables=tables)


def find_recordings(
    root: Path, suffixes: Collection[str], is_recording: Callable[[Source], bool]
) -> Contents:
    """Return the recordings and the tables of labels under a folder or in a zip.

    Args:
        suffixes: The suffixes of recordings that are one file.
        is_recording: Tells a recording by its kind alone, whatever its name.
    """
    wanted = {*suffixes, *LABEL_SUFFIXES}
    listed, broken = list_sources(root, wanted, is_recording, unique_names=False)
    sources = {PurePosixPath(source.name): source for source in listed}
    visible = [
        path for path in sources if not any(part.startswith(HIDDEN_PREFIXES) for part in path.parts)
    ]

    tables = [path for path in visible if path.name.casefold() in LABELS_NAMES]
    top_level = min((len(path.parts) for path in tables), default=0)

    frame_folders = {path for path in visible if sources[path].is_folder}
    takes = {path.parent for path in frame_folders if DEPTH_FOLDER.fullmatch(path.name)}
    files = set(visible) - set(tables) - frame_folders
    files = {path for path in files if path.parent not in frame_folders}
    camera_logs = {path for path in files if _is_camera_log(path, takes)}

    paths = frame_folders | {path for path in files - camera_logs if is_recording(sources[path])}
    # A folder that has recordings below it is not one itself, whatever pictures lie in it.
    paths -= {parent for path in paths for parent in path.parents}
    paths -= _other_streams(frame_folders, takes)

    recordings: list[Source] = []
    packed: dict[str, PysklRecording] = {}
    for path in natsorted(sorted(paths), str, alg=ns.IGNORECASE):
        entries = _pyskl_entries(sources[path])
        recordings += [entry.source for entry in entries] or [sources[path]]
        packed |= {entry.source.name: entry for entry in entries}

    topmost = [sources[path] for path in tables if len(path.parts) == top_level]
    return Contents(recordings, topmost, broken, natsorted(map(str, camera_logs)), packed)


def find_recordings_at(
    path: Path, suffixes: Collection[str], is_recording: Callable[[Source], bool]
) -> Contents:
    """Do as `find_recordings`, for a path that may also lead into a zip or a pickle."""
    outer = next(each for each in (path, *path.parents) if each.exists())
    contents = find_recordings(outer, suffixes, is_recording)
    within = [each for each in contents.recordings if Path(each.path).is_relative_to(path)]
    return contents._replace(recordings=within)


def leads_into_file(path: Path) -> bool:
    """Return whether a path goes on below a file, as `takes.zip/wave.npy` does."""
    return any(parent.is_file() for parent in path.parents)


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


def _rows_by_tables(contents: Contents) -> tuple[list[ListedRow], list[str]]:
    """Return the rows that the tables of labels list, and a note of the columns that they ignore.

    Raises:
        InputError: A table is wrong, or differs from another in its folder.
    """
    by_folder = defaultdict(list)
    for table in contents.tables:
        by_folder[PurePosixPath(table.name).parent].append(table)

    rows, unused = [], []
    for first, *others in by_folder.values():
        labels = read_labels(first, contents.recordings)
        for other in others:  # such as the workbook that a labels.csv was exported from
            if read_labels(other, contents.recordings).rows != labels.rows:
                raise InputError(f"{first.path} and {other.path} differ. Move one of them away")
        rows += labels.rows
        unused += labels.unused

    if not unused:
        return rows, []
    name, headings = PurePosixPath(contents.tables[0].name).name, list(dict.fromkeys(unused))
    return rows, [f"These columns of {name} are not used: {some(headings, 50)}."]


def _rows_without_tables(contents: Contents) -> list[ListedRow]:
    """Return the rows that the folders give, unless pyskl pickles tell classes apart themselves."""
    packed = contents.packed
    files = {
        source.name: posixpath.dirname(source.name) if source.name in packed else source.name
        for source in contents.recordings
    }
    by_file = {row.path: row for row in rows_by_folders(list(dict.fromkeys(files.values())))}
    has_own_labels = len({entry.label for entry in packed.values()} - {""}) > 1

    rows = []
    for name, file in files.items():
        if has_own_labels and name in packed:
            rows.append(by_file.get(file, Row(file))._replace(path=name, label=packed[name].label))
        elif file in by_file:
            rows.append(by_file[file]._replace(path=name))
    return [ListedRow(row) for row in rows]


def _with_packed_split(listed: ListedRow, packed: Mapping[str, PysklRecording]) -> ListedRow:
    """Return a row with the split that its pyskl pickle gives it, if it has none."""
    entry = packed.get(listed.row.path)
    if entry is None or listed.row.split:
        return listed
    with naming(entry.source):
        return listed._replace(row=listed.row._replace(split=entry.split))


def _pyskl_entries(source: Source) -> list[PysklRecording]:
    """Return the recordings in a pyskl pickle. Any other file has none, and is read as it is."""
    if source.suffix in PYSKL_SUFFIXES:
        with suppress(InputError):  # reading it tells the cause, unless it has a custom reader
            return list_pyskl(source)
    return []


def _is_camera_log(path: PurePosixPath, takes: Collection[PurePosixPath]) -> bool:
    """Return whether a file is a table that lies beside a take's depth folder, or is named so."""
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    return is_table and (path.parent in takes or path.stem.casefold() in CAMERA_LOGS)


def _other_streams(
    frame_folders: Collection[PurePosixPath], takes: Collection[PurePosixPath]
) -> set[PurePosixPath]:
    """Return the folders of colour or infrared frames that lie beside a take's depth folder.

    A neighbour whose name has a number is another take, and is not among them.
    """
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
