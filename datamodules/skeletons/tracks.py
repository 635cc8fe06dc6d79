"""From the bodies that a tracker has found to the people of a recording.

A track is (frames, joints, 3), with y up. Where a joint was not seen it is NaN or all zero.
"""

import numpy as np

from datamodules.errors import IF_MOSTLY_UNSEEN, InputError, NothingRecorded
from datamodules.formats.assembly import MAX_PEOPLE

MIN_JOINTS = 5  # that make a body, as many as COCO has in a face. Or half of a smaller layout
MAX_PEOPLE_AMONG_PHANTOMS = 2
MAX_COORDINATE = np.float32(1e6)  # in any unit, a coordinate beyond this is a tracking fault

MAX_FLICKER_FRAMES = 11
MIN_SWAY = 0.002  # of a body's size. Even a person who stands still moves by more
# Furniture is wider than 0.8 of its height in 70% of its frames.
FURNITURE_WIDTH, FURNITURE_SHARE = 0.8, 0.7


def seen_joints(xyz: np.ndarray, centred: bool = False) -> np.ndarray:
    """Return which joints (..., joints) of `xyz` (..., joints, 3) were seen.

    In a `centred` body, one joint may truly be at zero.
    """
    # NumPy reduces an axis of three slowly, so the axes are compared one by one. NaN is passed on.
    sizes = abs(xyz)
    largest = np.maximum(np.maximum(sizes[..., 0], sizes[..., 1]), sizes[..., 2])
    is_finite, is_placed = largest < MAX_COORDINATE, largest != 0
    if centred:
        is_placed = is_placed | ((~is_placed).sum(-1, keepdims=True) == 1)
    return np.logical_and(is_finite, is_placed)


def seen_in_bodies(xyz: np.ndarray, centred: bool) -> np.ndarray:
    """Return the `seen_joints`, less those of bodies that show too few to be one."""
    seen = seen_joints(xyz, centred)
    return seen & _shows_body(seen)[..., None]


def is_centred(xyz: np.ndarray) -> bool:
    """Return whether just one joint of `xyz` (tracks, frames, joints, 3) is always at zero."""
    return bool((~np.nan_to_num(xyz).any((0, 1, 3))).sum() == 1)


def untangle(slots: np.ndarray) -> np.ndarray:
    """Return two `slots` (2, frames, joints, 3), swapped wherever their bodies changed order."""
    if len(slots) != 2 or not slots[1].any() or np.array_equal(slots[0], slots[1]):
        return slots
    slots = slots.astype(np.float32)
    seen = seen_joints(slots)
    slots[~seen] = 0

    latest, latest_seen = np.zeros_like(slots[:, 0]), np.zeros_like(seen[:, 0])
    for frame in np.flatnonzero(seen.any((0, 2))):
        bodies, joints = slots[:, frame], seen[:, frame]
        if _are_swapped(bodies, joints, latest, latest_seen):
            bodies[:], joints[:] = bodies[::-1].copy(), joints[::-1].copy()
        latest[joints], latest_seen[joints] = bodies[joints], True
    return slots


def choose_people(tracks: np.ndarray, centred: bool = False, phantoms: bool = False) -> np.ndarray:
    """Return the people (people, frames, joints, 3), without gaps. Whoever moves most comes first.

    Tracks that never overlap are one person who was lost and found again. Empty frames at either
    end are cut.

    Args:
        tracks: (tracks, frames, joints, 3).
        centred: Whether one joint of a body may truly be at zero.
        phantoms: Drop flickers and furniture if anything else is there, and keep two people at
            most. Otherwise everyone is kept.

    Raises:
        InputError: If there is nobody, there are too many, or the first is mostly unseen.
    """
    bodies = _bodies(tracks, centred)
    if not bodies:
        raise no_body(tracks)
    if phantoms:
        for is_plausible in (_lasts, _moves, _stands):
            bodies = [body for body in bodies if is_plausible(body)] or bodies

    people = _joined(bodies, MAX_PEOPLE_AMONG_PHANTOMS if phantoms else len(bodies))
    if len(people) > MAX_PEOPLE:
        raise InputError(f"it shows {len(people)} people at once, and the limit is {MAX_PEOPLE}")

    occupied = np.flatnonzero(np.any([_present(person) for person in people], 0))
    start, end = occupied[0], occupied[-1] + 1
    first_seen = _present(people[0]).sum()
    if len(people) > 1 and not phantoms and 3 * first_seen < end - start:
        raise InputError(
            f"whoever moves most is mostly unseen: {first_seen} of {end - start} frames show "
            f"them. {IF_MOSTLY_UNSEEN}"
        )
    return np.stack([fill_gaps(person[start:end]) for person in people])


