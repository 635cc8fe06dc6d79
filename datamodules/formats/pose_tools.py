"""What pose estimators write: OpenPose, AlphaPose, MMPose, Ultralytics and Azure Kinect.

A recording is one JSON file, or a folder with a JSON or a text file for each frame.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import PureWindowsPath
from typing import IO, Any, NamedTuple

import numpy as np

from datamodules.errors import InputError, NothingRecorded
from datamodules.formats.assembly import JointRows, Metadata
from datamodules.formats.source import (
    MAX_LONG_FRAMES,
    Source,
    opened,
    require_byte_count,
    require_frame_count,
)
from datamodules.formats.times import times_in_names
from datamodules.sensor import MILLIMETRE
from datamodules.skeletons.layouts import JOINTS, Layout, LayoutName

POSE_KEY = re.compile(
    rb'"(instance_info|keypoint_id2name|instances|k4abt_sdk_version|joint_positions|bone_list'
    rb'|timestamp_usec|pose_keypoints\w*|keypoint_scores)"|"(people|bodies)"\s*:\s*\[\s*\]'
    rb'|"bodies"\s*:\s*\[\s*\{\s*"joints"|\A[^{]*\[\s*\{[^{}]*"image_id"'
)
"""Finds the keys by which a pose tool's JSON differs from settings and notes."""
WHOLE_RECORDING_KEY = re.compile(rb'"(frames|frame_id|image_id|meta_info|k4abt_sdk_version)"')
MMPOSE_PICTURE_KEY = re.compile(rb'"instance_info"\s*:\s*\[\s*\{\s*"keypoints"')

PICTURE_AXES = "opencv"
MMPOSE_3D_AXES = "left-forward-up"  # its demos and its inferencer turn the camera's axes so
LAYOUTS_BY_COUNT: dict[int, LayoutName] = {17: "coco", 18: "openpose_18", 25: "openpose_25"}
OPENPOSE_PARTS = ("pose", "hand_left", "hand_right")

BOX_VALUES = 5  # an Ultralytics line begins with a class, and a box's centre, width and height
USUAL_KEYPOINT_COUNTS = (17, 21)  # Ultralytics' body and hand
MIN_SHARE_IN_BOX, MIN_LEAD = 0.85, 0.15  # by which one reading of such a line is the evident one


class Detection(NamedTuple):
    """One person in one frame.

    Attributes:
        frame: The frame's index, from 0.
        coordinates: (joints, 2 or 3).
        scores: (joints,), if the tool gives them.
        person: The tracker's id, if it follows people.
    """

    frame: int
    coordinates: np.ndarray
    scores: np.ndarray | None = None
    person: int | None = None


def is_pose_json(source: Source) -> bool:
    """Return whether a JSON file is a pose tool's. An empty file counts, so that it is reported."""
    head = _json_head(source)
    return not head or bool(POSE_KEY.search(head))


def read_pose_json(file: IO[bytes]) -> JointRows:
    """Read a whole recording from Azure Kinect, MMPose or AlphaPose, or OpenPose's as a list."""
    content = json.load(TextIOWrapper(file, "utf-8-sig"))
    with _expecting_pose_json():
        match content:
            case {"frames": [{"bodies": _}, *_]}:
                return _read_azure(content)
            case {"instance_info": [{"instances": _}, *_] as frames}:
                return _read_mmpose(frames, content.get("meta_info", {}))
            case [{"instances": _}, *_]:
                return _read_mmpose(content, {})
            case [{"image_id": _, "keypoints": _}, *_]:
                return _read_alphapose(content)
            case [{"people": _}, *_]:
                return _read_frame_documents(content, range(len(content)))
            case [] | {"frames": []} | {"instance_info": []}:
                raise NothingRecorded("no frame has a body")
            case {"people": _} | {"bodies": _} | {"instance_info": _} | [{"keypoints": _}, *_]:
                raise InputError(
                    "it holds one frame. Give the folder, with a numbered file for each"
                )
    raise InputError(
        "it is not the JSON of OpenPose, AlphaPose, MMPose or Azure Kinect. Give its format a "
        "reader with --data.dataset.readers (docs/extending.md)"
    )


