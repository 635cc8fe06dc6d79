"""Listing a benchmark, whose file names say who performs what.

A skeleton benchmark may also come as PKU-MMD's long videos, or packed into one file.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePath

import numpy as np

from datamodules.description import DepthDescription, Description, SkeletonDescription
from datamodules.errors import InputError, NothingRecorded
from datamodules.formats.assembly import Tracks
from datamodules.formats.benchmarks import (
    PackedRecording,
    read_ctr_gcn,
    read_pku_labels,
    read_pku_split,
    read_pku_video,
    read_pyskl,
    read_st_gcn,
)
from datamodules.formats.skeleton import pku_tracks
from datamodules.formats.source import (
    Source,
    file_source,
    list_sources,
    naming,
    opened,
    require_frame_count,
)
from datamodules.listing.rows import Excerpt, Identity, ListedRow, Listing, ProtocolName, Row, Side

NTU_IGNORE_LIST = "samples_with_missing_skeletons"
PKU_SPLIT_FILES = {"xsub": "cross-subject", "xview": "cross-view"}
PACKED_SUFFIXES = (".npz", ".npy", ".pkl")
PROTOCOL_SPELLINGS = {
    "xsub": {"xsub", "csub", "cs"},
    "xview": {"xview", "cv"},
    "xset": {"xset", "cset"},
}
ST_GCN_FILES: dict[Side, tuple[str, str]] = {
    "train": ("train_data.npy", "train_label.pkl"),
    "test": ("val_data.npy", "val_label.pkl"),
}


def list_depth_set(dataset: DepthDescription, root: Path) -> Listing:
    """Return the depth recordings under `root` whose names follow the data set's pattern."""
    suffixes = dataset.reader.array_suffixes

    def is_recording(source: Source) -> bool:
        is_readable = dataset.frame_folders if source.is_folder else source.suffix in suffixes
        return is_readable and bool(dataset.match(source.stem))

    found, broken = list_sources(root, suffixes, is_recording)
    sources = [source for source in found if is_recording(source)]
    return Listing(sources, [_row_by_name(dataset, source) for source in sources], broken=broken)


def list_skeleton_set(dataset: SkeletonDescription, root: Path, protocol: ProtocolName) -> Listing:
    """Return a skeleton benchmark's recordings. Raw files are preferred to packed ones.

    Args:
        root: A folder, a zip or a packed file.
    """
    if root.is_file() and root.suffix.lower() in PACKED_SUFFIXES:
        beside = [file_source(root.parent, path.name) for path in sorted(root.parent.iterdir())]
        named = [source for source in beside if source.name == root.name]
        return _list_packed(dataset, protocol, named, beside)

    suffixes = dataset.reader.suffixes

    def is_raw(source: Source) -> bool:
        return source.suffix in suffixes and bool(dataset.match(source.stem))

    def is_companion(source: Source) -> bool:
        is_split_file = source.stem.lower().startswith("cross")
        return dataset.long_videos and (is_split_file or _is_pku_label(source))

    sources, broken = list_sources(
        root, [*suffixes, *PACKED_SUFFIXES], is_raw, is_companion=is_companion
    )
    raw = [source for source in sources if is_raw(source)]
    if not raw:
        packed = [source for source in sources if _is_packed(dataset, source)]
        listing = _list_packed(dataset, protocol, packed, sources)
    elif dataset.long_videos:
        listing = _list_long_videos(dataset, protocol, raw, sources)
    else:
        listing = _list_raw(dataset, raw, sources)
    return listing._replace(broken=broken)


# Raw files, with one recording in each


def _row_by_name(dataset: Description, source: Source) -> ListedRow:
    """Return the row of a source whose name follows the data set's pattern."""
    identity = dataset.identify(source.stem)
    assert identity is not None
    return ListedRow(Row.numbered(source.name, identity), source)


def _list_raw(
    dataset: SkeletonDescription, raw: Sequence[Source], sources: Sequence[Source]
) -> Listing:
    """List the `raw` recordings, and obey any of NTU RGB+D's ignore lists among the `sources`."""
    ignore_lists = [
        source
        for source in sources
        if source.stem.endswith(NTU_IGNORE_LIST) and not source.stem.startswith(".")
    ]
    ignored = {name: source for source in ignore_lists for name in _read_ignore_list(source)}

    rows = []
    for source in raw:
        listed = _row_by_name(dataset, source)
        if ignore_list := ignored.get(source.stem.upper()):
            listed = listed._replace(fault=NothingRecorded(f"it is listed in {ignore_list.name}"))
        rows.append(listed)
    return Listing([*raw, *ignore_lists], rows)


