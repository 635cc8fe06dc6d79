"""Time the shipped model's live stream on one core, from depth map to label and events.

Given a skeleton model and one of its recordings, it times those.
"""

import json
import resource
import sys
import time

import numpy as np
import torch

from datamodules import read_skeleton
from datamodules.demo import perform
from lightning_app import Model
from lightning_app.run.result import environment

WARM_UP_FRAMES = 100
TIMED_FRAMES = 2000


def measure(frames: np.ndarray, model: str = "msr") -> dict[str, float]:
    """Return the speed and the growth in memory of a stream that gets `frames` over and over."""
    stream = Model.load(model, {"frame_rate": 15} if model == "msr" else None).stream()
    times, peaks = [], []
    for index in range(WARM_UP_FRAMES + TIMED_FRAMES):
        start = time.perf_counter()
        stream.push(frames[index % len(frames)])
        times.append(time.perf_counter() - start)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)

    times, peaks = times[WARM_UP_FRAMES:], peaks[WARM_UP_FRAMES:]
    return {
        "frames a second": round(TIMED_FRAMES / sum(times)),
        "slowest in 100, ms": round(1000 * float(np.quantile(times, 0.99)), 1),
        "growth of peak memory, MB": (peaks[-1] - peaks[0]) / 1000,
    }


def measure_depth() -> dict[str, dict[str, float]]:
    """Measure the shipped model on generated cut-outs. `scene.py` measures it in a room."""
    small = perform(3, 1, 1)
    sizes = {
        "320 x 240, cut out": small,
        "640 x 480, cut out": small.repeat(2, 1).repeat(2, 2),
    }
    return {name: measure(maps) for name, maps in sizes.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    if sys.argv[1:]:
        results = {"skeleton": measure(read_skeleton(sys.argv[2]).swapaxes(0, 1), sys.argv[1])}
    else:
        results = measure_depth()
    print(json.dumps(results | environment(torch.device("cpu")), indent=2))
