"""A user's own pickle in the form of pyskl and MMAction2, which holds many recordings.

Each recording is an entry of the file: a `Source` of its own, which is named after its `frame_dir`.
"""

import re
from collections import defaultdict
from typing import Any, NamedTuple

from datamodules.errors import InputError, some
from datamodules.formats.arrays import read_pickle, unpickled_array
from datamodules.formats.source import PYSKL_SUFFIXES, Source, opened, parsed

MAX_PICKLE_BYTES = 2**33  # a pickle can only be read whole
PYSKL_KEY = re.compile(rb"annotations|frame_dir|keypoint|\x05\0{0,3}split")  # 5 is its length
SIDE = re.compile("train|val|test", re.IGNORECASE)

Annotation = dict[str, Any]
"""One recording, with `frame_dir`, `keypoint` and perhaps `keypoint_score` and `label`."""


class PysklRecording(NamedTuple):
    """One recording of a pickle.

    Attributes:
        source: The recording's entry in the file.
        label: Its class, or "" if it has none.
        split_names: The names of the pickle's splits that list it, such as xsub_train.
    """

    source: Source
    label: str
    split_names: list[str]

    @property
    def split(self) -> str:
        """The recording's side: "train", "val" or "test", or "" if no split lists it.

        Raises:
            InputError: It is both trained on and scored, as under two protocols.
        """
        sides = {side.lower() for name in self.split_names for side in SIDE.findall(name)[:1]}
        if "train" in sides and len(sides) > 1:
            raise InputError(
                f"{self.source.entry} is in its splits {some(self.split_names)}. Keep one "
                "training and one test split, or list its recordings in labels.csv"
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
        PysklRecording(source.with_entry(name), _label_of(annotation), split_names.get(name, []))
        for name, annotation in annotations.items()
    ]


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
