"""The benchmark of rooms: real bodies in real empty frames, scored against the bodies alone.

Run it as `python benchmarks/scene.py ROOMS msr|utd FOLDER`. ROOMS has a folder of depth frames in
millimetres for each recording, and FOLDER the data set's raw files. Such a body stands in one place
from the first frame to the last, and as a rule moves only a limb.
"""

import json
import math
import time
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from jsonargparse.typing import PositiveInt

from datamodules import find_people
from datamodules.description import DepthDescription, built_in
from datamodules.formats.source import file_source
from datamodules.validation import validated
from lightning_app import InputError, Model

EMPTY_FRAMES = {"office-empty": slice(None), "lab": slice(12), "corridor": slice(11, 16)}
GAPS = {"clear of the furniture": 1.12, "touching it": 1.0}  # the room's depth over the body's
FRAME_RATES = {"msr": 15, "utd": 30}
CAMERA_RATES = (30, 60)
STREAMED_BODIES = 5


def depth_of(path: Path, name: str = "depth-folder") -> np.ndarray:
    """Return a recording of the data set `name` as depth maps in millimetres."""
    dataset = validated(DepthDescription, built_in(name, "point_cloud"))
    with dataset.reader.open(file_source(path.parent, path.name)) as maps:
        return (1000 * dataset.unit * np.stack([*maps])).round().astype(np.uint16)


def bodies_in(folder: Path, name: str, split: str, every: int) -> Iterator[tuple[np.ndarray, str]]:
    """Yield every so many recordings of a data set's split, each with its class."""
    dataset = validated(DepthDescription, built_in(name, "point_cloud"))
    subjects = dataset.test_subjects if split == "test" else dataset.train_subjects
    labels = {}
    for path in sorted(folder.rglob("*")):
        identity = dataset.identify(path.stem)
        if identity and identity.subject in subjects:
            labels[path] = dataset.classes[identity.action - 1]
    for path in list(labels)[::every]:
        yield depth_of(path, name), labels[path]


def pasted(body: np.ndarray, room: np.ndarray, gap: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a body in the frames of a room, and where it can be seen.

    The room is scaled so that all but a fiftieth of what the body hides is `gap` times as far.
    """
    step = room.shape[2] // body.shape[2]
    frames = room[np.arange(len(body)) % len(room), ::step, ::step].astype(np.float32)
    both = (body > 0) & (frames > 0)
    frames *= gap * np.quantile(body[both] / frames[both], 0.98)
    seen = (body > 0) & ((frames == 0) | (body < frames))
    return np.where(seen, body, frames).astype(np.uint16), seen


def overlap(found: np.ndarray, true: np.ndarray) -> float:
    """Return the intersection of two masks over their union."""
    return round(float((found & true).sum() / (found | true).sum()), 3)


def frames_a_second(body: np.ndarray, rate: int, room: np.ndarray, camera_rate: int) -> int:
    """Return the speed of the shipped model's stream of 640 x 480, in processor time.

    The body was recorded at `rate`, keeps its pace, and acts forwards and backwards. The people are
    found in every frame, and the network sees 15 frames of each second.
    """
    to_and_fro = np.concatenate([body, body[::-1]]).repeat(camera_rate // rate, 0)
    frames = pasted(to_and_fro, room, max(GAPS.values()))[0].repeat(2, 1).repeat(2, 2)
    stream = Model.load("msr", {"frame_rate": camera_rate}).stream()
    for frame in frames:  # the stream learns the room
        stream.push(frame)
    start = time.process_time()
    for frame in frames:
        stream.push(frame)
    return round(len(frames) / (time.process_time() - start))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("rooms", type=Path)
    parser.add_argument("dataset", choices=("msr", "utd"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checkpoint", help="without one, only the overlap is measured")
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--every", type=PositiveInt, default=5, help="take every so many")
    options = parser.parse_args()

    torch.set_num_threads(1)
    rate = FRAME_RATES[options.dataset]
    sensor = {"unit": 0.001, "frame_rate": rate}
    model = Model.load(options.checkpoint, sensor) if options.checkpoint else None
    rooms = [depth_of(options.rooms / name)[frames] for name, frames in EMPTY_FRAMES.items()]
    right, overlaps = Counter[str](), defaultdict(list)
    bodies = list(bodies_in(options.folder, options.dataset, options.split, options.every))
    for number, (body, label) in enumerate(bodies):
        recordings = {"clean": body}
        for name, gap in GAPS.items():
            recordings[name], seen = pasted(body, rooms[number % len(rooms)], gap)
            overlaps[name].append(overlap(find_people(recordings[name]) > 0, seen))

        right["recordings"] += 1
        if model:
            for name, depth in recordings.items():
                with suppress(InputError):  # a refusal counts as wrong
                    right[name] += model.predict(depth).guess == label

    streamed = [body for body, _ in bodies[:: math.ceil(len(bodies) / STREAMED_BODIES)]]
    speeds = {
        camera_rate: sorted(frames_a_second(body, rate, rooms[0], camera_rate) for body in streamed)
        for camera_rate in CAMERA_RATES
    }
    turning = find_people(depth_of(options.rooms / "turning")) > 0
    results = {
        "right": right,
        "mean overlap": {name: np.mean(each).round(3) for name, each in overlaps.items()},
        "median overlap": {name: np.median(each).round(3) for name, each in overlaps.items()},
        "turning": overlap(turning, np.load(options.rooms / "turning-masks.npz")["masks"]),
        "frames a second, by the camera's rate": speeds,
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
