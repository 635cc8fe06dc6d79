"""Recognising a recording by its content, in any file format, unit or camera.

A checksum changes with the last digit that a format keeps. Signatures do not. There are two kinds,
and each recording's are stored as base64 text. `datamodules.copies` compares them.

A signature of a whole recording is a few measurements of the motion, scaled so that two signatures
of one recording lie less than 1 apart. It knows a recording that hardly changes shape.

A frame signature is 64 bits, each of which says on which side of zero a random wave through some
measurements of one frame lies. Rounding the frame flips a bit or two, and another frame differs in
about half. These know a recording that has been trimmed, thinned or joined to another.
"""

import base64
import zlib
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from datamodules.spacing import even_indices

WHOLE_DTYPE = np.dtype(("<f4", 25))  # one key, and 24 measurements
REPEAT_DISTANCE = 0.1  # signatures that are nearer than this say the same

FRAME_BITS = 64
FRAME_DTYPE = np.dtype("<u8")
FRAMES_FACT = "frame_signatures"  # their key in a piece's facts. Older caches do not have it


def make_signature(exact: Sequence[int], measurements: np.ndarray, tolerance: float) -> np.ndarray:
    """Return a signature (25,) of a whole recording.

    Args:
        exact: Numbers that are equal in all copies of a recording.
        measurements: (24,), which differ between copies by less than `tolerance` in all.
    """
    # Different keys lie at least 4 apart, and each is exact in float32.
    key = 4 * (zlib.crc32(np.asarray(exact, "<i8").tobytes()) % 2**22)
    return np.nan_to_num(np.append(key, measurements / tolerance).clip(-(2**24), 2**24))


def evenly_spaced(frames: np.ndarray, count: int) -> list[int]:
    """Return `count` of the frame numbers `frames` (n,), from the first to the last."""
    return frames[even_indices(len(frames), count)].tolist()


def encode(signatures: Iterable[np.ndarray]) -> str:
    """Return one recording's signatures as text, without any that repeats an earlier one."""
    kept: list[np.ndarray] = []
    for new in signatures:
        if all(np.linalg.norm(new - old) > REPEAT_DISTANCE for old in kept):
            kept.append(new)
    return base64.urlsafe_b64encode(np.array(kept, "<f4").tobytes()).decode()


def join(texts: Iterable[str]) -> str:
    """Return the encoded signatures of a whole recording, given those of each of its pieces."""
    content = b"".join(base64.urlsafe_b64decode(text) for text in texts)
    return base64.urlsafe_b64encode(content).decode()


def decode(texts: Sequence[str], dtype: DTypeLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the signatures in all the `texts`, and the index of the text that each comes from.

    Args:
        dtype: The type of one signature: `WHOLE_DTYPE` or `FRAME_DTYPE`.
    """
    contents = [base64.urlsafe_b64decode(text) for text in texts]
    counts = [len(content) // np.dtype(dtype).itemsize for content in contents]
    owners = np.repeat(np.arange(len(texts), dtype=np.int32), counts)
    return np.frombuffer(b"".join(contents), dtype), owners


def make_frame_signatures(measurements: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Return a signature (frames,) for each frame, which does not depend on its parts' order.

    Args:
        measurements: (frames, parts, n), in a unit such that copies differ by about 0.1.
        counted: (frames, parts), whether each part is there.
    """
    directions, phases = _waves(measurements.shape[2])
    angles = (measurements @ directions + phases).astype(np.float32)
    sums = counted[:, None].astype(np.float32) @ np.sin(angles)
    return np.packbits(sums[:, 0] > 0, axis=1).view(FRAME_DTYPE)[:, 0]


def encode_frames(signatures: ArrayLike) -> str:
    """Return one recording's frame signatures as text, in order, and without repeats."""
    signatures = np.asarray(signatures, FRAME_DTYPE)
    _, firsts = np.unique(signatures, return_index=True)
    return base64.urlsafe_b64encode(signatures[np.sort(firsts)].tobytes()).decode()


def sample_frames(texts: Sequence[str], budget: int, min_each: int) -> list[str]:
    """Return the encoded frame signatures of some recordings, with about `budget` left in all.

    Each recording keeps the same share, and at least `min_each`. It keeps its lowest signatures,
    so that the frames lie at no regular interval, which a thinned copy could miss altogether.
    """
    signatures, owners = decode(texts, FRAME_DTYPE)
    if len(signatures) <= budget:
        return list(texts)

    share = budget / len(signatures)
    sampled = []
    for own in np.split(signatures, np.searchsorted(owners, np.arange(1, len(texts)))):
        lowest = own.argsort()[: max(round(share * len(own)), min_each)]
        sampled.append(encode_frames(own[np.sort(lowest)]))
    return sampled


@cache
def _waves(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit directions (dimensions, 64) and the phases (64,) of the bits' waves."""
    # Stored signatures depend on these, and NumPy promises never to change this generator.
    random = np.random.RandomState(0)
    directions = random.standard_normal((dimensions, FRAME_BITS))
    phases = random.uniform(0, 2 * np.pi, FRAME_BITS)
    return directions / np.linalg.norm(directions, axis=0), phases