def pose_files(folder: Source, suffixes: Collection[str]) -> list[Source]:
    """Return a folder's files that each hold one frame of poses, or none if it has no such series.

    Args:
        suffixes: Which of .json and .txt the frames may have.
    """
    numbered = [
        file
        for file in folder.files()
        if file.suffix in suffixes and re.match(r"(?!\.).*\d", file.stem)
    ]
    documents = [file for file in numbered if file.suffix == ".json"]
    if any(map(_is_frame_document, _probes(documents))):
        return documents
    texts = [file for file in numbered if file.suffix == ".txt"]
    return texts if any(map(_is_ultralytics, _probes(texts))) else []


def read_pose_files(files: Sequence[Source]) -> JointRows:
    """Read the recording in `pose_files`. A frame that has no file shows nobody."""
    if not files:
        raise InputError("it holds no pose tool's frames, which are numbered .json or .txt files")
    require_byte_count(sum(file.size for file in files))
    is_text = files[0].suffix == ".txt"
    # Ultralytics counts a video's frames from 1, and writes no file if it sees nobody.
    frames, times = _number_frames([file.stem for file in files], first=1 if is_text else None)

    if is_text:
        rows = _read_ultralytics([_read_file(file) for file in files], frames)
    else:
        documents = [_read_file(file) for file in files]
        with _expecting_pose_json():
            rows = _read_frame_documents(documents, frames)
    return _timed(rows, frames, times)


# JSON


@contextmanager
def _expecting_pose_json() -> Iterator[None]:
    """Turn the errors of JSON that has only part of a tool's form into an `InputError`."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"an entry lacks the key {error}") from error
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"an entry does not hold whole keypoints ({error})") from error


def _read_azure(content: dict[str, Any]) -> JointRows:
    """Read what the offline processor of the Azure Kinect Body Tracking SDK writes."""
    entries = content["frames"]
    frames = _listed_frames(entries)
    detections = [
        Detection(
            frame,
            np.array(body["joint_positions"], np.float32),
            person=_track_id(body.get("body_id")),
        )
        for frame, entry in zip(frames, entries, strict=True)
        for body in entry["bodies"] or []
    ]
    layout: Layout = [str(name) for name in content.get("joint_names", [])] or "azure_kinect"
    rows = _rows(detections, frames, Metadata(layout, MILLIMETRE, "azure-kinect"))

    microseconds = np.array([entry.get("timestamp_usec") for entry in entries], float)
    return _timed(rows, frames, microseconds / 1e6 if np.ptp(microseconds) > 0 else None)


def _read_mmpose(entries: list[dict[str, Any]], meta_info: dict[str, Any]) -> JointRows:
    """Read the predictions that MMPose's demos or its inferencer save for a video."""
    frames = _listed_frames(entries)
    detections = [
        _mmpose_detection(frame, instance)
        for frame, entry in zip(frames, entries, strict=True)
        for instance in entry["instances"]
    ]
    return _mmpose_rows(detections, frames, meta_info)


def _mmpose_detection(frame: int, instance: dict[str, Any]) -> Detection:
    keypoints = np.array(instance["keypoints"], np.float32).squeeze()
    scores = instance.get("keypoint_scores")
    if scores is not None:
        scores = np.array(scores, np.float32).reshape(len(keypoints))
    return Detection(frame, keypoints, scores, _track_id(instance.get("track_id")))


def _mmpose_rows(
    detections: list[Detection], frames: Sequence[int], meta_info: dict[str, Any]
) -> JointRows:
    by_number = meta_info.get("keypoint_id2name", {})
    names = [str(by_number[number]) for number in sorted(by_number, key=int)]
    if detections and detections[0].coordinates.shape[-1] == 3:
        # Its 17 joints in 3D are those of Human3.6M, and not COCO's.
        return _rows(detections, frames, Metadata(names or None, axes=MMPOSE_3D_AXES))
    return _picture_rows(detections, frames, names)


def _read_alphapose(entries: list[dict[str, Any]]) -> JointRows:
    """Read AlphaPose's results, which have an entry for each person in each picture."""
    pictures = [str(entry["image_id"]) for entry in entries]
    distinct = list(dict.fromkeys(pictures))
    stems = [re.sub(r"\.[A-Za-z]+$", "", PureWindowsPath(picture).name) for picture in distinct]
    frames, times = _number_frames(stems, first=0)
    frame_of = dict(zip(distinct, frames, strict=True))

    detections = []
    for picture, entry in zip(pictures, entries, strict=True):
        keypoints = np.array(entry["keypoints"], np.float32).reshape(-1, 3)
        person = _track_id(entry.get("idx")) or None  # without tracking, everyone is 0
        detections.append(Detection(frame_of[picture], keypoints[:, :2], keypoints[:, 2], person))
    return _timed(_picture_rows(detections, frames), frames, times)


