"""From a file's tracks to clean bodies: upright, and in the data set's order of joints.

A recording of one action becomes `People`, in a standard place and size. An untrimmed one becomes
poses (frames, bodies, joints, 3), which keep their place and their gaps.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from natsort import natsorted

from datamodules.description import SkeletonDescription
from datamodules.errors import InputError
from datamodules.formats.assembly import Tracks
from datamodules.formats.source import require_byte_count
from datamodules.formats.times import MAX_BRIDGED_SECONDS, Clock
from datamodules.scene.axes import matrix_of, name_of
from datamodules.skeletons.clips import Placement
from datamodules.skeletons.layouts import (
    JOINTS,
    Layout,
    has_y_down,
    joint_indices,
    mapping,
    recognised,
)
from datamodules.skeletons.tracks import (
    MAX_COORDINATE,
    choose_people,
    is_centred,
    pose_between,
    require_mostly_seen,
    seen_in_bodies,
    seen_joints,
    untangle,
)

TOP_JOINTS = ("head", "nose", "neck", "chest", "left shoulder", "right shoulder")
BOTTOM_JOINTS = ("pelvis", "hip", "left hip", "right hip")
UPRIGHT_COSINE = 0.5  # between the trunk and y. Below its negative, a body is head down
LOOKED_AT_FRAMES = 1000  # of a recording, to find its layout and its axes
NUMBERED_POSE = re.compile(r"(?i)pose\D*\d+")  # in the columns of MediaPipe Holistic


class People(NamedTuple):
    """`xyz` (people, frames, joints, 3) at the standard size, and a `metre` in the file's unit."""

    xyz: np.ndarray
    metre: float


def bridged(tracks: Tracks) -> Tracks:
    """Return timed tracks with their dropped frames interpolated, and NaN for what is unseen.

    A frame of nobody counts as dropped if someone is seen shortly before it and shortly after.
    Tracks without times are returned as they are.
    """
    if tracks.times is None:
        return tracks
    xyz = _untangled(tracks)
    seen = seen_in_bodies(xyz, _is_centred(tracks))
    xyz = np.where(seen[..., None], xyz, np.float32(np.nan))

    is_occupied = seen.any((0, 2))
    occupied, empty = np.flatnonzero(is_occupied), np.flatnonzero(~is_occupied)
    following = np.searchsorted(occupied, empty)
    is_inner = (following > 0) & (following < len(occupied))
    following = following[is_inner]
    frames = np.stack([occupied[following - 1], empty[is_inner], occupied[following]])

    times = tracks.times
    before, dropped, after = frames[:, times[frames[2]] - times[frames[0]] <= MAX_BRIDGED_SECONDS]
    shares = (times[dropped] - times[before]) / (times[after] - times[before])
    xyz[:, dropped] = pose_between(xyz[:, before], xyz[:, after], shares[:, None, None])
    return tracks._replace(xyz=xyz, in_slots=False)


def resampled(tracks: Tracks, frame_rate: float) -> Tracks:
    """Return tracks with `frame_rate` evenly spaced frames a second. Untimed ones have them."""
    if tracks.times is None:
        return tracks
    ticks = Clock(tracks.times, len(tracks.times), frame_rate).ticks()
    require_byte_count(tracks.xyz[:, 0].nbytes * len(ticks.later))

    xyz = bridged(tracks).xyz
    xyz = pose_between(xyz[:, ticks.earlier], xyz[:, ticks.later], ticks.shares[:, None, None])
    xyz[:, ticks.in_pause] = np.nan
    return tracks._replace(xyz=xyz, in_slots=False, times=None)


def standard_people(
    tracks: Tracks, layout: Layout, centred: bool = False, phantoms: bool = False
) -> tuple[np.ndarray, Placement]:
    """Return the people (people, frames, joints, 3), and the placement that was removed from them.

    Args:
        tracks: The tracked bodies, with y up.
        layout: The joints to return.
        centred: Whether one joint of a body may truly be at zero.
        phantoms: Whether to drop the bodies that look like furniture.
    """
    people = choose_people(_untangled(tracks), centred, phantoms)
    people = people[:, :, mapping(tracks.layout, layout)]
    placement = Placement.of(people, layout)
    return np.ascontiguousarray(placement.remove(people), "<f4"), placement


