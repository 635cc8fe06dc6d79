"""Files that hold many skeleton recordings of a benchmark.

CTR-GCN, ST-GCN and pyskl each pack all of NTU RGB+D into one or two files. PKU-MMD comes as long
videos, with label files that mark the actions and a split file that lists the videos.

A fault in a packed file or a split file spoils the whole data set, so its error names the file.
"""

import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePath
from typing import Literal, NamedTuple

import numpy as np

from datamodules.errors import InputError
from datamodules.formats.arrays import read_npy_header, read_pickle, stream_npy, unpickled_array
from datamodules.formats.csv_rows import read_lines, read_numbers
from datamodules.formats.pyskl import MAX_PICKLE_BYTES
from datamodules.formats.skeleton import PKU_COLUMNS
from datamodules.formats.source import (
    Source,
    naming,
    opened,
    require_byte_count,
    require_frame_count,
)

MAX_STREAMED_BYTES = 2**37

OfficialSide = Literal["train", "test"]
"""The side of a benchmark's published split on which a recording lies."""


class PackedRecording(NamedTuple):
    """One recording from a packed file.

    Attributes:
        name: The stem of its original file, or its position if the packed file keeps no names.
        side: Its side of the split.
        label: Its class, from 0.
        slots: Its joints (people, frames, 25, 3), which are zero where unseen.
    """

    name: str
    side: OfficialSide
    label: int
    slots: np.ndarray


def read_ctr_gcn(source: Source, classes: int) -> Iterator[PackedRecording]:
    """Yield the recordings in CTR-GCN's `.npz`, of a data set with so many `classes`.

    It holds `x_train` and `x_test` (recordings, frames, 150), with one-hot `y_train` and `y_test`.
    """
    with (
        naming(source),
        opened(source, [".npz"], MAX_STREAMED_BYTES) as file,
        zipfile.ZipFile(file) as archive,
    ):
        if not {"x_train.npy", "y_train.npy", "x_test.npy", "y_test.npy"} <= {*archive.namelist()}:
            raise InputError("it does not hold x_train, y_train, x_test and y_test")
        yield from _read_ctr_gcn_side(archive, "train", classes)
        yield from _read_ctr_gcn_side(archive, "test", classes)


def _read_ctr_gcn_side(
    archive: zipfile.ZipFile, side: OfficialSide, classes: int
) -> Iterator[PackedRecording]:
    with archive.open(f"x_{side}.npy") as x_file, archive.open(f"y_{side}.npy") as y_file:
        x_header, y_header = read_npy_header(x_file), read_npy_header(y_file)
        if x_header.shape[2:] != (150,) or x_header.shape[0] != y_header.shape[0]:
            raise InputError(f"x_{side} is {x_header.shape}, not (labels, frames, 150)")
        if y_header.shape[1:] not in ((), (1,), (classes,)):
            raise InputError(f"its labels are of {y_header.shape[1]} classes, not {classes}")
        require_frame_count(x_header.shape[1])

        pairs = zip(stream_npy(x_file, x_header), stream_npy(y_file, y_header), strict=True)
        for index, (x, y) in enumerate(pairs):
            label = y.argmax() if y.size > 1 else y.item()
            slots = x.reshape(-1, 2, 25, 3).swapaxes(0, 1)
            yield PackedRecording(f"x_{side}/{index}", side, int(label), slots)


def read_st_gcn(data: Source, labels: Source, side: OfficialSide) -> Iterator[PackedRecording]:
    """Yield the recordings of one `side` of ST-GCN's files.

    Args:
        data: An `.npy` array (recordings, 3, frames, 25, 2).
        labels: A pickle of two lists: the recordings' file names, and their classes.
        side: The side of the split that these two files hold.
    """
    with naming(labels), opened(labels, [".pkl"]) as file:
        names, classes = read_pickle(file)
        if not isinstance(classes, list | tuple):
            classes = unpickled_array(classes).tolist()
        listed = [
            (PurePath(name).stem, int(unpickled_array(label)))
            for name, label in zip(names, classes, strict=True)
        ]

    with naming(data), opened(data, [".npy"], MAX_STREAMED_BYTES) as file:
        header = read_npy_header(file)
        if header.shape[:2] != (len(listed), 3) or header.shape[3:] not in ((25, 1), (25, 2)):
            raise InputError(f"it is {header.shape}, not ({len(listed)}, 3, frames, 25, 2)")
        require_frame_count(header.shape[2])
        for (name, label), joints in zip(listed, stream_npy(file, header), strict=True):
            yield PackedRecording(name, side, label, joints.transpose(3, 1, 2, 0))


def read_pyskl(source: Source, protocol: str) -> Iterator[PackedRecording]:
    """Yield the recordings in pyskl's pickle that belong to a `protocol`, such as xsub.

    The pickle holds `split`, with lists of names, and `annotations`, each with a `keypoint` array.
    """
    with naming(source), opened(source, [".pkl"], MAX_PICKLE_BYTES) as file:
        content = read_pickle(file)
        if not (isinstance(content, dict) and "split" in content and "annotations" in content):
            raise InputError("it does not hold 'split' and 'annotations'")

        split = content["split"]
        train_key, test_key = f"{protocol}_train", f"{protocol}_val"
        if train_key not in split or test_key not in split:
            raise InputError(f"its splits are {list(split)}, not those of {protocol}")
        sides: dict[str, OfficialSide] = dict.fromkeys(split[train_key], "train")
        sides.update(dict.fromkeys(split[test_key], "test"))

        total_bytes = 0
        for entry in content["annotations"]:
            name, slots = entry["frame_dir"], unpickled_array(entry["keypoint"])
            if slots.shape[2:] != (25, 3) or "keypoint_score" in entry:
                raise InputError(f"its keypoints are {slots.shape}, not 25 joints in 3D")
            total_bytes += slots.nbytes  # a small pickle can refer to one large array many times
            require_byte_count(total_bytes, MAX_PICKLE_BYTES)
            if name in sides:
                label = int(unpickled_array(entry["label"]))
                yield PackedRecording(name, sides[name], label, slots)


def read_pku_video(source: Source) -> np.ndarray:
    """Read a PKU-MMD video as (frames, 150). `pku_tracks` turns any run of its rows into tracks."""
    with opened(source, [".txt"]) as file:
        return read_numbers(read_lines(file), PKU_COLUMNS)


def read_pku_labels(source: Source) -> list[tuple[int, int, int]]:
    """Read a PKU-MMD label file, as each action's class (from 1), first frame and end frame."""
    with opened(source, [".txt"]) as file:
        rows = read_numbers(read_lines(file), 4)
        return [(int(action), int(start), int(end)) for action, start, end, _ in rows]


def read_pku_split(source: Source) -> dict[str, OfficialSide]:
    """Read a PKU-MMD split file, as the side of each video by its name in upper case."""
    videos: dict[OfficialSide, set[str]] = {"train": set(), "test": set()}
    side: OfficialSide = "train"
    with naming(source), opened(source, [".txt"]) as file:
        for line in re.split("[:\r\n]", file.read().decode("utf-8-sig")):
            if re.search(r"\d", line):
                names = line.replace(",", " ").split()
                videos[side].update(PurePath(name).stem.upper() for name in names)
            elif line.strip():  # a heading
                side = "train" if "train" in line.lower() else "test"

        if not videos["train"] or not videos["test"]:
            raise InputError("it must list videos under a Training and a Validation heading")
        if both := videos["train"] & videos["test"]:
            raise InputError(f"{min(both)} is in both of its lists")
    return {name: side for side, names in videos.items() for name in names}