def _read_frame_documents(documents: list[Any], frames: Sequence[int]) -> JointRows:
    """Read the JSON of single frames: OpenPose's, or the like from AlphaPose or MMPose."""
    people = []
    for frame, document in zip(frames, documents, strict=True):
        match document:
            case {"people": listed} | [{"people": listed}] | {"bodies": listed}:
                people += [(frame, person) for person in listed]
            case {"instance_info": listed} | [*listed]:
                people += [(frame, instance) for instance in listed]
            case _:
                raise InputError(f"the file of frame {frame} does not list people")

    if people and "keypoints" in people[0][1]:
        meta_info = documents[0].get("meta_info", {}) if isinstance(documents[0], dict) else {}
        return _mmpose_rows([_mmpose_detection(*person) for person in people], frames, meta_info)
    return _read_openpose(people, frames)


def _read_openpose(people: list[tuple[int, dict[str, Any]]], frames: Sequence[int]) -> JointRows:
    """Read OpenPose's people, given with their frames: body and hands, in 3D if there is any."""
    is_3d = any(any(person.get("pose_keypoints_3d") or ()) for _, person in people)
    parts = {
        part: [_openpose_part(person, part, is_3d) for _, person in people]
        for part in OPENPOSE_PARTS
    }
    counts = {part: max(map(len, found), default=0) for part, found in parts.items()}
    if people and not any(counts.values()):
        raise InputError("its people have no pose_keypoints_2d")

    detections = []
    for index, (frame, person) in enumerate(people):
        found = [parts[part][index] for part in OPENPOSE_PARTS]
        keypoints = np.concatenate(
            [
                values if len(values) else np.zeros((count, values.shape[1]), np.float32)
                for values, count in zip(found, counts.values(), strict=True)
            ]
        )
        track = _track_id(person.get("person_id"))
        detections.append(Detection(frame, keypoints[:, :-1], keypoints[:, -1], track))
    return _picture_rows(detections, frames, _openpose_names(counts))


def _openpose_part(person: dict[str, Any], part: str, is_3d: bool) -> np.ndarray:
    """Return one part's keypoints (joints, coordinates and a score), or none if it is absent."""
    if is_3d:
        return np.array(person.get(f"{part}_keypoints_3d") or [], np.float32).reshape(-1, 4)

    keys = [f"{part}_keypoints_2d", f"{part}_keypoints"]  # the second until version 1.3
    if part == "pose":
        keys.append("joints")  # AlphaPose's --format cmu
    values: list[float] = next((person[key] for key in keys if person.get(key)), [])
    return np.array(values, np.float32).reshape(-1, 3)


def _openpose_names(counts: dict[str, int]) -> list[str]:
    """Return the names of a body's joints and then its hands', or none if it has no hands."""
    hand = JOINTS["mediapipe_hand"]  # OpenPose has the same order
    sides = [side for side in ("left", "right") if counts[f"hand_{side}"] == len(hand)]
    if not sides:
        return []
    layout = LAYOUTS_BY_COUNT.get(counts["pose"])
    body = JOINTS[layout] if layout else [f"body {index}" for index in range(counts["pose"])]
    return [*body, *(f"{side} hand {name}" for side in sides for name in hand)]


def _track_id(value: Any) -> int | None:
    """Return the id in a number or a list of one. Tools that follow nobody write -1."""
    ids = np.array([] if value is None else value, float).ravel()
    return int(ids[0]) if len(ids) == 1 and ids[0] >= 0 and ids[0] % 1 == 0 else None


def _listed_frames(entries: Sequence[dict[str, Any]]) -> list[int]:
    """Return the frame, from 0, of each entry of a list that also has the frames of nobody."""
    numbers = [int(entry.get("frame_id", index)) for index, entry in enumerate(entries)]
    if len(set(numbers)) < len(numbers):
        raise InputError("it has the same frame_id twice. Give each recording a file of its own")
    return _count_from(np.array(numbers, int), min(numbers))


# Ultralytics