def no_body(tracks: np.ndarray) -> InputError:
    """Return the error for `tracks` (tracks, frames, joints, 3) in which no frame has a body."""
    seen = seen_joints(tracks)
    if not seen.any() or _shows_body(seen).any():
        return NothingRecorded("no frame has a body")
    most, joints = seen.sum(-1).max(), seen.shape[-1]
    return InputError(
        f"no frame shows more than {most} of its {joints} joints, which are too few for a body"
    )


def require_mostly_seen(tracks: np.ndarray, centred: bool, frame_rate: float) -> None:
    """Refuse `tracks` (tracks, frames, joints, 3) whose gaps would have to be invented.

    Time before anyone comes and after all have left is no gap, unless under a second remains.
    """
    seen = seen_joints(tracks, centred).sum(0) > 0
    frames = np.flatnonzero(_shows_body(seen))
    if not len(frames):
        return

    span = frames[-1] - frames[0] + 1 if len(frames) >= frame_rate else tracks.shape[1]
    if 2 * len(frames) < span:
        raise InputError(
            f"it is mostly unseen: {len(frames)} of its {tracks.shape[1]} frames show a body. "
            f"{IF_MOSTLY_UNSEEN}"
        )


def fill_gaps(track: np.ndarray) -> np.ndarray:
    """Interpolate each joint of a `track` over its NaNs, in place, and return the track.

    A joint that is never seen goes to the body's centre.
    """
    missing = np.isnan(track[..., 0])
    if not missing.any():
        return track

    frames, never_seen = np.arange(len(track)), missing.all(0)
    for joint in np.flatnonzero(missing.any(0) & ~never_seen):
        known = ~missing[:, joint]
        for axis in track[:, joint].T:
            axis[:] = np.interp(frames, frames[known], axis[known])
    track[:, never_seen] = track[:, ~never_seen].mean(1, keepdims=True)
    return track


def pose_between(
    earlier: np.ndarray, later: np.ndarray, share: np.ndarray | float | None
) -> np.ndarray:
    """Interpolate between two poses (bodies, ..., joints, 3), which are NaN where unseen.

    A joint that only one of them shows is as in the nearer.

    Args:
        share: How far to go from the earlier pose to the later, or None for a pose of nobody.
    """
    if share is None:
        return np.full_like(later, np.nan)

    poses = np.full((2, max(len(earlier), len(later)), *later.shape[1:]), np.nan, np.float32)
    poses[0, : len(earlier)], poses[1, : len(later)] = earlier, later
    weight = np.asarray(share, np.float32)
    mixed = (1 - weight) * poses[0] + weight * poses[1]
    return np.where(np.isnan(mixed), np.where(weight < 0.5, poses[0], poses[1]), mixed)


def _shows_body(seen: np.ndarray) -> np.ndarray:
    """Return whether enough joints (..., joints) are `seen` for a body. An upper body is one."""
    return seen.sum(-1) >= min(MIN_JOINTS, seen.shape[-1] / 2)


