"""The one form in which every skeleton reader ends, and its assembly into tracks.

Nothing here depends on a file format. A reader supplies `JointRows`, and `assemble` puts their
frames in order, follows their people, applies their scores and checks their size.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from datamodules.errors import InputError
from datamodules.formats.source import (
    MAX_JOINTS,
    MAX_LONG_FRAMES,
    require_byte_count,
    require_frame_count,
)
from datamodules.formats.times import evenly_between

if TYPE_CHECKING:
    from datamodules.skeletons.layouts import Layout

MAX_PEOPLE = 6  # at one time, as many as a Kinect tracks
MAX_BODIES = 200  # that a file may show at one time, before any cleaning
MIN_SCORE = 0.1  # a joint with a lower score counts as unseen
HAND_JOINTS = 21  # the smallest part whose scores MediaPipe leaves unset
FAR = 1e7  # farther than any two joints are apart, in any unit


class Metadata(NamedTuple):
    """What a file says about itself. Whatever it does not say is None.

    Attributes:
        layout: The name of a known joint layout, or the joints' names.
        unit: Metres in one unit of a coordinate.
        axes: Where x, y and z point, as the setting `axes` says it.
        frame_rate: Frames a second.
    """

    layout: "Layout | None" = None
    unit: float | None = None
    axes: str | None = None
    frame_rate: float | None = None


class JointRows(NamedTuple):
    """A recording as rows in any order, each of which is one person at one moment.

    Attributes:
        coordinates: (rows, joints, 2 or 3). An unseen joint is NaN or zero.
        frames: The frame (rows,) of each row, from 0. Nobody is in a frame that has no row.
        people: The tracker's id (rows,) of each row, or None if people are told apart by position.
        scores: The tracker's confidence (rows, joints) in each joint.
        times: The seconds (rows,) of each row from any origin, or NaN where they are not known.
        frame_count: The number of frames, if there may be some after the last row.
        labels: The distinct values of a table's label column.
        in_slots: Whether the ids are only positions in the file, from 0, which bodies may swap.
        is_bare: Whether nothing says that the third coordinate is z, and not a score.
    """

    coordinates: np.ndarray
    frames: np.ndarray
    people: np.ndarray | None = None
    scores: np.ndarray | None = None
    times: np.ndarray | None = None
    frame_count: int = 0
    metadata: Metadata = Metadata()
    labels: tuple[str, ...] = ()
    in_slots: bool = False
    is_bare: bool = False

    @classmethod
    def of_array(
        cls,
        people: np.ndarray,
        metadata: Metadata = Metadata(),  # noqa: B008 (a tuple cannot change)
        scores: np.ndarray | None = None,
    ) -> "JointRows":
        """Return the rows of `people` (people, frames, joints, 2 or 3).

        Args:
            scores: (people, frames, joints).
        """
        count, frames, joints, axes = people.shape
        require_frame_count(frames, MAX_LONG_FRAMES)
        return cls(
            coordinates=people.reshape(count * frames, joints, axes),
            frames=np.tile(np.arange(frames), count),
            people=np.arange(count).repeat(frames),
            scores=None if scores is None else scores.reshape(count * frames, joints),
            frame_count=frames,
            metadata=metadata,
            in_slots=True,
        )


class Tracks(NamedTuple):
    """Everything that a tracker took for a body in one recording, before any cleaning.

    Attributes:
        xyz: The joints (tracks, frames, joints, 3). An unseen joint is zero or NaN.
        layout: The name of a known joint layout, the joints' names, or just their number.
        in_slots: Whether a track is only a position in the file, so that bodies may swap tracks.
        labels: The distinct values of a table's label column.
        times: The rising seconds (frames,) of the frames, if the file has times or a rate.
        unit, axes: As in the file's `Metadata`.
        is_bare: Whether nothing says that the third coordinate is z, and not a score.
    """

    xyz: np.ndarray
    layout: "Layout"
    in_slots: bool = False
    labels: tuple[str, ...] = ()
    times: np.ndarray | None = None
    unit: float | None = None
    axes: str | None = None
    is_bare: bool = False

    def span(self, start: int | None, end: int | None) -> "Tracks":
        """Return the tracks in the frames from `start` up to `end`."""
        times = None if self.times is None else self.times[start:end]
        return self._replace(xyz=self.xyz[:, start:end], times=times)


def assemble(rows: JointRows, max_ids: int = MAX_PEOPLE) -> Tracks:
    """Arrange rows by track, frame and joint.

    Args:
        max_ids: With up to so many ids, each has a track of its own. More than that are those of a
            tracker which loses people and finds them again, so they share as few tracks as will do.

    Raises:
        InputError: The recording is beyond a size limit, or its rate is no rate.
    """
    _, joint_count, axis_count = rows.coordinates.shape
    if joint_count > MAX_JOINTS:
        raise InputError(f"it has {joint_count:,} joints, and the limit is {MAX_JOINTS}")
    frame_count = max(rows.frame_count, int(rows.frames.max(initial=-1)) + 1)
    if frame_count:  # NTU RGB+D has recordings without frames, which count as empty
        require_frame_count(frame_count, MAX_LONG_FRAMES)

    frames, times = in_time_order(rows.frames, rows.times, frame_count)
    rate = rows.metadata.frame_rate
    if times is None and rate is not None:
        if not 0 < rate < math.inf:
            raise InputError(f"it claims {rate:g} frames a second")
        times = np.arange(frame_count) / rate

    tracks = _tracks_of(rows, frames, max_ids)
    shape = (int(tracks.max(initial=-1)) + 1, frame_count, joint_count, 3)
    require_byte_count(4 * math.prod(shape))
    xyz = np.full(shape, np.nan, np.float32)
    with np.errstate(over="ignore"):
        xyz[tracks, frames, :, :axis_count] = rows.coordinates
    if axis_count == 2:
        xyz[..., 2] = np.where(np.isnan(xyz[..., 0]), np.nan, 0)
    if rows.scores is not None:
        row, joint = np.nonzero(_unseen_by_score(rows.scores, tracks))
        xyz[tracks[row], frames[row], joint] = np.nan

    layout, unit, axes, _ = rows.metadata
    return Tracks(
        xyz, layout or joint_count, rows.in_slots, rows.labels, times, unit, axes, rows.is_bare
    )


def in_time_order(
    frames: np.ndarray, times: np.ndarray | None, frame_count: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Number some rows' frames again, in the order of their times.

    Args:
        frames: The frame (rows,) of each row, from 0.
        times: The seconds (rows,) of each row, or NaN. A frame has the earliest of its rows'.

    Returns:
        The frame (rows,) of each row, and the rising seconds (frames,) of the frames, which are
        None unless two times differ.
    """
    if times is None:
        return frames, None
    frame_times = np.full(frame_count, np.nan)
    np.fmin.at(frame_times, frames, times)
    timed = np.flatnonzero(np.isfinite(frame_times))
    if not len(timed) or not np.ptp(frame_times[timed]):
        return frames, None

    in_order = timed[frame_times[timed].argsort(kind="stable")]
    renumbered = np.arange(frame_count)
    renumbered[in_order] = timed
    frame_times[timed] = frame_times[in_order]
    return renumbered[frames], evenly_between(frame_times)