def _read_ultralytics(files: Sequence[list[np.ndarray]], frames: Sequence[int]) -> JointRows:
    """Read the lines of each frame's file.

    A line holds a class, a box, the keypoints with or without their scores, perhaps the box's
    confidence, and perhaps a track's id. A tracker omits the id in some frames.
    """
    lines = [line for file in files for line in file]
    if not lines:
        raise NothingRecorded("no frame has a body")
    width, widest = min(map(len, lines)), max(map(len, lines))
    if widest > width + 1:
        raise InputError(f"its lines have from {width} to {widest} values, so some are truncated")

    table = np.stack([line[:width] for line in lines])
    last = table[:, -1]
    ends_in_id = width == widest and bool(((last >= 1) & (last % 1 == 0)).all())
    keypoints = _ultralytics_keypoints(table, ends_in_id)
    has_ids = ends_in_id and BOX_VALUES + keypoints[0].size < width

    line_frames = np.repeat(frames, [len(file) for file in files])
    detections = [
        Detection(
            int(frame),
            values[:, :2],
            values[:, 2] if values.shape[1] == 3 else None,
            int(person) if has_ids else None,
        )
        for frame, values, person in zip(line_frames, keypoints, last, strict=True)
    ]
    return _picture_rows(detections, frames)


def _ultralytics_keypoints(table: np.ndarray, ends_in_id: bool) -> np.ndarray:
    """Return the keypoints (lines, joints, 2 or 3) in the lines of a `table` (lines, values).

    Nothing says whether they have scores. Read rightly, they lie in their box.
    """
    values = table[:, BOX_VALUES:]
    counts = {3: values.shape[1] // 3, 2: (values.shape[1] - ends_in_id) // 2}
    if min(counts.values()) < 2:
        raise InputError("its lines hold boxes without keypoints. Use a pose model")
    readings = [
        values[:, : size * count].reshape(len(table), count, size) for size, count in counts.items()
    ]

    def share_in_box(keypoints: np.ndarray) -> float:
        is_seen = keypoints[..., :2].any(-1) & (keypoints[..., 2:] >= 0.5).all(-1)
        distances = abs(keypoints[..., :2] - table[:, None, 1:3])
        is_inside = (distances <= 0.55 * table[:, None, 3:5]).all(-1)
        return float((is_inside & is_seen).sum() / max(is_seen.sum(), 1))

    worse, better = sorted(readings, key=share_in_box)
    if share_in_box(better) > max(MIN_SHARE_IN_BOX, share_in_box(worse) + MIN_LEAD):
        return better
    for keypoints in readings:
        if keypoints.shape[1] in USUAL_KEYPOINT_COUNTS:
            return keypoints
    raise InputError(
        f"nothing shows whether it has {counts[3]} keypoints with scores or {counts[2]}"
    )


def _parse_ultralytics(text: str) -> list[np.ndarray]:
    return [np.array(line.split(), np.float32) for line in text.splitlines() if line.strip()]


def _is_ultralytics(file: Source) -> bool:
    """Return whether every line of a file has a class, a box and shares of a picture's size."""
    text = file.head().decode("utf-8-sig", "replace")
    if not re.match(r"\s*\d+ ", text):
        return False

    def is_detection(line: np.ndarray) -> bool:
        box, shares = line[1:BOX_VALUES], line[1:-1]
        is_box = len(box) == 4 and box.min() > 0 and box.max() <= 1
        return bool(is_box and line[0] % 1 == 0 and shares.min() > -1 and shares.max() <= 2)

    with suppress(ValueError):
        lines = _parse_ultralytics(text)
        # A table may begin each row with a frame's number. No picture has so many classes.
        return all(map(is_detection, lines)) and len({line[0] for line in lines}) <= 2
    return False


# Folders, and the frames in names


def _probes(files: Sequence[Source]) -> Iterable[Source]:
    """Return the few files by which a series is recognised, since any one may be damaged."""
    filled = [file for file in files if file.size > len("[]\r\n")]
    return {filled[0], filled[len(filled) // 2], filled[-1]} if filled else ()


def _is_frame_document(file: Source) -> bool:
    """Return whether a JSON file is a pose tool's, and holds a single frame."""
    head = _json_head(file)
    is_whole = WHOLE_RECORDING_KEY.search(head) or head.count(b'"people"') > 1
    return bool(MMPOSE_PICTURE_KEY.search(head) or (POSE_KEY.search(head) and not is_whole))


def _json_head(file: Source) -> bytes:
    # Without the zeros, UTF-16 is recognised too, and then refused with its cause.
    return file.head().replace(b"\0", b"")


def _read_file(source: Source) -> Any:
    """Return the JSON in one frame's file, or the numbers in each of its lines."""
    if source.suffix == ".txt" and source.size == 0:
        return []
    try:
        with opened(source, [source.suffix]) as file:
            text = file.read().decode("utf-8-sig")
            return json.loads(text) if source.suffix == ".json" else _parse_ultralytics(text)
    except InputError as error:
        raise InputError(f"{source.stem}{source.suffix}: {error}") from error


def _number_frames(names: list[str], first: int | None) -> tuple[list[int], np.ndarray | None]:
    """Return the frame, from 0, that each name stands for, and its time if the name is that.

    Args:
        names: Names that differ only in their frame's number, such as clip_12.
        first: The number that a tool gives a video's first frame, if that may have no name here.
            Numbers that are padded with zeros are a user's own, and count from their lowest.
    """
    require_frame_count(len(names), MAX_LONG_FRAMES)
    series = {re.sub(r"[\d.]+", "#", name): name for name in names}
    times = times_in_names(names) if len(series) == 1 else None
    if times is not None:
        return np.argsort(np.argsort(times)).tolist(), times

    columns = list(zip(*(re.findall(r"\d+", name) for name in names), strict=False))
    counters = [column for column in columns if len(set(column)) > 1] or columns[-1:]
    if len(series) > 1 or len(counters) != 1 or len(set(map(int, counters[0]))) < len(names):
        raise InputError(
            f"its frames, such as {min(names)} and {max(names)}, are not one numbered series. "
            "Give each video a folder or a file of its own"
        )

    numbers = np.array([int(number) for number in counters[0]])
    is_padded = any(re.match(r"0\d", number) for number in counters[0])
    start = numbers.min() if first is None or is_padded else min(first, numbers.min())
    return _count_from(numbers, start), None


def _count_from(numbers: np.ndarray, start: int) -> list[int]:
    """Return frames' numbers from 0. Where a tool took every nth frame, the others do not count."""
    step = int(np.gcd.reduce(numbers - numbers.min())) if len(numbers) > 2 else 1
    frames = (numbers - start) // max(step, 1)
    require_frame_count(int(frames.max()) + 1, MAX_LONG_FRAMES)
    return frames.tolist()


# From detections to rows


def _picture_rows(
    detections: Sequence[Detection], frames: Sequence[int], names: list[str] | None = None
) -> JointRows:
    """Return the rows of keypoints from a camera. Without `names`, their count names them."""
    count = len(detections[0].coordinates) if detections else 0
    return _rows(
        detections, frames, Metadata(names or LAYOUTS_BY_COUNT.get(count), axes=PICTURE_AXES)
    )


def _rows(detections: Sequence[Detection], frames: Sequence[int], metadata: Metadata) -> JointRows:
    """Return the rows of a recording with these `frames`. Ids count only if everyone has one."""
    if not detections:
        raise NothingRecorded("no frame has a body")
    shape = detections[0].coordinates.shape
    for detection in detections:
        if detection.coordinates.shape != shape or shape[1:] not in ((2,), (3,)):
            raise InputError(
                f"a body in frame {detection.frame} has keypoints {detection.coordinates.shape}, "
                "and all must be (joints, 2) or (joints, 3) alike"
            )
    names = JOINTS[metadata.layout] if isinstance(metadata.layout, str) else metadata.layout
    if isinstance(names, list) and len(names) != shape[0]:
        raise InputError(f"its bodies have {shape[0]} joints, and there are names for {len(names)}")

    people = [detection.person for detection in detections]
    scores = [detection.scores for detection in detections if detection.scores is not None]
    return JointRows(
        coordinates=np.stack([detection.coordinates for detection in detections]),
        frames=np.array([detection.frame for detection in detections]),
        people=None if None in people else np.array(people),
        scores=np.stack(scores) if len(scores) == len(detections) else None,
        frame_count=max(frames) + 1,
        metadata=metadata,
    )


def _timed(rows: JointRows, frames: Sequence[int], times: np.ndarray | None) -> JointRows:
    """Return `rows` with the `times` (frames,), in seconds, of these `frames`."""
    if times is None:
        return rows
    by_frame = np.full(rows.frame_count, np.nan)
    by_frame[list(frames)] = times
    return rows._replace(times=by_frame[rows.frames])
