"""From a file's tracks to clean bodies: upright, and in the data set's order of joints.

A recording of one action becomes `People`, in a standard place and size. An untrimmed one becomes
poses (frames, bodies, joints, 3), which keep their place and their gaps.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from datamodules.description import SkeletonDescription
from datamodules.errors import InputError
from datamodules.formats.skeleton import Tracks
from datamodules.skeletons.clips import Placement
from datamodules.skeletons.layouts import Layout, is_pictured, joint_indices, mapping, recognised
from datamodules.skeletons.tracks import (
    MAX_COORDINATE,
    choose_people,
    is_centred,
    require_mostly_seen,
    seen_in_bodies,
    seen_joints,
    untangle,
)

TOP_JOINTS = ("head", "nose", "neck", "chest", "left shoulder", "right shoulder")
BOTTOM_JOINTS = ("pelvis", "hip", "left hip", "right hip")
UPRIGHT_COSINE = 0.5  # between the trunk and y. Below its negative, a body is head down


class People(NamedTuple):
    """`xyz` (people, frames, joints, 3) at the standard size, and a `metre` in the file's unit."""

    xyz: np.ndarray
    metre: float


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
    tracks: Tracks, dataset: SkeletonDescription, any_gaps: bool = False
) -> tuple[np.ndarray, Placement]:
    """Return the `standard_people` of tracks that have a data set's axes.

    Args:
        tracks: The tracked bodies, as their file holds them.
        dataset: The description of their sensor, and of the joints to return.
        any_gaps: Accept a recording that is mostly unseen.
    """
    require_3d(tracks, dataset)
    centred = _is_centred(tracks)
    if not any_gaps:
        require_mostly_seen(tracks.xyz, centred, dataset.frame_rate)

    # An array or a table is not from the tracker of a built-in data set.
    phantoms = dataset.phantoms and (dataset.is_custom or _has_known_format(tracks))
    upright = tracks._replace(xyz=dataset.upright(tracks.xyz))
    return standard_people(upright, dataset.layout, centred, phantoms)


def poses_of(tracks: Tracks, dataset: SkeletonDescription) -> np.ndarray:
    """Return the poses (frames, bodies, joints, 3) of a data set's tracks, NaN where unseen."""
    tracks = tracks._replace(xyz=_untangled(tracks))
    seen = seen_in_bodies(tracks.xyz, _is_centred(tracks))
    xyz = np.where(seen[..., None], dataset.upright(tracks.xyz), np.nan)
    xyz = xyz[:, :, mapping(tracks.layout, dataset.layout)]
    return np.ascontiguousarray(xyz.swapaxes(0, 1), "<f4")


def require_3d(tracks: Tracks, dataset: SkeletonDescription) -> None:
    """Refuse an array or a table whose third axis is really a score, or that has no coordinates."""
    if _has_known_format(tracks):
        return

    seen = tracks.xyz[seen_joints(tracks.xyz)]
    if not len(seen):
        largest = abs(np.nan_to_num(tracks.xyz)).max(initial=0)
        if largest >= MAX_COORDINATE:
            raise InputError(f"its coordinates reach {largest:.3g}, which is no place in any unit")
    elif not dataset.surely_3d and _ends_in_confidence(seen):
        raise InputError(
            f"its third values run from {seen[:, 2].min():.3g} to {seen[:, 2].max():.3g}, like "
            "the confidences of 2D keypoints. If so, pass "
            '--data.dataset.columns "(x y score)", '
            "and otherwise --data.dataset.surely_3d true"
        )


def with_layout_of(
    dataset: SkeletonDescription, recordings: Sequence[Tracks]
) -> SkeletonDescription:
    """Return a description with the layout of most `recordings`, and axes in which they stand."""
    layout = _commonest_layout(recordings)
    dataset = replace(dataset, layout=layout if dataset.bones else recognised(layout))
    if dataset.given_axes or isinstance(layout, str):
        return dataset

    lean = np.median([_trunk_cosine(tracks) for tracks in recordings])
    if lean > UPRIGHT_COSINE:
        return replace(dataset, axes="kinect") if is_pictured(dataset.layout) else dataset
    is_flat = not any(np.nan_to_num(tracks.xyz[..., 2]).any() for tracks in recordings)
    return replace(dataset, axes="opencv") if lean < -UPRIGHT_COSINE or is_flat else dataset


def _has_known_format(tracks: Tracks) -> bool:
    """Return whether the file's format is one tracker's, and not an array or a table."""
    return isinstance(tracks.layout, str)


def _is_centred(tracks: Tracks) -> bool:
    return not _has_known_format(tracks) and is_centred(tracks.xyz)


def _untangled(tracks: Tracks) -> np.ndarray:
    return untangle(tracks.xyz) if tracks.in_slots else tracks.xyz


def _ends_in_confidence(joints: np.ndarray) -> bool:
    """Return whether `joints` (n, 3) are places in a picture, in any unit, with a score each."""
    low, high = np.quantile(joints[:, 2], (0.1, 0.99))
    if low < 0 or high <= 0:
        return False

    xy = joints[:, :2]
    is_in_picture, extent = (xy >= 0).mean() > 0.85, np.ptp(xy)
    is_share = 0.7 < high <= 1.1 and (is_in_picture or high > 0.8)  # a hand may be that near
    is_percentage = high <= 100 and is_in_picture and extent > 200
    return bool(is_share or is_percentage or extent > 20 * high)


def _commonest_layout(recordings: Sequence[Tracks]) -> Layout:
    """Return the first of the commonest layouts. Lists of the same names count as one."""
    layouts = [tracks.layout for tracks in recordings]
    kinds = [tuple(sorted(layout)) if isinstance(layout, list) else layout for layout in layouts]
    [(commonest, _)] = Counter(kinds).most_common(1)
    return layouts[kinds.index(commonest)]


def _trunk_cosine(tracks: Tracks) -> float:
    """Return the cosine between the mean trunk and y, or 0 if the joints' names do not tell."""
    top = joint_indices(tracks.layout, TOP_JOINTS)
    bottom = joint_indices(tracks.layout, BOTTOM_JOINTS)
    if not (top and bottom):
        return 0.0

    xyz = np.ma.array(tracks.xyz, mask=~seen_joints(tracks.xyz)[..., None].repeat(3, 3))
    trunk = np.ma.filled(xyz[:, :, top].mean((0, 1, 2)) - xyz[:, :, bottom].mean((0, 1, 2)), 0)
    return float(trunk[1] / (np.linalg.norm(trunk) or 1))
