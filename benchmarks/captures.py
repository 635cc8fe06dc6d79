"""Score a model on real test recordings, changed as a camera would change them.

Run it as `PYTHONPATH=.:tests python benchmarks/captures.py CHECKPOINT msr|utd FOLDER`, on its raw
files. `scene.py` puts them into rooms.
"""

import json
import re
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jsonargparse.typing import PositiveInt
from rooms import cloud_of

from datamodules.description import DepthDescription, built_in
from datamodules.formats.source import file_source
from datamodules.validation import validated
from lightning_app import InputError, Model


def captures(depth: np.ndarray, rate: float) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """For cut-out maps (frames, 240, 320) in millimetres: a name, a recording and its sensor."""
    yield "clean", depth, {}
    stray = depth.copy()
    stray[0, 5, 5] = 6000
    yield "a stray pixel in the first frame", stray, {}
    steps = [np.pad(depth[0], ((0, 0), (0, shift)))[:, shift:] for shift in (160, 120, 80, 40)]
    yield "walking in over four frames", np.concatenate([steps, depth]), {}
    yield "60 frames a second", depth.repeat(round(60 / rate), 0), {"frame_rate": 60}
    clouds = [cloud_of(frame) * np.float32([1, -1, -1]) / 1000 for frame in depth]
    yield "clouds in the axes of realsense-ply", clouds, {"unit": 1}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("dataset", choices=("msr", "utd"))
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--every", type=PositiveInt, default=5, help="take every so many test recordings"
    )
    options = parser.parse_args()
    plain = built_in(options.dataset, "point_cloud")
    data = validated(DepthDescription, plain)
    suffixes = data.reader.array_suffixes
    paths = [path for path in sorted(options.folder.rglob("*")) if path.suffix in suffixes]
    named = {path: re.fullmatch(plain["pattern"], path.stem) for path in paths}
    tests = [(p, m) for p, m in named.items() if m and int(m["subject"]) in data.test_subjects]
    if not tests:
        parser.error(f"{options.folder} has no depth file of {data.name}'s test subjects")

    @cache
    def model(**sensor: float) -> Model:
        usual = {"unit": 0.001, "frame_rate": data.frame_rate}
        return Model.load(options.checkpoint, usual | sensor)

    if model().classes != data.classes:
        parser.error(f"{options.checkpoint} does not have the classes of {data.name}")
    right: Counter[str] = Counter()
    refused = []
    chosen = tests[:: options.every]
    for path, match in chosen:
        with data.reader.open(file_source(path.parent, path.name)) as maps:
            depth = (1000 * data.unit * np.stack([*maps])).round().astype("u2")
        for name, recording, sensor in captures(depth, data.frame_rate):
            try:
                label = model(**sensor).predict(recording).label
                right[name] += label == data.classes[int(match["action"]) - 1]
            except InputError as error:
                refused.append(f"{path.name}, {name}: {error}")
    print(json.dumps({"recordings": len(chosen), "right": right, "refused": refused}, indent=2))


if __name__ == "__main__":
    main()