def _read_ignore_list(source: Source) -> list[str]:
    with naming(source), opened(source, [".txt"]) as file:
        return file.read().decode("utf-8-sig").upper().split()


# PKU-MMD's long videos, which are cut at their labels


def _is_pku_label(source: Source) -> bool:
    return "label" in PurePath(source.name).parent.name.lower()


def _list_long_videos(
    dataset: SkeletonDescription,
    protocol: ProtocolName,
    raw: Sequence[Source],
    sources: Sequence[Source],
) -> Listing:
    """List each labelled action of the long videos.

    Args:
        raw: The videos and their label files, which have the same names in another folder.
        sources: All files, among which is the split file.
    """
    root = raw[0].root
    labels = {source.stem.upper(): source for source in raw if _is_pku_label(source)}
    videos = [source for source in raw if not _is_pku_label(source)]
    if not (labels and videos):
        raise InputError(
            f"{root} needs the videos, and their labels in a folder or a zip named like Label. "
            "Unpack a .7z first"
        )

    wanted = PKU_SPLIT_FILES[protocol]
    matching = [s for s in sources if s.stem.lower().replace("_", "-").startswith(wanted)]
    unpacked = [source for source in matching if not source.member]
    split_files = unpacked or matching
    if len(split_files) != 1:
        found = ", ".join(source.name for source in split_files) or "none"
        raise InputError(f"{root} must hold one split file like {wanted}.txt, and has {found}")

    rows = _long_video_rows(dataset, videos, labels, read_pku_split(split_files[0]))
    return Listing([*raw, *split_files], rows, protocol)


def _long_video_rows(
    dataset: SkeletonDescription,
    videos: Sequence[Source],
    labels: Mapping[str, Source],
    sides: Mapping[str, Side],
) -> Iterator[ListedRow]:
    """Yield the rows of all videos. `labels` and `sides` go by the videos' names in capitals."""
    for name in sorted(sides.keys() - {video.stem.upper() for video in videos}):
        absent = NothingRecorded("the split file lists this video, but it is not there")
        yield ListedRow(Row(f"{name}.txt"), fault=absent)

    for video in videos:
        name = video.stem.upper()
        if name not in sides:
            unlisted = NothingRecorded("it is in neither list of the split file")
            yield ListedRow(Row(video.name), fault=unlisted)
        elif name not in labels:
            yield ListedRow(Row(video.name), fault=InputError("it has no label file"))
        else:
            yield from _actions_of_video(dataset, video, labels[name], sides[name])


def _actions_of_video(
    dataset: SkeletonDescription, video: Source, label_file: Source, side: Side
) -> Iterator[ListedRow]:
    """Yield a row for each action of a video, or one row for the file that cannot be read."""
    being_read = video
    try:
        frames = read_pku_video(video)
        being_read = label_file
        actions = read_pku_labels(label_file)
    except InputError as error:
        yield ListedRow(Row(being_read.name), fault=error)
        return

    match = dataset.match(video.stem.upper())
    assert match is not None
    # The names do not say who performs. The video's number is the nearest thing to a subject.
    subject = int(re.sub(r"\D", "", match["video"]))
    camera = "LMR".find(match["view"]) + 1
    for trial, (action, start, end) in enumerate(actions, 1):
        row = Row.numbered(video.name, Identity(action, subject, trial, camera=camera), side)
        excerpt = Excerpt(partial(_cut_video, frames, start, end))
        yield ListedRow(row._replace(start=start, end=end), video, excerpt=excerpt)


def _cut_video(frames: np.ndarray, start: int, end: int) -> Tracks:
    """Return the tracks of one action in a video's `frames` (frames, 150)."""
    if not 0 <= start < end:
        raise NothingRecorded("its label covers no frame")
    if end > len(frames) + 1:  # a label that counts frames from 1 may end one beyond
        raise InputError(f"truncated: the video has only {len(frames)} frames")
    return pku_tracks(frames[start:end])


