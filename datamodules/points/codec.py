"""Point cloud video as the cache keeps it, such that any point can be read without the others.

A piece begins with int64 (frames, 2): each frame's point count, and its size in bytes. The frames
follow, as clouds of float32 (points, 3) or as packed depth maps.

A packed depth map is uint16 words. Its points are counted row by row, in blocks of 16:

    2 words              how many runs of neighbouring points there are
    3 for each run       its row, its first column and its length
    1 for each block     its least depth
    1 for two blocks     how many bits each needs for a depth above its least, a byte each
    the rest             those bits, and two words of padding
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from datamodules import signatures
from datamodules.cache.shards import Piece, Stored, digest_of
from datamodules.compiling import jit
from datamodules.points.signatures import signatures_of_video
from datamodules.points.video import DepthVideo, PointVideo, Rest, rest_of
from datamodules.scene.rest import MIN_BODY_POINTS
from datamodules.sensor import Camera

if TYPE_CHECKING:
    from datamodules.cache.access import OpenCache

BLOCK = 16  # so that a block of n bits a point takes n words
TABLE_BYTES_PER_FRAME = 16


def encode_video(
    video: DepthVideo | PointVideo, camera: Camera, raw_signatures: Sequence[np.ndarray] = ()
) -> Piece:
    """Return a cleaned video as a piece for the cache.

    Args:
        video: A recording, or a part of a long one.
        camera: The data set's camera.
        raw_signatures: The signatures of the frames before they were cleaned.
    """
    digest_notes: list[Any] = [video.counts.tolist()]
    facts: dict[str, Any] = {}
    if isinstance(video, DepthVideo):
        top, left = video.corner.tolist()
        frames = [pack(depth, top, left) for depth in video.values]
        facts["size"] = video.camera.width, video.camera.height
        digest_notes.append([top, left])
        if not (camera.width and camera.height):
            digest_notes.append(facts["size"])
    else:
        frames = np.split(video.values, video.counts.cumsum()[:-1])

    if video.counts.any():
        rest = rest_of(video)
        facts["rest"] = [rest.frame, *rest.centre.ravel().tolist(), rest.radius]

    table = np.array([video.counts, [frame.nbytes for frame in frames]], "<i8").T
    content = b"".join(array.tobytes() for array in (table, *frames))
    digest = digest_of(video.values, *digest_notes)
    encoded_signatures = signatures.encode([*raw_signatures, *signatures_of_video(video)])
    return Piece(content, len(frames), digest, encoded_signatures, facts)


class StoredVideo:
    """The `Video` of a recording in the cache. Only the points that are asked for are decoded."""

    def __init__(self, cache: "OpenCache", pieces: Sequence[Stored], camera: Camera) -> None:
        self._cache = cache
        self._pieces = pieces
        self._frames_per_piece = pieces[0].frames

        heads = (cache.read(piece, 0, TABLE_BYTES_PER_FRAME * piece.frames) for piece in pieces)
        self._tables = [np.frombuffer(head, "<i8").reshape(-1, 2) for head in heads]
        self._ends = [table.nbytes + table[:, 1].cumsum() for table in self._tables]
        self.counts = np.concatenate([table[:, 0] for table in self._tables])
        self.rest: Rest | None = self._first_rest()

        self._intrinsics: tuple[float, ...] = ()
        if sizes := [piece.facts["size"] for piece in pieces if "size" in piece.facts]:
            pinhole = camera.fitted(*sizes[0])
            self._intrinsics = tuple(map(float, (pinhole.cx, pinhole.cy, pinhole.fx, pinhole.fy)))

    def cloud(self, frame: int) -> np.ndarray:
        """Return all the points of one frame, as float32 (3, points)."""
        return self.points(frame, np.arange(self.counts[frame], dtype=np.uint32))

    def points(self, frame: int, chosen: np.ndarray) -> np.ndarray:
        """Return the `chosen` points of one frame, as float32 (3, chosen)."""
        number, index = divmod(frame, self._frames_per_piece)
        piece, end = self._pieces[number], int(self._ends[number][index])
        count, size = self._tables[number][index].tolist()
        content = self._cache.read(piece, end - size, end)

        if "size" in piece.facts:
            return unpack(np.frombuffer(content, "<u2"), count, chosen, *self._intrinsics)
        return np.ascontiguousarray(np.frombuffer(content, "<f4").reshape(-1, 3).take(chosen, 0).T)

    def _first_rest(self) -> Rest:
        """Return the body at rest in the first piece that shows one."""
        first_frame = int(np.argmax(self.counts >= min(MIN_BODY_POINTS, self.counts.max())))
        number = first_frame // self._frames_per_piece
        frame, *centre, radius = self._pieces[number].facts["rest"]
        frame += number * self._frames_per_piece
        return Rest(frame, np.array(centre, np.float32)[:, None], radius)


@jit
def pack(depth: np.ndarray, top: int, left: int) -> np.ndarray:
    """Return the words of `depth` (rows, columns), which begins at the pixel (`top`, `left`)."""
    values, runs = np.empty(depth.size, np.uint16), np.empty((depth.size, 3), np.uint16)
    count = run_count = 0
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            if depth[row, column]:
                if column == 0 or not depth[row, column - 1]:
                    runs[run_count, 0], runs[run_count, 1] = top + row, left + column
                    runs[run_count, 2] = 0
                    run_count += 1
                runs[run_count - 1, 2] += 1
                values[count] = depth[row, column]
                count += 1

    blocks = (count + BLOCK - 1) // BLOCK
    bases = 2 + 3 * run_count
    widths = bases + blocks
    at = widths + (blocks + 1) // 2
    words = np.zeros(at + BLOCK * blocks + 2, np.uint16)
    words[0], words[1] = run_count & 0xFFFF, run_count >> 16
    words[2:bases] = runs[:run_count].ravel()

    for block in range(blocks):
        depths = values[BLOCK * block : min(BLOCK * (block + 1), count)]
        least, width = np.int64(depths.min()), 0
        while (np.int64(depths.max()) - least) >> width:
            width += 1
        words[bases + block] = least
        words[widths + block // 2] |= width << 8 * (block % 2)
        for i in range(len(depths)):
            bits = (np.int64(depths[i]) - least) << (i * width & 15)
            words[at + (i * width >> 4)] |= bits & 0xFFFF
            words[at + (i * width >> 4) + 1] |= bits >> 16
        at += width
    return words[: at + 2]


@partial(jit, error_model="numpy")
def unpack(
    words: np.ndarray, count: int, chosen: np.ndarray, cx: float, cy: float, fx: float, fy: float
) -> np.ndarray:
    """Return the `chosen` of a packed frame's `count` points, back-projected, as (3, chosen)."""
    run_count, blocks = np.int64(words[0]) | np.int64(words[1]) << 16, (count + BLOCK - 1) // BLOCK
    runs = words[2 : 2 + 3 * run_count]
    bases = words[2 + 3 * run_count :]
    widths = bases[blocks:].view(np.uint8)

    starts = np.empty(blocks, np.uint32)  # of each block's bits
    start = 2 + 3 * run_count + blocks + (blocks + 1) // 2
    for n in range(blocks):
        starts[n] = start
        start += widths[n]

    # The points before each run, and the run in which each block begins.
    before, first_runs = np.zeros(run_count + 1, np.uint32), np.empty(blocks, np.uint32)
    for n in range(run_count):
        before[n + 1] = before[n] + runs[3 * n + 2]
        first_runs[(before[n] + BLOCK - 1) >> 4 : (before[n + 1] + BLOCK - 1) >> 4] = n

    xyz = np.empty((3, len(chosen)), np.float32)
    for i in range(len(chosen)):  # an unsigned index spares Numba its test for a negative one
        point = chosen[i]
        block = np.uint32(point >> 4)
        run, width = first_runs[block], np.int64(widths[block])
        while before[np.uint32(run + 1)] <= point:
            run = np.uint32(run + 1)
        row = runs[np.uint32(3 * run)]
        column = np.int64(runs[np.uint32(3 * run + 1)]) + np.int64(point) - np.int64(before[run])

        bit = np.int64(point & 15) * width
        at = np.int64(starts[block]) + (bit >> 4)
        pair = np.int64(words[np.uint32(at)]) | np.int64(words[np.uint32(at + 1)]) << 16
        z = bases[block] + (pair >> (bit & 15) & (1 << width) - 1)
        xyz[0, i], xyz[1, i], xyz[2, i] = (column - cx) * z / fx, (row - cy) * z / fy, z
    return xyz