def described_people(
    tracks: Tracks, dataset: SkeletonDescription, any_gaps: bool = False, is_alone: bool = True
) -> tuple[np.ndarray, Placement]:
    """Return the `standard_people` of a file's tracks, upright and at the data set's rate.

    Args:
        tracks: The tracked bodies, as their file holds them.
        dataset: The description of their sensor, and of the joints to return.
        any_gaps: Accept a recording that is mostly unseen.
        is_alone: As for `require_3d`.
    """
    require_3d(tracks, dataset, is_alone)
    tracks = resampled(tracks, dataset.frame_rate)
    centred = _is_centred(tracks)
    if not any_gaps:
        require_mostly_seen(tracks.xyz, centred, dataset.frame_rate)

    # An array or a table is not from the tracker of a built-in data set.
    phantoms = dataset.phantoms and (dataset.is_custom or _has_known_format(tracks))
    upright = tracks._replace(xyz=with_axes_of(dataset, tracks).upright(tracks.xyz))
    return standard_people(upright, dataset.layout, centred, phantoms)


def poses_of(tracks: Tracks, dataset: SkeletonDescription) -> np.ndarray:
    """Return the poses (frames, bodies, joints, 3) of a data set's tracks, NaN where unseen."""
    tracks = tracks._replace(xyz=_untangled(tracks))
    seen = seen_in_bodies(tracks.xyz, _is_centred(tracks))
    xyz = np.where(seen[..., None], with_axes_of(dataset, tracks).upright(tracks.xyz), np.nan)
    xyz = xyz[:, :, mapping(tracks.layout, dataset.layout)]
    return np.ascontiguousarray(xyz.swapaxes(0, 1), "<f4")


def with_axes_of(dataset: SkeletonDescription, tracks: Tracks) -> SkeletonDescription:
    """Return the description with the axes that a file states, if it states any.

    Axes that the description gives hold, unless only the file's would let the body stand. So a user
    can correct a file, and a model that has learned from one kind of file still reads another.
    """
    if tracks.axes is None:
        return dataset
    stated = replace(dataset, axes=tracks.axes, up="y")
    if dataset.given_axes is None:
        return stated

    trunk = _trunk(tracks)
    only_stated_stands = dataset.upright(trunk)[1] < UPRIGHT_COSINE < stated.upright(trunk)[1]
    return stated if only_stated_stands else dataset


def require_3d(tracks: Tracks, dataset: SkeletonDescription, is_alone: bool = True) -> None:
    """Refuse an array or a table whose third axis is really a score, or that has no coordinates.

    Args:
        is_alone: Whether the recording is all that there is to judge by. One of a data set is
            refused only if it leaves no doubt, as `require_mostly_3d` has judged them together.
    """
    if _has_known_format(tracks):
        return

    seen = tracks.xyz[seen_joints(tracks.xyz)]
    if not len(seen):
        largest = abs(np.nan_to_num(tracks.xyz)).max(initial=0)
        if largest >= MAX_COORDINATE:
            raise InputError(
                f"its coordinates reach {largest:.3g}, which is too large for any unit"
            )
    elif tracks.is_bare and not dataset.surely_3d and _ends_in_confidence(seen, is_alone):
        raise InputError(
            f"its third values run from {seen[:, 2].min():.3g} to {seen[:, 2].max():.3g}, like "
            "the confidences of 2D keypoints. If so, pass "
            '--data.dataset.columns "(x y score)", '
            "and otherwise --data.dataset.surely_3d true"
        )


def require_mostly_3d(recordings: Mapping[str, Tracks], dataset: SkeletonDescription) -> None:
    """Refuse a data set if `require_3d` refuses most of some `recordings`, given by their paths."""
    faults = []
    for path, tracks in recordings.items():
        try:
            require_3d(tracks, dataset)
        except InputError as error:
            faults.append(f"{path}: {error}")
    if 2 * len(faults) > len(recordings):
        raise InputError(faults[0])