def numbered_by_appearance(values: np.ndarray) -> np.ndarray:
    """Return a number from 0 for each of the `values` (n,), by where it first appears."""
    _, firsts, indices = np.unique(values, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[indices]


def pose_distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the mean distance (...) between the joints that both poses (..., joints, axes) show.

    Poses that have no joint in common are `FAR` apart.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        distances = np.linalg.norm(one - other, axis=-1)
    shared = (distances < FAR) & one.any(-1) & other.any(-1)
    totals = np.where(shared, distances, 0).sum(-1, dtype=float)
    return np.where(shared.any(-1), totals / shared.sum(-1).clip(1), FAR)


def _tracks_of(rows: JointRows, frames: np.ndarray, max_ids: int) -> np.ndarray:
    """Return the track (rows,) of each row. No track has two rows in one frame."""
    if not len(frames):
        return np.zeros(0, int)
    if rows.in_slots and rows.people is not None:
        return rows.people

    ids = np.zeros(len(frames), int) if rows.people is None else numbered_by_appearance(rows.people)
    id_count = int(ids.max()) + 1

    order = np.lexsort((frames, ids))
    has_same_id, steps = np.diff(ids[order]) == 0, np.diff(frames[order])
    is_repeat = has_same_id & (steps == 0)
    if id_count <= max_ids and not is_repeat.any():
        return ids
    if (crowd := np.bincount(frames).max()) > MAX_BODIES:
        raise InputError(f"it has {crowd:,} bodies in one frame, and the limit is {MAX_BODIES}")

    # A run is an id's rows in consecutive frames. A row that shares its id is a run of its own.
    is_shared = np.r_[is_repeat, False] | np.r_[False, is_repeat]
    goes_on = has_same_id & (steps == 1) & ~is_shared[1:] & ~is_shared[:-1]
    starts = np.flatnonzero(np.r_[True, ~goes_on])
    lengths = np.diff(starts, append=len(order))
    firsts, lasts = order[starts], order[starts + lengths - 1]
    run_ids = np.where(is_shared[starts] | (rows.people is None), -1, ids[firsts])

    follower = _Follower(_sure_coordinates(rows), frames)
    if rows.people is not None and id_count <= max_ids:
        follower.reserve(firsts, run_ids)
    by_start = frames[firsts].argsort(kind="stable")
    run_tracks = np.empty(len(starts), int)
    for runs in np.split(by_start, np.flatnonzero(np.diff(frames[firsts[by_start]])) + 1):
        run_tracks[runs] = follower.place(firsts[runs], lasts[runs], run_ids[runs])

    tracks = np.empty(len(frames), int)
    tracks[order] = run_tracks.repeat(lengths)
    return tracks


def _sure_coordinates(rows: JointRows) -> np.ndarray:
    """Return the rows' coordinates, with NaN for the unsure joints of a body that has sure ones."""
    if rows.scores is None:
        return rows.coordinates
    is_unsure = (rows.scores < MIN_SCORE) & (rows.scores >= MIN_SCORE).any(1, keepdims=True)
    return np.where(is_unsure[..., None], np.nan, rows.coordinates)


class _Follower:
    """Gives tracks to runs of rows, in the order in which they start.

    A run goes to the track that last had its id, or else to the nearest that is free. Only if none
    is free does a track begin, so there are as many as there are bodies at one time.

    Args:
        coordinates: (rows, joints, axes).
        frames: The frame (rows,) of each row.
    """

    def __init__(self, coordinates: np.ndarray, frames: np.ndarray) -> None:
        self._coordinates = coordinates
        self._frames = frames
        # For each track: its latest row, the last frame that it has taken, and its latest id.
        self._rows = np.zeros(0, int)
        self._ends = np.zeros(0, int)
        self._ids = np.zeros(0, int)

    def reserve(self, firsts: np.ndarray, ids: np.ndarray) -> None:
        """Begin a track for each id, at its first pose. The arguments are those of `place`."""
        known, runs = np.unique(ids, return_index=True)
        self._rows, self._ids = firsts[runs[known >= 0]], known[known >= 0]
        self._ends = np.full(len(self._ids), -1)

    def place(self, firsts: np.ndarray, lasts: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Return the tracks (runs,) of the runs that start in one frame.

        Args:
            firsts, lasts: The first and the last row (runs,) of each run.
            ids: The id (runs,) of each run, or -1 if it has none of its own.
        """
        free = np.flatnonzero(self._ends < self._frames[firsts[0]])
        poses = self._coordinates
        costs = pose_distances(poses[firsts, None], poses[self._rows[free]])
        costs[(ids[:, None] == self._ids[free]) & (ids[:, None] >= 0)] = -MAX_BODIES * FAR
        placed, chosen = linear_sum_assignment(costs)

        tracks = np.full(len(firsts), -1)
        tracks[placed] = free[chosen]
        if new := len(firsts) - len(placed):
            tracks[tracks < 0] = len(self._rows) + np.arange(new)
            self._rows, self._ends, self._ids = (
                np.r_[values, np.full(new, -1)] for values in (self._rows, self._ends, self._ids)
            )

        self._rows[tracks], self._ends[tracks] = lasts, self._frames[lasts]
        self._ids[tracks[ids >= 0]] = ids[ids >= 0]
        return tracks


def _unseen_by_score(scores: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Return which joints (rows, joints) are unseen, by their `scores` in the rows' `tracks`.

    Scores that are 0 throughout a track, for a whole body or a whole hand, were never set.
    """
    unseen = scores < MIN_SCORE
    for track in range(int(tracks.max(initial=-1)) + 1):
        rows = np.flatnonzero(tracks == track)
        is_unset = ~(scores[rows] > 0).any(0) & ~(scores[rows] < 0).any(0)
        if is_unset.sum() >= min(scores.shape[1], HAND_JOINTS):
            unseen[np.ix_(rows, is_unset)] = False
    return unseen
