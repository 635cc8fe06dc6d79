"""Processor time at 1 and 10 times the spans: `PYTHONPATH=.:tests python benchmarks/spans.py`.

A generated recording with a span every 20 frames is listed and converted into an empty cache.
The detection scores are timed on a timeline with a found action near each true one.
"""

import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from own import depth_of, joints_of, write_pngs, write_table

from datamodules import PointCloudDataModule, SkeletonDataModule
from lightning_app.detection import Segment, Timeline, detection_scores

SPAN_FRAMES = 20
RADAR_POINTS = 30


def write_radar(root: Path, frames: int) -> Path:
    """Write a table with a row for each point."""
    rng = np.random.default_rng(0)
    points = rng.uniform((0, -1, 2), (0.4, 0.7, 2.3), (frames * RADAR_POINTS, 3))
    rows = np.c_[np.arange(frames).repeat(RADAR_POINTS), points]
    np.savetxt(root / "radar.csv", rows, "%.6g", ",", header="frame,x,y,z", comments="")
    return root / "radar.csv"


def write_frames(root: Path, frames: int) -> Path:
    """Write a folder with a small PNG for each frame."""
    depth = depth_of(frames=SPAN_FRAMES)[:, ::4, ::4]
    return write_pngs(root / "frames", np.tile(depth, (frames // SPAN_FRAMES, 1, 1)))


def write_joints(root: Path, frames: int) -> Path:
    """Write a table with a row for each frame of 25 joints."""
    return write_table(root / "joints.csv", joints_of(frames=frames, joints=25))


def conversion_seconds(write: Callable[[Path, int], Path], spans: int) -> float:
    """Return the processor time that listing and converting a recording's spans takes."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "own")
        root.mkdir()
        name = write(root, spans * SPAN_FRAMES).name
        starts = range(0, spans * SPAN_FRAMES, SPAN_FRAMES)
        lines = [f"{name},wave,{start / 30},{(start + SPAN_FRAMES) / 30}" for start in starts]
        (root / "labels.csv").write_text("\n".join(["path,label,start (s),end (s)", *lines]))

        begun = time.process_time()
        if write is write_joints:
            data = SkeletonDataModule(root=root, cache_dir=scratch)
        else:
            data = PointCloudDataModule({"whole_scene": True}, root=root, cache_dir=scratch)
        data.catalogue.require_usable_files(skip_bad_files=False)
        return time.process_time() - begun


def scoring_seconds(spans: int) -> float:
    """Return the processor time of the detection scores of one recording with so many actions."""
    starts = range(0, spans * SPAN_FRAMES, SPAN_FRAMES)
    true = [Segment(0, start, start + 15) for start in starts]
    found = [Segment(0, start + 3, start + 18) for start in starts]

    begun = time.process_time()
    detection_scores([Timeline("", spans * SPAN_FRAMES, true, found)], frame_rate=30)
    return time.process_time() - begun


if __name__ == "__main__":
    cases: dict[str, tuple[Callable[[int], float], int]] = {
        "radar table": (partial(conversion_seconds, write_radar), 20),
        "folder of frames": (partial(conversion_seconds, write_frames), 20),
        "skeleton table": (partial(conversion_seconds, write_joints), 200),
        "detection scores": (scoring_seconds, 2000),
    }
    for case, (seconds, spans) in cases.items():
        seconds(2)  # for the imports
        times = {f"{count} spans": round(seconds(count), 2) for count in (spans, 10 * spans)}
        print(json.dumps({"case": case, **times}), flush=True)
