"""Time the search for copies at two sizes: `python benchmarks/leak_check.py`.

The larger is that of NTU RGB+D 120, and the smaller a tenth of it. The signatures are drawn at
random, and no frames are made. Each recording has 85 frames, of which the first 5 are the same in
all, and one training recording in a hundred is a trimmed test one. Times are processor times.
"""

import gzip
import json
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from datamodules.copies import Traces, find_copies
from datamodules.leaks import FRAME_BUDGET, MIN_KEPT_FRAMES
from datamodules.signatures import encode, encode_frames, make_signature, sample_frames

RECORDINGS, TRAINED_SHARE = 114_480, 0.55
FRAMES, COMMON_FRAMES, COPY_EVERY = 85, 5, 100
SPANS = 20_000

T = TypeVar("T")


def timed(work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    start = time.process_time()
    return work(*arguments), round(time.process_time() - start, 2)


def drawn_traces(frames: np.ndarray, files: list[str], rng: np.random.Generator) -> Traces:
    """Return the traces of recordings that have these `frames` (recordings, FRAMES)."""
    lengths = rng.integers(30, 300, len(frames))
    whole = [encode([make_signature([length], rng.normal(size=24), 0.1)]) for length in lengths]
    spans = [(file, FRAMES * number, FRAMES * (number + 1)) for number, file in enumerate(files)]
    return Traces(whole, [encode_frames(own) for own in frames], spans)


def part_of(traces: Traces, part: slice) -> Traces:
    return Traces(*(field[part] for field in traces))


def measure(count: int, in_one_file: bool) -> dict[str, float]:
    rng, trained = np.random.default_rng(0), round(TRAINED_SHARE * count)
    frames = rng.integers(2**64, size=(count, FRAMES), dtype=np.uint64)
    frames[:, :COMMON_FRAMES] = frames[0, :COMMON_FRAMES]
    copies = np.arange(0, count - trained, COPY_EVERY)
    files = ["long" if in_one_file else str(number) for number in range(count)]
    for copy in copies:
        frames[copy, :-1], files[copy] = frames[trained + copy, 1:], f"copy {copy}"

    everything = drawn_traces(frames, files, rng)
    training, test = part_of(everything, slice(trained)), part_of(everything, slice(trained, None))
    found, in_root = timed(find_copies, training, test)
    assert sorted(found) == copies.tolist()

    kept = sample_frames(training.frame_signatures, FRAME_BUDGET, MIN_KEPT_FRAMES)
    found, against_weights = timed(
        find_copies, everything, training._replace(frame_signatures=kept)
    )
    assert sorted(found) == [*range(trained), *(trained + copies)]

    in_index = gzip.compress(json.dumps(everything.frame_signatures).encode(), compresslevel=1)
    return {
        "seconds within a root": in_root,
        "seconds against a checkpoint": against_weights,
        "MB of frame signatures in the index": round(len(in_index) / 1e6, 1),
        "MB of frame signatures in a checkpoint": round(sum(map(len, kept)) / 1e6, 1),
    }


if __name__ == "__main__":
    results = {}
    measure(COPY_EVERY, in_one_file=False)  # which imports SciPy
    for count in (RECORDINGS // 10, RECORDINGS):
        results[f"{count} recordings"] = measure(count, in_one_file=False)
    for count in (SPANS // 10, SPANS):
        results[f"{count} spans of one file"] = measure(count, in_one_file=True)
    print(json.dumps(results, indent=2))
