"""Which joint takes which one's place in a body's mirror image.

A tracker calls an arm left or right by where it sees it. So the mirror image of a body has x
negated, and its left and right joints exchanged. A hand's joints all keep their places.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from datamodules.skeletons.joint_order import steady_tree
from datamodules.skeletons.layouts import Layout, joint_count, opposites_by_name
from datamodules.spacing import even_indices

MATCHED_POSES = 100
REFINEMENTS = 3  # of a plane of symmetry
MAX_LEAN = 0.7  # the sine of that plane's angle with the vertical
MIN_PAIRED_SHARE = 0.5  # of the joints. The rest lie along the middle of the body
MAX_BONE_MISMATCH = 0.06  # of their lengths


def opposite_joints(layout: Layout, bodies: Sequence[np.ndarray]) -> list[int]:
    """Return the index of each joint's counterpart on the other side, or its own if it has none.

    Names decide. If they tell no sides, the counterparts are the joints that most poses of the
    `bodies` reflect onto each other, provided that this pairs bones of equal length.

    Args:
        bodies: Each is (frames, joints, 3), without gaps.
    """
    unchanged, named = list(range(joint_count(layout))), opposites_by_name(layout)
    if isinstance(layout, str) or named != unchanged or not bodies:
        return named

    poses = np.concatenate(bodies).astype(float)
    poses = poses[even_indices(len(poses), MATCHED_POSES)]
    bones = steady_tree(poses)
    votes = Counter(tuple(order.tolist()) for pose in poses for order in _reflections(pose))
    for order, _ in votes.most_common():
        if _bone_mismatch(poses, bones, np.array(order)) < MAX_BONE_MISMATCH:
            return list(order)
    return unchanged


def _reflections(pose: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the ways (joints,) in which planes through a `pose` (joints, 3) pair its joints."""
    pose, joints = pose - pose.mean(0), np.arange(len(pose))
    for normal in np.linalg.svd(pose, full_matrices=False).Vh:
        for _ in range(REFINEMENTS):
            reflected = pose - 2 * np.outer(pose @ normal, normal)
            _, order = linear_sum_assignment(cdist(reflected, pose, "sqeuclidean"))
            normal = np.linalg.svd(pose - pose[order], full_matrices=False).Vh[0]

        is_mutual, is_upright = (order[order] == joints).all(), abs(normal[1]) < MAX_LEAN
        if is_mutual and is_upright and (order != joints).mean() >= MIN_PAIRED_SHARE:
            yield order


def _bone_mismatch(poses: np.ndarray, bones: np.ndarray, order: np.ndarray) -> float:
    """Return by what share the lengths of the `bones` (n, 2) differ from their counterparts'."""
    ends = poses[:, np.stack([bones, order[bones]])]
    own, other = np.median(np.linalg.norm(ends[..., 0, :] - ends[..., 1, :], axis=3), 0)
    return float(abs(own - other).sum() / (own.sum() or 1))
