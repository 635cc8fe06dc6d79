"""Telling from a body's bones that its unnamed joints are in another order than a model's.

Bones join joints that are near each other. So their total length is close to that of the shortest
tree through all the joints, unless the joints have been shuffled. The ratio of the two lengths is
the *bone ratio*. It depends on neither the unit nor the axes.
"""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from datamodules.errors import InputError
from datamodules.shapes import Profile
from datamodules.skeletons.layouts import JOINTS, KinectName, Layout, bones, is_kinect, joint_count

MEASURED_FRAMES = 16  # of a body
MIN_ORDERED_JOINTS = 10  # with fewer, any order gives short bones
TOLERANCE = 1.4  # times the greatest bone ratio in training
MAX_RATIO = 1.8  # where that is not known. Real bodies stay under 1.4, and shuffled ones above 2.1
BETTER_FIT = 0.85  # of the bone ratio. Two Kinect orders that differ only in the trunk show by this
STEADINESS_WEIGHT = 10  # of a distance's standard deviation, beside its mean, in guessing a bone
MIN_SHARED_BONES = 0.5  # of a learned tree, for its joints to be in a Kinect's order
ADVICE = "Put them in the model's order, or name them in a table's header"


def bone_profile(bodies: Sequence[np.ndarray]) -> Profile:
    """Return what `require_joint_order` needs to know of some training `bodies`.

    Args:
        bodies: Each is (frames, joints, 3), without gaps.

    Returns:
        The `bones` that the bodies have in common, as one list of pairs of joints, and the range of
        their `bone_ratio`.
    """
    distances = [_distances(body) for body in bodies]
    tree = _shortest_tree(np.mean([each / each.mean() for each in distances], 0))
    ratios = [_bone_ratio(each, tree) for each in distances]
    return {
        "bones": tree.ravel().astype(float).tolist(),
        "bone_ratio": [round(min(ratios), 2), round(max(ratios), 2)],
    }


def require_joint_order(
    body: np.ndarray, layout: Layout, profile: Profile, mean_pose: np.ndarray | None = None
) -> None:
    """Refuse a body whose bones show that its joints are not in the order of the model's `layout`.

    Args:
        body: (frames, joints, 3), with NaN for what is unseen.
        profile: The training data's profile. That of an older model has no bones, which are then
            those of the layout or of the mean pose. With neither, nothing is refused.
        mean_pose: (joints, 3), the training data's mean skeleton, if the encoder keeps it.
    """
    distances = _distances(body)
    if np.isfinite(distances.diagonal()).sum() < MIN_ORDERED_JOINTS:
        return

    if "bones" in profile:
        pairs = np.array(profile["bones"], int).reshape(-1, 2)
        limit = TOLERANCE * profile["bone_ratio"][1]
    elif is_kinect(layout):
        pairs, limit = np.array(bones(layout)), MAX_RATIO
    elif mean_pose is not None and mean_pose.any():
        pairs, limit = _shortest_tree(_distances(mean_pose[None])), MAX_RATIO
    else:
        return

    learned = layout if is_kinect(layout) else _kinect_order_with(pairs)
    if learned and (other := _better_kinect_order(distances, learned)):
        raise InputError(
            f"its joints have no names, and their bones fit the order of {other}, not the "
            f"model's, which is that of {learned}. {ADVICE}"
        )

    ratio = _bone_ratio(distances, pairs)
    if ratio > limit:
        raise InputError(
            f"its joints have no names, and are not in the model's order: its bones would be "
            f"{ratio:.1f} times as long as they need to be. {ADVICE}"
        )


def likely_bones(body: np.ndarray) -> list[list[int]]:
    """Return a guess at the bones of a `body` (frames, joints, 3) whose joints have no names.

    These are a known layout's if they fit, and else a tree of near joints at steady distances.
    """
    distances = _distances(body)
    known = [np.array(bones(name)) for name in JOINTS if joint_count(name) == body.shape[1]]
    fitting = [pairs for pairs in known if _bone_ratio(distances, pairs) < MAX_RATIO]
    if fitting:
        return min(fitting, key=lambda pairs: _bone_ratio(distances, pairs)).tolist()
    return steady_tree(body).tolist()


def steady_tree(body: np.ndarray) -> np.ndarray:
    """Return the pairs (n, 2) that connect a `body` (frames, joints, 3) by near, steady joints."""
    lengths = np.ma.masked_invalid(np.linalg.norm(body[:, :, None] - body[:, None], axis=3))
    costs = _distances(body) + STEADINESS_WEIGHT * lengths.std(0).filled(0)
    costs[np.eye(len(costs), k=1, dtype=bool)] /= 2  # trackers number a limb's joints in a row
    return _shortest_tree(costs)


def _kinect_order_with(pairs: np.ndarray) -> KinectName | None:
    """Return the Kinect layout that has most of a tree's `pairs` (n, 2) as bones, if one does."""
    tree = set(map(frozenset, pairs.tolist()))
    shared = {
        name: len(tree & set(map(frozenset, bones(name))))
        for name in get_args(KinectName)
        if joint_count(name) == len(pairs) + 1
    }
    best = max(shared, key=shared.__getitem__, default=None)
    return best if best and shared[best] > MIN_SHARED_BONES * len(pairs) else None


def _better_kinect_order(distances: np.ndarray, layout: Layout) -> str | None:
    """Return the Kinect layout whose bones fit a body clearly better than those of `layout` do."""
    ratios = {
        name: _bone_ratio(distances, np.array(bones(name)))
        for name in get_args(KinectName)
        if joint_count(name) == joint_count(layout)
    }
    best = min(ratios, key=ratios.__getitem__)
    fits = ratios[best] < min(BETTER_FIT * ratios[layout], BETTER_FIT * MAX_RATIO)
    return best if fits else None


def _distances(body: np.ndarray) -> np.ndarray:
    """Return the mean distances (joints, joints) in a `body` (frames, joints, 3).

    Those of joints that are never seen together are infinite.
    """
    poses = body[~np.isnan(body).all((1, 2))]
    poses = poses[:: len(poses) // MEASURED_FRAMES + 1].astype(float)
    distances = np.linalg.norm(poses[:, :, None] - poses[:, None], axis=3)
    return np.ma.masked_invalid(distances).mean(0).filled(np.inf)


def _shortest_tree(distances: np.ndarray) -> np.ndarray:
    """Return the pairs (n, 2) of joints that connect all the seen ones by the shortest way."""
    # To SciPy a distance of 0 is no connection, so 1 is added to all. The tree stays the same.
    connections = np.where(np.isfinite(distances), distances + 1, 0)
    return np.transpose(minimum_spanning_tree(connections).nonzero())


def _bone_ratio(distances: np.ndarray, pairs: np.ndarray) -> float:
    """Return the length of the seen bones among `pairs` (n, 2), over that of the shortest tree."""
    lengths = distances[tuple(pairs.T)]
    shortest = distances[tuple(_shortest_tree(distances).T)].sum()
    return float(lengths[np.isfinite(lengths)].sum() / (shortest or 1))
