"""Skeleton tables as trackers write them: `python benchmarks/tables.py PART [CHECKPOINT FOLDER]`.

| part | takes | measures |
|---|---|---|
| `rates` | a detector, and the folder that precog.py lays out | its F1 at 10, 30 and 60 a second |
| `drops` | a classifier, and UTD-MHAD's skeletons | its accuracy when frames are dropped |
| `orders` | the same | how many are refused when the joints come in another order |
| `ids` | nothing | time and memory when a tracker issues many ids for one person |
"""

import csv
import json
import logging
import sys
import tempfile
import time
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from datamodules import read_skeleton
from datamodules.errors import InputError
from datamodules.skeletons.layouts import Layout, mapping
from lightning_app import Model
from lightning_app.detection import Segment, Timeline, detection_scores

RATE = 30  # of both data sets


def write_table(path: Path, poses: np.ndarray, **keys: np.ndarray) -> Path:
    """Save a row for each of the `poses` (frames, joints, 3), after a cell for each key."""
    header = [*keys, *(f"j{joint}_{axis}" for joint in range(poses.shape[1]) for axis in "xyz")]
    rows = np.column_stack([*keys.values(), poses.reshape(len(poses), -1)])
    np.savetxt(path, rows, "%.4f", ",", header=",".join(header), comments="")
    return path


def rates(scratch: Path, checkpoint: str, folder: str) -> Iterator[dict[str, object]]:
    """Detect in PRECOG's test recordings. Frames between the recorded ones are interpolated."""
    spans = defaultdict(list)
    with Path(folder, "labels.csv").open() as file:
        for row in csv.DictReader(file):
            if row["split"] == "test":
                spans[row["path"]].append((row["label"], int(row["start"]), int(row["end"])))
    logging.disable(logging.WARNING)  # of each file's label column
    recordings = {name: read_skeleton(Path(folder, name))[0] for name in spans}

    for rate in (10, 30, 60):
        models = {"times": Model.load(checkpoint)}
        models["rate given"] = Model.load(checkpoint, {"frame_rate": rate})
        timelines = defaultdict(list)
        for name, recorded in recordings.items():
            at = np.arange(0, len(recorded) - 0.75, RATE / rate)
            poses = (recorded[np.floor(at).astype(int)] + recorded[np.ceil(at).astype(int)]) / 2
            table = write_table(scratch / "timed.csv", poses, timestamp=1000 * at / RATE)
            for how, model in models.items():
                true = [
                    Segment(model.classes.index(label), *np.searchsorted(at, span).tolist())
                    for label, *span in spans[name]
                ]
                found = [
                    Segment(model.classes.index(each.label), each.start, each.end, each.probability)
                    for each in model.detect(table if how == "times" else poses)
                ]
                timelines[how].append(Timeline(name, len(poses), true, found))
        scores = {how: detection_scores(each, rate)["f1_50"] for how, each in timelines.items()}
        yield {"rate": rate} | {how: round(100 * f1, 1) for how, f1 in scores.items()}


def even_subjects(folder: str, layout: Layout) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the class and the poses (frames, 20, 3) of each of UTD-MHAD's test recordings."""
    for path in sorted(Path(folder).glob("a*_s[2468]_*.mat")):
        yield (
            int(path.stem.split("_")[0][1:]) - 1,
            read_skeleton(path)[0][:, mapping("utd", layout)],
        )


def outcome(model: Model, recording: Path | np.ndarray, label: int) -> str:
    """Return whether a recording's prediction is right, wrong or refused."""
    try:
        return "right" if model.predict(recording).guess == model.classes[label] else "wrong"
    except InputError:
        return "refused"


def drops(scratch: Path, checkpoint: str, folder: str) -> Iterator[dict[str, object]]:
    """Drop frames at random from one half of each recording, as a webcam does while it is busy."""
    model, rng = Model.load(checkpoint), np.random.default_rng(0)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for label, poses in even_subjects(folder, model.preprocessor.dataset.layout):
        counts["none dropped"][outcome(model, poses, label)] += 1
        frames = np.arange(len(poses))
        is_busy = (frames < len(poses) / 2) == rng.choice([True, False])
        for share in (0.5, 0.75):
            kept = frames[~is_busy | (rng.random(len(poses)) >= share)]
            table = write_table(scratch / "r.csv", poses[kept], time=kept / RATE)
            counts[f"{share:.0%} dropped, no times"][outcome(model, poses[kept], label)] += 1
            counts[f"{share:.0%} dropped, with times"][outcome(model, table, label)] += 1
    return iter({"recordings": how, **count} for how, count in counts.items())


def orders(scratch: Path, checkpoint: str, folder: str) -> Iterator[dict[str, object]]:
    """Give each recording as an array, in four orders of its joints."""
    model, rng = Model.load(checkpoint), np.random.default_rng(0)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for label, poses in even_subjects(folder, "utd"):
        known = {layout: mapping("utd", layout) for layout in ("utd", "kinect_v1", "msr")}
        for name, order in (known | {"random": rng.permutation(20)}).items():
            counts[name][outcome(model, poses[:, order], label)] += 1
    return iter({"order": name, **count} for name, count in counts.items())


def ids(scratch: Path) -> Iterator[dict[str, object]]:
    """Read one generated person of 25 joints, as the file and the number of ids grow."""
    rng = np.random.default_rng(0)
    for count, id_count in ((6_300, 150), (63_000, 150), (63_000, 1_500)):
        poses = rng.uniform(1, 2, (25, 3)) + rng.normal(0, 0.01, (count, 25, 3))
        frames = np.arange(count)
        path = write_table(scratch / "r.csv", poses, frame=frames, track=frames * id_count // count)

        start = time.process_time()
        people = len(read_skeleton(path))
        seconds = time.process_time() - start
        tracemalloc.start()  # which slows the reading, so it is done again
        read_skeleton(path)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        yield {
            "file MB": round(path.stat().st_size / 1e6, 1),
            "ids": id_count,
            "people": people,
            "processor seconds": round(seconds, 2),
            "peak MB": round(peak / 1e6),
        }


if __name__ == "__main__":
    part = {"rates": rates, "drops": drops, "orders": orders, "ids": ids}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as temporary:
        for result in part(Path(temporary), *sys.argv[2:]):
            print(json.dumps(result), flush=True)