def with_layout_of(
    dataset: SkeletonDescription, recordings: Sequence[Tracks]
) -> SkeletonDescription:
    """Return a description with the layout of most `recordings`, and axes in which they stand."""
    layout = _commonest_layout(recordings)
    dataset = replace(dataset, layout=layout if dataset.bones else recognised(layout))
    if dataset.given_axes:
        return dataset

    # The description's axes also serve for arrays and streams, which state none.
    stated = {tracks.axes and name_of(matrix_of(tracks.axes)) for tracks in recordings}
    if stated == {"opencv"} and not has_y_down(dataset.layout):
        return replace(dataset, axes="opencv")
    recordings = [tracks for tracks in recordings if tracks.axes is None]
    if isinstance(layout, str) or not recordings:
        return dataset

    lean = np.median([_trunk(tracks)[1] for tracks in recordings])
    if lean > UPRIGHT_COSINE:
        return replace(dataset, axes="kinect") if has_y_down(dataset.layout) else dataset
    is_flat = not any(np.nan_to_num(tracks.xyz[..., 2]).any() for tracks in recordings)
    # Where the hips are out of the picture, only the tracker tells that y points down.
    is_from_picture = is_flat or _with_mediapipe_names(layout) != layout
    return replace(dataset, axes="opencv") if lean < -UPRIGHT_COSINE or is_from_picture else dataset


def _has_known_format(tracks: Tracks) -> bool:
    """Return whether the file's format is one tracker's, and not an array or a table."""
    return isinstance(tracks.layout, str)


def _is_centred(tracks: Tracks) -> bool:
    return not _has_known_format(tracks) and is_centred(tracks.xyz)


def _untangled(tracks: Tracks) -> np.ndarray:
    return untangle(tracks.xyz) if tracks.in_slots else tracks.xyz


def _ends_in_confidence(joints: np.ndarray, in_any_unit: bool) -> bool:
    """Return whether `joints` (n, 3) are places in a picture with a score each.

    Args:
        in_any_unit: Also take places from 0 to 1 for such, which a body in metres may resemble.
    """
    low, high = np.quantile(joints[:, 2], (0.1, 0.99))
    if low < 0 or high <= 0:
        return False

    xy = joints[:, :2]
    is_in_picture, extent = (xy >= 0).mean() > 0.85, np.ptp(xy)
    is_share = 0.7 < high <= 1.1 and (is_in_picture or high > 0.8)  # a hand may be that near
    is_percentage = high <= 100 and is_in_picture and extent > 200
    return bool((is_share and in_any_unit) or is_percentage or extent > 20 * high)


def _commonest_layout(recordings: Sequence[Tracks]) -> Layout:
    """Return the first of the commonest layouts. Lists of the same names count as one."""
    layouts = [tracks.layout for tracks in recordings]
    kinds = [tuple(sorted(layout)) if isinstance(layout, list) else layout for layout in layouts]
    [(commonest, _)] = Counter(kinds).most_common(1)
    return layouts[kinds.index(commonest)]


def _trunk(tracks: Tracks) -> np.ndarray:
    """Return the mean direction (3,) from the hips to the head, or 0 if the joints do not tell."""
    layout = _with_mediapipe_names(tracks.layout)
    top, bottom = joint_indices(layout, TOP_JOINTS), joint_indices(layout, BOTTOM_JOINTS)
    if not (top and bottom):
        return np.zeros(3)

    xyz = tracks.xyz[:, :LOOKED_AT_FRAMES]
    xyz = np.ma.array(xyz, mask=~seen_joints(xyz, _is_centred(tracks))[..., None].repeat(3, 3))
    trunk = np.ma.filled(xyz[:, :, top].mean((0, 1, 2)) - xyz[:, :, bottom].mean((0, 1, 2)), 0)
    return trunk / (np.linalg.norm(trunk) or 1)


def _with_mediapipe_names(layout: Layout) -> Layout:
    """Return a layout in which the 33 numbered landmarks of MediaPipe's pose have their names."""
    names = JOINTS["mediapipe_pose"]
    if layout == len(names):
        return "mediapipe_pose"
    if not isinstance(layout, list):
        return layout

    in_pose = natsorted(name for name in layout if NUMBERED_POSE.fullmatch(name))
    if len(in_pose) != len(names):
        return layout
    renamed = dict(zip(in_pose, names, strict=True))
    return [renamed.get(name, name) for name in layout]
