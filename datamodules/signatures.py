"""Recognising a recording by its content, in any file format, unit or camera.

A checksum changes with the last digit that a format keeps. A signature is instead a few
measurements of the motion, scaled so that two signatures of one recording lie less than 1 apart.
A recording has one signature or several, which are stored together as base64 text.
"""

import base64
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

SIZE = 25  # numbers in a signature: one key, and 24 measurements
REPEAT_DISTANCE = 0.1  # signatures that are nearer than this say the same


def make_signature(exact: Sequence[int], measurements: np.ndarray, tolerance: float) -> np.ndarray:
    """Return a signature (25,).

    Args:
        exact: Numbers that are equal in all copies of a recording.
        measurements: (24,), which differ between copies by less than `tolerance` in all.
    """
    # Different keys lie at least 4 apart, and each is exact in float32.
    key = 4 * (zlib.crc32(np.asarray(exact, "<i8").tobytes()) % 2**22)
    return np.nan_to_num(np.append(key, measurements / tolerance).clip(-(2**24), 2**24))


def evenly_spaced(frames: np.ndarray, count: int) -> list[int]:
    """Return `count` of the frame numbers `frames` (n,), from the first to the last."""
    return frames[np.linspace(0, len(frames) - 1, count).round().astype(int)].tolist()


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


def find_matches(wanted: Sequence[str], known: Sequence[str]) -> dict[int, int]:
    """Return the index in `known` of each recording of `wanted` that is there, by its own index.

    Args:
        wanted: The encoded signatures of each recording that is looked for.
        known: The encoded signatures of each recording that is looked among.
    """
    if not (wanted and known):
        return {}
    from scipy.spatial import KDTree

    queries, query_owners = _decode(wanted)
    points, point_owners = _decode(known)
    if not (query_owners and point_owners):
        return {}

    # A query that has no neighbour within the bound gets an index beyond the last point.
    _, nearest = KDTree(points).query(queries, distance_upper_bound=1)
    return {
        owner: point_owners[point]
        for owner, point in zip(query_owners, nearest.tolist(), strict=True)
        if point < len(points)
    }


def _decode(texts: Sequence[str]) -> tuple[np.ndarray, list[int]]:
    """Return all signatures (n, 25), and the index of the text that each comes from."""
    contents = [base64.urlsafe_b64decode(text) for text in texts]
    counts = [len(content) // (4 * SIZE) for content in contents]
    owners = np.repeat(np.arange(len(texts)), counts).tolist()
    return np.frombuffer(b"".join(contents), "<f4").reshape(-1, SIZE), owners
