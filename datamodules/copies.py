"""Finding the recordings that are copies of others, or share frames with them.

The search takes about linear time in the number of frames, and in the number of a file's spans.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from datamodules.signatures import FRAME_DTYPE, WHOLE_DTYPE, decode

MAX_FLIPPED_BITS = 3  # between the signatures of a frame and of its rounded copy
MIN_POSE_BITS = 20  # between two poses. The frames of a held pose tremble by less
MIN_SHARED_POSES = 3
# Takes that were cut from one session may overlap by a few frames. So a run of shared frames is
# evidence only if it has this many, or this share of the shorter recording.
MIN_RUN, MIN_RUN_SHARE = 8, 0.2
MAX_GAP = 64  # frames, within a run. Long recordings have scattered frames alike by chance
MIN_COMMON_SOURCES = 3  # a frame that so many unrelated recordings have is no evidence
MAX_HOLDERS = 2 * MIN_RUN  # of one frame, that are compared. More would be copies of each other

FileSpan = tuple[str, int, int]  # a file's checksum, a first frame, and the frame after the last


class Traces(NamedTuple):
    """What some recordings are recognised by. A field has an item for each of them, or is empty.

    Attributes:
        signatures: The encoded signatures of each whole recording.
        frame_signatures: The encoded signatures of each recording's frames.
        spans: Which frames of which file each recording is.
    """

    signatures: Sequence[str] = ()
    frame_signatures: Sequence[str] = ()
    spans: Sequence[FileSpan] = ()


class Match(NamedTuple):
    """The index of the known recording that another gives away, and whether it is all of it."""

    original: int
    is_whole: bool


def find_copies(wanted: Traces, known: Traces) -> dict[int, Match]:
    """Return a match for each `wanted` recording that gives away a `known` one, by its index."""
    whole = _find_whole(wanted.signatures, known.signatures)
    partial = _find_overlaps(wanted.spans, known.spans)
    partial |= _find_shared_frames(wanted, known, settled=[*whole, *partial])

    matches = {index: Match(original, is_whole=False) for index, original in partial.items()}
    return matches | {index: Match(original, is_whole=True) for index, original in whole.items()}


def _find_whole(wanted: Sequence[str], known: Sequence[str]) -> dict[int, int]:
    """Return, by the index of each wanted recording that is known as a whole, the known index."""
    queries, query_owners = decode(wanted, WHOLE_DTYPE)
    points, point_owners = decode(known, WHOLE_DTYPE)
    if not (len(queries) and len(points)):
        return {}
    from scipy.spatial import KDTree

    # A query that has no neighbour within the bound gets an index beyond the last point.
    _, nearest = KDTree(points).query(queries, distance_upper_bound=1)
    found = nearest < len(points)
    originals = point_owners[nearest[found]]
    return dict(zip(query_owners[found].tolist(), originals.tolist(), strict=True))


def _find_overlaps(wanted: Sequence[FileSpan], known: Sequence[FileSpan]) -> dict[int, int]:
    """Return, by the index of each wanted span that overlaps a known one, the known index."""
    starts, ends = defaultdict(list), defaultdict(list)
    for index in sorted(range(len(known)), key=known.__getitem__):
        file, start, end = known[index]
        starts[file].append(start)
        ends[file].append((end, index))
    # Of a file's spans up to each one, the span that ends last.
    furthest = {file: list(accumulate(own, max)) for file, own in ends.items()}

    overlaps = {}
    for index, (file, start, end) in enumerate(wanted):
        if begun := bisect_left(starts.get(file, ()), end):
            last_end, original = furthest[file][begun - 1]
            if start < last_end:
                overlaps[index] = original
    return overlaps


class Buckets(NamedTuple):
    """Frames of several recordings that agree in one half of their signatures' bits.

    A rounded copy of a frame mostly keeps one of its halves, so only these have to be compared.

    Attributes:
        frames: (n,), indices of signatures, bucket after bucket, and rising within each. A bucket
            has at most one frame of a recording, and at least two frames.
        numbers: (n,), the bucket of each, from 0.
    """

    frames: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, halves: np.ndarray, owners: np.ndarray) -> "Buckets":
        """Group frames by their 32-bit `halves` (frames,), given their rising `owners`."""
        # Sorting the half and the index as one number is several times faster than argsort.
        packed = halves.astype(np.uint64) << 32
        packed |= np.arange(len(halves), dtype=np.uint32)
        packed.sort()
        packed = packed[_is_repeated(packed >> 32)]

        keys, frames = packed >> 32, packed.astype(np.uint32)
        is_new_holder = _is_first(keys) | _is_first(owners[frames])
        keys, frames = keys[is_new_holder], frames[is_new_holder]

        is_shared = _is_repeated(keys)
        return cls(frames[is_shared], _is_first(keys[is_shared]).cumsum() - 1)

    def totals(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return for each of the `frames` its bucket's size, or its sum of their `weights`."""
        return np.bincount(self.numbers, weights)[self.numbers]

    def pairs(self, is_asked: np.ndarray, known: int) -> Iterator[np.ndarray]:
        """Yield pairs (2, n) of a frame that `is_asked` for, and a known frame in its bucket.

        Args:
            is_asked: (all frames,).
            known: How many frames, from the first, are those of known recordings.
        """
        asked = np.flatnonzero(is_asked[self.frames])
        firsts = np.flatnonzero(_is_first(self.numbers))[self.numbers[asked]]
        for rank in range(MAX_HOLDERS):
            # The known frames come first, so a search ends at the asked frame at the latest.
            is_known = self.frames[firsts + rank] < known
            asked, firsts = asked[is_known], firsts[is_known]
            yield self.frames[np.stack([asked, firsts + rank])]