def _are_swapped(
    bodies: np.ndarray, seen: np.ndarray, latest: np.ndarray, latest_seen: np.ndarray
) -> bool:
    """Return whether each of two `bodies` (2, joints, 3) continues the other's `latest` pose."""
    is_present, is_known = seen.max(1), latest_seen.max(1)
    if is_present.sum() == is_known.sum() == 1:  # there is nobody else that it could be
        return bool(is_present[0] != is_known[0])

    # distance[i, j] is from the body now in slot i to the latest pose of track j.
    shared = seen[:, None] & latest_seen
    total = (np.linalg.norm(bodies[:, None] - latest, axis=3) * shared).sum(2)
    distance = total / shared.sum(2).clip(1)
    return bool(distance[0, 1] + distance[1, 0] < distance[0, 0] + distance[1, 1])


def _bodies(tracks: np.ndarray, centred: bool) -> list[np.ndarray]:
    """Return the tracks that ever show a body of some size, in float32 with NaN where unseen."""
    bodies = [
        np.where(seen[..., None], track, np.nan).astype(np.float32)
        for track, seen in zip(tracks, seen_in_bodies(tracks, centred), strict=True)
        if seen.any()
    ]
    return [body for body in bodies if _size(body) > 0]


def _joined(tracks: list[np.ndarray], max_people: int) -> list[np.ndarray]:
    """Return a track for each person, joined from `tracks` that do not overlap in time."""
    if len(tracks) == 1:
        return tracks

    # The liveliest track and whoever is there beside it are the people, whom the rest may join.
    first, *others = sorted(tracks, key=lambda t: (_motion(t), t.tobytes()), reverse=True)
    people = [first]
    for track in sorted(others, key=lambda track: not _overlap(first, track)):
        if any(np.array_equal(track, person, equal_nan=True) for person in people):
            continue  # some NTU RGB+D 120 files fill the second slot with the first person

        if free := [person for person in people if not _overlap(person, track)]:
            nearest = free[np.argmin([_jump(person, track) for person in free])]
            nearest[_present(track)] = track[_present(track)]
        elif len(people) < max_people:
            people.append(track)
    return people


def _present(track: np.ndarray) -> np.ndarray:
    """Return whether each frame of a track shows its body."""
    return ~np.isnan(track[..., 0]).all(1)


def _overlap(one: np.ndarray, other: np.ndarray) -> bool:
    return bool((_present(one) & _present(other)).any())


def _extents(track: np.ndarray) -> np.ndarray:
    """Return the body's width, height and depth in each frame that shows it, as (frames, 3)."""
    poses = track[_present(track)]
    return np.fmax.reduce(poses, 1) - np.fmin.reduce(poses, 1)


def _size(track: np.ndarray) -> float:
    return float(np.median(_extents(track).max(1)))


def _motion(track: np.ndarray) -> float:
    """Return the root mean square distance of the joints from their own mean places."""
    joints = track[:, ~np.isnan(track[..., 0]).all(0)]
    return float(np.sqrt(np.nanvar(joints, 0).sum(1).mean()))


def _jump(one: np.ndarray, other: np.ndarray) -> float:
    """Return the distance between two tracks' bodies, in the frames that are nearest in time."""
    frames, other_frames = np.flatnonzero(_present(one)), np.flatnonzero(_present(other))
    later = np.searchsorted(other_frames, frames)
    neighbours = other_frames[np.stack([later - 1, later], 1).clip(0, len(other_frames) - 1)]
    index, side = divmod(int(abs(neighbours - frames[:, None]).argmin()), 2)

    centres = np.nanmean([one[frames[index]], other[neighbours[index, side]]], 1)
    return float(np.linalg.norm(centres[0] - centres[1]))


def _lasts(track: np.ndarray) -> bool:
    return _present(track).sum() > MAX_FLICKER_FRAMES


def _moves(track: np.ndarray) -> bool:
    return _motion(track) > MIN_SWAY * _size(track)


def _stands(track: np.ndarray) -> bool:
    width, height, _ = _extents(track).T
    return (width > FURNITURE_WIDTH * height).mean() < FURNITURE_SHARE
