"""Which points or joints of a clip drive a network's output."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from lightning_app.network.classifier import Network
from lightning_app.network.encoders import Inputs
from lightning_app.report.figures import evenly_spaced

MARKED_SHARE = 0.04  # of a clip's points
MAX_MARKED_JOINTS = 0.2  # as a share of a body's joints
MIN_MARKED_INFLUENCE = 0.3  # as a share of the strongest joint's
COMPARED_FRAMES = 4  # of a clip, against which the movement of points is measured


@torch.enable_grad()
def gradient_of(score: Callable[[Tensor], Tensor], clips: Tensor) -> np.ndarray:
    """Return the gradient of a number with respect to `clips`, or zeros if it has none."""
    clips = clips.clone().requires_grad_()
    value = score(clips)
    if not value.requires_grad:
        return np.zeros(clips.shape, np.float32)
    [gradient] = torch.autograd.grad(value, clips, materialize_grads=True)
    return gradient.nan_to_num().numpy()


def strongest_points(response: np.ndarray) -> np.ndarray:
    """Return which points (time, points) of a clip have the largest `response`."""
    return response > np.quantile(response, 1 - MARKED_SHARE)


def _lead(network: Network, label: int, inputs: Inputs) -> Tensor:
    """Return by how much one class's logit exceeds the mean, summed over the examples."""
    logits = network.classify(inputs)
    return (logits[:, label] - logits.mean(1)).sum()


def point_influence(network: Network, label: int, clip: Tensor) -> np.ndarray:
    """Return how much a class's lead depends on the movement at each point (time, points).

    Args:
        clip: (1, time, points, 3).
    """
    gradient = gradient_of(lambda clips: _lead(network, label, {"clips": clips}), clip)
    response, clouds = np.linalg.norm(gradient[0], axis=2), clip[0].numpy()

    # A point has no identity over time, so its movement is its distance from other frames.
    others = clouds[evenly_spaced(len(clouds), COMPARED_FRAMES)]
    movement = np.mean([KDTree(other).query(clouds)[0] for other in others], 0)

    # A maximum passes its gradient to one of many like points, so a whole part gets the credit.
    count = math.ceil(MARKED_SHARE * clouds.shape[1])
    influence = []
    for cloud, products in zip(clouds, response * movement, strict=True):
        _, neighbours = KDTree(cloud).query(cloud, range(1, count + 1))
        influence.append(products[neighbours].mean(1))
    return np.array(influence)


@torch.no_grad()
def joint_influence(network: Network, label: int, inputs: Inputs, together: bool) -> np.ndarray:
    """Return what a class's lead loses if one joint keeps its first place, as (bodies, joints).

    Args:
        inputs: Their `clips` are (n, time, joints, 3), a body each.
        together: The clips are all of one body instead, and so are changed together.
    """
    clips, lead = inputs["clips"], _lead(network, label, inputs)
    bodies = [slice(None)] if together else [slice(row, row + 1) for row in range(len(clips))]

    losses = np.zeros((len(bodies), clips.shape[2]))
    for body, joint in np.ndindex(losses.shape):
        held = clips.clone()
        held[bodies[body], :, joint] = clips[bodies[body], :1, joint]
        losses[body, joint] = lead - _lead(network, label, {**inputs, "clips": held})
    return losses


def strongest_joints(influence: np.ndarray) -> np.ndarray:
    """Return which joints (bodies, joints) have a large `influence`, beside the largest."""
    ranks = (-influence).argsort(1).argsort(1)
    is_large = influence > max(MIN_MARKED_INFLUENCE * influence.max(), 0)
    return is_large & (ranks < MAX_MARKED_JOINTS * influence.shape[1])
