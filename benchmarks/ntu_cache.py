"""Time `motion-pde prepare` and the loader on generated recordings of NTU RGB+D's true size.

A recording has 80 frames of 512 x 424 pixels, with about 25,000 noisy points in each. Ten are drawn
and then stored many times, with their frames in another order, or they would be taken for copies.
1,000 need 6 GB of scratch space.
"""

import argparse
import io
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import milliseconds

from datamodules import PointCloudDataModule
from lightning_app.run.result import environment

FRAMES, DISTINCT, NOISE = 80, 10, 8  # the noise is in millimetres


def frames_of(seed: int) -> list[bytes]:
    """PNG files of a swaying ellipse of bulging depth, some 3 m away."""
    rng, (row, column), files = np.random.default_rng(seed), np.ogrid[:424, :512], []
    for frame in range(FRAMES):
        sway = 40 * np.sin(frame / 12 + seed)
        inside = 1 - ((row - 220) / 140) ** 2 - ((column - 256 - sway) / 57) ** 2
        depth = 3000 - 300 * inside + rng.normal(0, NOISE, inside.shape)
        Image.fromarray(np.uint16(depth * (inside > 0))).save(file := io.BytesIO(), "png")
        files.append(file.getvalue())
    return files


def write_setup(path: Path, count: int, recordings: list[list[bytes]]) -> None:
    names, shuffler = itertools.product(range(1, 41), range(1, 61)), random.Random(0)
    with zipfile.ZipFile(path, "w") as archive:
        for (subject, action), files in zip([*names][:count], itertools.cycle(recordings)):
            folder = f"nturgb+d_depth_masked/S001C001P{subject:03}R001A{action:03}"
            for number, file in enumerate(shuffler.sample(files, len(files)), 1):
                archive.writestr(f"{folder}/MDepth-{number:08}.png", file)


def prepare(flags: list[str]) -> dict[str, float]:
    """The whole command, start-up included."""
    command = [sys.executable, "-m", "lightning_app", "prepare", "--config=ntu60.yaml", *flags]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit("prepare failed")
    return {"seconds": round(time.perf_counter() - start, 1), "peak MB": usage.ru_maxrss // 1000}


def measure(count: int, recordings: list[list[bytes]]) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        root, cache = Path(scratch, "masked_s001.zip"), Path(scratch, "cache")
        write_setup(root, count, recordings)
        flags = [f"--data.root={root}", f"--data.cache_dir={cache}"]
        first, again = prepare(flags), prepare(flags)
        data = PointCloudDataModule("ntu60", root=root, cache_dir=cache, frame_stride=2)
        batches = itertools.chain.from_iterable(itertools.repeat(data.train_dataloader()))
        return {
            "converting": first,
            "already converted": again,
            "raw MB": root.stat().st_size // 10**6,
            "cache MB": sum(path.stat().st_size for path in cache.rglob("*.h5")) // 10**6,
            "loading, ms a clip": milliseconds(lambda: next(batches), data.batch_size),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[100, 1000], help="up to 2,400")
    counts, drawn = parser.parse_args().counts, [frames_of(seed) for seed in range(DISTINCT)]
    points = np.count_nonzero(Image.open(io.BytesIO(drawn[0][0])))
    results = {f"{count} recordings": measure(count, drawn) for count in counts}
    about = {"points a frame": int(points), **environment(torch.device("cpu"))}
    print(json.dumps(results | about, indent=2))