# A whole data set, packed for CTR-GCN, pyskl or ST-GCN


def _is_packed(dataset: SkeletonDescription, source: Source) -> bool:
    """Return whether a file is named like the data set's packed form, or like ST-GCN's."""
    if PurePath(source.name).name == ST_GCN_FILES["train"][0]:
        return True
    if not dataset.packed or source.suffix not in (".npz", ".pkl"):
        return False
    return bool(re.match(dataset.packed, source.stem, re.IGNORECASE))


def _is_pyskl(source: Source) -> bool:
    return source.suffix == ".pkl" and not source.stem.endswith("_label")


def _list_packed(
    dataset: SkeletonDescription,
    protocol: ProtocolName,
    candidates: Sequence[Source],
    sources: Sequence[Source],
) -> Listing:
    """List the one among the `candidates` that fits the protocol.

    Args:
        sources: All files, among which are the other three of an ST-GCN folder.
    """
    if not (candidates and dataset.packed):
        return Listing()

    source = _choose_packed(candidates, protocol)
    if source.suffix == ".npz":
        recordings = read_ctr_gcn(source, len(dataset.classes))
        return Listing([source], _packed_rows(dataset, {source: recordings}), protocol)
    if _is_pyskl(source):
        recordings = read_pyskl(source, protocol)
        return Listing([source], _packed_rows(dataset, {source: recordings}), protocol)

    used, contents = [], {}
    for side, (data_name, labels_name) in ST_GCN_FILES.items():
        data = _neighbour(source, data_name, sources)
        labels = _neighbour(source, labels_name, sources)
        contents[data] = read_st_gcn(data, labels, side)
        used += [data, labels]
    return Listing(used, _packed_rows(dataset, contents), protocol)


def _choose_packed(candidates: Sequence[Source], protocol: ProtocolName) -> Source:
    """Return the only packed file that holds the protocol's split, or raise InputError."""
    fitting = [source for source in candidates if _protocol_of(source) in (protocol, None)]
    if not fitting:
        other = _protocol_of(candidates[0])
        raise InputError(f"{candidates[0].path} is split by {other}. Pass --data.protocol {other}")
    if len(fitting) > 1:
        paths = " and ".join(source.path for source in fitting)
        raise InputError(f"{paths} each hold the data set. Pass one of them as --data.root")
    return fitting[0]


def _protocol_of(source: Source) -> str | None:
    """Return the protocol in a packed file's name or, for ST-GCN, in its folder's, if any."""
    if _is_pyskl(source):  # which holds the splits of all protocols
        return None

    name = source.stem if source.suffix == ".npz" else PurePath(source.path).parent.name
    words = set(re.split(r"[\W_]", name.lower()))
    named = (protocol for protocol, spellings in PROTOCOL_SPELLINGS.items() if spellings & words)
    return next(named, None)


def _neighbour(source: Source, name: str, sources: Sequence[Source]) -> Source:
    """Return the one of the `sources` that has this name and lies beside `source`."""
    path = PurePath(source.name).with_name(name).as_posix()
    found = next((other for other in sources if other.name == path), None)
    if found is None:
        raise InputError(f"{source.root / path} is missing beside {source.path}")
    return found


def _packed_rows(
    dataset: SkeletonDescription, contents: Mapping[Source, Iterator[PackedRecording]]
) -> Iterator[ListedRow]:
    """Yield a row for each packed recording, as the files are read."""
    recordings = ((source, packed) for source in contents for packed in contents[source])
    for number, (source, packed) in enumerate(recordings, 1):
        named = None if dataset.long_videos else dataset.identify(packed.name)
        identity = (named or Identity(trial=number))._replace(action=packed.label + 1)
        row = Row.numbered(f"{source.name}/{packed.name}", identity, packed.side)

        # A pyskl file gives another selection under each protocol, so a number would not last.
        part = packed.name if source.suffix == ".pkl" else str(number)
        excerpt = Excerpt(partial(_packed_tracks, packed), centred=source.suffix == ".npz")
        yield ListedRow(row, source, part=part, excerpt=excerpt)


def _packed_tracks(packed: PackedRecording) -> Tracks:
    require_frame_count(packed.slots.shape[1] or 1)
    return Tracks(packed.slots, "kinect_v2", in_slots=True)