def _find_shared_frames(wanted: Traces, known: Traces, settled: Sequence[int]) -> dict[int, int]:
    """Return, by the index of each wanted recording that has a known one's frames, that index.

    Args:
        settled: The wanted recordings that need not be looked for.
    """
    if not (any(wanted.frame_signatures) and any(known.frame_signatures)):
        return {}
    first_wanted = len(known.frame_signatures)
    texts = [*known.frame_signatures, *wanted.frame_signatures]
    signatures, owners = decode(texts, FRAME_DTYPE)
    known_frames = int(np.searchsorted(owners, first_wanted))
    groupings = [Buckets.of(half, owners) for half in signatures.view("<u4").reshape(-1, 2).T]

    is_open = np.arange(len(texts)) >= first_wanted
    is_open[first_wanted + np.array(settled, int)] = False
    is_rare = ~_is_common(groupings, owners)
    is_asked = is_open[owners] & is_rare

    pairs = [found for buckets in groupings for found in buckets.pairs(is_asked, known_frames)]
    own, other = np.concatenate(pairs, axis=1)
    is_same = np.bitwise_count(signatures[own] ^ signatures[other]) <= MAX_FLIPPED_BITS

    found: dict[int, int] = {}
    sizes = np.bincount(owners[is_rare], minlength=len(texts))
    for frames, original in _runs(own[is_same], other[is_same], owners, sizes):
        index = int(owners[frames[0]]) - first_wanted
        if index in found or _are_of_one_file(wanted, index, known, original):
            continue
        if _shows_motion(signatures[frames].tolist()):
            found[index] = original
    return found


def _runs(
    own: np.ndarray, other: np.ndarray, owners: np.ndarray, sizes: np.ndarray
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield each long run of a recording's frames that lie close together in another one too.

    Args:
        own: (n,), frames of wanted recordings.
        other: (n,), for each of those a known frame that is the same.
        owners: (all frames,), the recording of each frame.
        sizes: (recordings,), how many frames of each are not common ones.

    Yields:
        The frames of `own` in a run, and the known recording. The longest run comes first.
    """
    order = np.lexsort((own, owners[other]))
    order = order[_is_first(own[order]) | _is_first(owners[other[order]])]  # each frame counts once
    own, other = own[order].astype(int), other[order].astype(int)

    begins = _is_first(owners[own]) | _is_first(owners[other])
    begins[1:] |= np.maximum(np.diff(own), abs(np.diff(other))) > MAX_GAP
    starts = np.flatnonzero(begins)
    lengths = np.diff(starts, append=len(own))

    shorter = np.minimum(sizes[owners[own[starts]]], sizes[owners[other[starts]]])
    long_runs = np.flatnonzero(lengths >= np.minimum(MIN_RUN, MIN_RUN_SHARE * shorter))
    for run in long_runs[np.argsort(-lengths[long_runs], kind="stable")]:
        start = starts[run]
        yield own[start : start + lengths[run]], int(owners[other[start]])


def _is_common(groupings: Sequence[Buckets], owners: np.ndarray) -> np.ndarray:
    """Return whether each frame is one that unrelated recordings share, such as an empty room.

    Many copies of one recording must not make its frames common. So a recording that is there n
    times, going by its rarest frames, counts as 1/n of a source.
    """
    holders = np.ones(len(owners), np.int32)
    for buckets in groupings:
        holders[buckets.frames] = np.maximum(holders[buckets.frames], buckets.totals())

    # The rarest tenth is passed over, as it may be the ends that all the copies have lost.
    lengths = np.bincount(owners)
    by_rarity = np.sort(owners.astype(np.int64) << 32 | holders)
    at_tenth = lengths.cumsum() - lengths + lengths // 10
    multiplicities = by_rarity[at_tenth].astype(np.uint32)

    is_common = np.zeros(len(owners), bool)
    for buckets in groupings:
        sources = buckets.totals(1 / multiplicities[owners[buckets.frames]])
        is_common[buckets.frames[sources.round(6) >= MIN_COMMON_SOURCES]] = True
    return is_common


def _shows_motion(signatures: Iterable[int]) -> bool:
    """Return whether some frames have several poses among them, and not only one that is held."""
    poses: list[int] = []
    for signature in signatures:
        if all((signature ^ pose).bit_count() >= MIN_POSE_BITS for pose in poses):
            poses.append(signature)
            if len(poses) == MIN_SHARED_POSES:
                return True
    return False


def _are_of_one_file(wanted: Traces, index: int, known: Traces, original: int) -> bool:
    """Return whether two recordings are spans of one file, which only their overlap can relate."""
    if not (wanted.spans and known.spans):
        return False
    return wanted.spans[index][0] == known.spans[original][0]


def _is_first(values: np.ndarray) -> np.ndarray:
    """Return whether each of the `values` (n,) differs from the one before it."""
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return is_first


def _is_repeated(values: np.ndarray) -> np.ndarray:
    """Return whether each of the sorted `values` (n,) occurs more than once."""
    is_first = _is_first(values)
    return ~(is_first & np.roll(is_first, -1))
