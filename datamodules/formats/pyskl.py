"""A user's own pickle in the form of pyskl and MMAction2, which holds many recordings.

Each recording is an entry of the file: a `Source` of its own, which is named after its `frame_dir`.
"""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from datamodules.errors import InputError, some
from datamodules.formats.arrays import read_pickle, unpickled_array
from datamodules.formats.assembly import JointRows, Metadata
from datamodules.formats.source import PYSKL_SUFFIXES, Source, opened, parsed

MAX_PICKLE_BYTES = 2**33  # a pickle can only be read whole
PYSKL_KEY = re.compile(rb"annotations|frame_dir|keypoint|\x05\0{0,3}split")  # 5 is its length
COCO_JOINTS = 17
SIDE = re.compile("train|val|test", re.IGNORECASE)

Annotation = dict[str, Any]
"""One recording, with `frame_dir`, `keypoint` and perhaps `keypoint_score` and `label`."""


class PysklRecording(NamedTuple):
    """One recording of a pickle.

    Attributes:
        source: The recording's entry in the file.
        label: Its class, or "" if it has none.
        split_names: The names of the pickle's splits that list it, such as xsub_train, or None if
            the pickle has no splits.
    """

    source: Source
    label: str
    split_names: list[str] | None

    @property
    def split(self) -> str:
        """The recording's side: "train", "val" or "test", or "" if it needs none.

        Raises:
            InputError: It is both trained on and scored, as under two protocols. Or it has a label,
                and the pickle's splits give it no side.
        """
        if self.split_names is None:
            return ""
        sides = {side.lower() for name in self.split_names for side in SIDE.findall(name)[:1]}
        if "train" in sides and len(sides) > 1:
            raise InputError(
                f"it is in the splits {some(self.split_names)}. Keep one training and one test "
                "split, or give the split in labels.csv"
            )
        if self.label and not sides:
            raise InputError(
                "it is in no split called train, val or test. Add it to one, or list the "
                "recordings that you want in labels.csv"
            )
        return min(sides, default="")  # test wins over val


class _Content(NamedTuple):
    """A pickle's annotations and the splits that list each, both by the names of the entries."""

    annotations: dict[str, Annotation]
    split_names: dict[str, list[str]]


def is_pyskl(source: Source) -> bool:
    """Return whether a pickle begins like pyskl's. Other pickles often lie beside recordings."""
    return bool(source.entry or PYSKL_KEY.search(source.head()))


def list_pyskl(source: Source) -> list[PysklRecording]:
    """Return the recordings in a pickle.

    Raises:
        InputError: The file is damaged, or is not pyskl's. The message does not name it.
    """
    annotations, split_names = parsed(source, _read_content)
    return [
        PysklRecording(
            source.with_entry(name),
            _label_of(annotation),
            split_names.get(name, []) if split_names else None,
        )
        for name, annotation in annotations.items()
    ]


def read_pyskl_entry(source: Source) -> JointRows:
    """Read one recording of a pickle. The file itself will do if it holds no other."""
    annotations = parsed(source.container, _read_content).annotations
    if source.entry and source.entry not in annotations:
        raise InputError(f"the pickle has no such recording. It has {some(list(annotations))}")
    first = next(iter(annotations))
    if not source.entry and len(annotations) > 1:
        raise InputError(f"it holds {len(annotations):,} recordings, such as {source.path}/{first}")

    try:
        return _rows_of(annotations[source.entry or first])
    except (TypeError, ValueError) as error:
        raise InputError(f"its arrays are damaged ({error})") from error


def _rows_of(annotation: Annotation) -> JointRows:
    """Return the rows of an annotation, whose keypoints are (people, frames, joints, 2 or 3)."""
    keypoints = _numbers(annotation["keypoint"])
    is_compact = "frame_inds" in annotation and keypoints.ndim == 3  # a row for each detection
    if (keypoints.ndim != 4 and not is_compact) or keypoints.shape[-1] not in (2, 3):
        raise InputError(
            f"its keypoints are {keypoints.shape}, not (people, frames, joints, 2 or 3)"
        )

    scores = None
    if annotation.get("keypoint_score") is not None:
        scores = _numbers(annotation["keypoint_score"]).reshape(keypoints.shape[:-1])
    elif is_compact and keypoints.shape[-1] == 3:
        keypoints, scores = keypoints[..., :2], keypoints[..., 2]

    joint_count, axis_count = keypoints.shape[-2:]
    metadata = Metadata()
    if axis_count == 2:
        metadata = Metadata("coco" if joint_count == COCO_JOINTS else None, axes="opencv")

    if is_compact:
        frames = _numbers(annotation["frame_inds"]).astype(int).reshape(len(keypoints))
        if (frames < 0).any():
            raise InputError("its frame_inds are not frames from 0")
        frame_count = int(_numbers(annotation.get("total_frames", 0)))
        return JointRows(
            keypoints, frames, None, scores, frame_count=frame_count, metadata=metadata
        )
    rows = JointRows.of_array(keypoints, metadata, scores)
    if axis_count == 2:  # a detector puts people in the order of its confidence, frame by frame
        is_someone = np.nan_to_num(rows.coordinates).any((1, 2))
        scores = None if rows.scores is None else rows.scores[is_someone]
        coordinates, frames = rows.coordinates[is_someone], rows.frames[is_someone]
        return JointRows(coordinates, frames, None, scores, None, rows.frame_count, metadata)
    return rows._replace(is_bare=scores is None)


def _numbers(value: Any) -> np.ndarray:
    """Return a pickled array as float32. pyskl stores float16, in which distances overflow."""
    return unpickled_array(value).astype(np.float32)


def _read_content(source: Source) -> _Content:
    with opened(source, PYSKL_SUFFIXES, MAX_PICKLE_BYTES) as file:
        match read_pickle(file):
            case {"annotations": [*listed], "split": dict(splits)}:
                pass
            case {"annotations": [*listed]} | [*listed]:
                splits = {}
            case annotation:
                listed, splits = [annotation], {}
        if not listed or not all(isinstance(each, dict) and "keypoint" in each for each in listed):
            raise InputError("it does not hold pyskl's annotations, each with a 'keypoint' array")

        annotations: dict[str, Annotation] = {}
        for position, annotation in enumerate(listed):
            name = _entry_name(annotation.get("frame_dir") or annotation.get("filename"))
            if name in annotations:
                raise InputError(f"it has two recordings called {name}")
            annotations[name or str(position)] = annotation

        split_names = defaultdict(list)
        for split_name, members in splits.items():
            for member in members:
                split_names[_entry_name(member)].append(str(split_name))
        return _Content(annotations, dict(split_names))


def _entry_name(frame_dir: Any) -> str:
    """Return a `frame_dir` in a form that can be the last part of a path, and is not hidden."""
    return re.sub(r"[/\\]", "_", _as_text(frame_dir).lstrip("./\\"))


def _label_of(annotation: Annotation) -> str:
    label = annotation.get("label")
    if isinstance(label, list | tuple):
        if len(label) > 1:
            raise InputError("a recording has several labels, and a model learns one for each")
        label = label[0] if label else None
    text = _as_text(label)
    return "" if text == "-1" else text  # as pyskl marks a recording whose class is not known


def _as_text(value: Any) -> str:
    """Return a pickled name or number as text. It may be one of NumPy's scalars."""
    if value is None or isinstance(value, str):
        return value or ""
    array = unpickled_array(value)
    if array.size != 1:
        raise InputError(f"it holds {array.size} values where one name or label belongs")
    return str(array.item())
