"""Choosing the unlabelled recordings whose labels would teach a model most.

The least certain recordings alone would often be takes of one thing. So each choice is the
recording that stands for the most uncertainty that nothing labelled or chosen stands for yet.
"""

import numpy as np
import torch

from datamodules.examples import NO_LABEL
from lightning_app.tasks.self_training import spread_labels

MAX_CANDIDATES = 4000  # the least certain ones. Their similarities take 64 MB


def uncertainty(unlabelled: np.ndarray, labelled: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return how evenly the two strongest classes reach each unlabelled recording, from 0 to 1.

    The given labels spread between neighbours, as in self-training. A network's own probabilities
    would not do, because a self-trained one is sure of its wrong guesses.

    Args:
        unlabelled: (n, d), their features.
        labelled: (m, d), the features of the recordings that have `labels` (m,).
    """
    features = np.concatenate([unlabelled, labelled])
    labels = np.concatenate([np.full(len(unlabelled), NO_LABEL), labels])
    support = spread_labels(torch.from_numpy(features - features.mean(0)), labels)
    second, first = np.sort(support, axis=1)[:, -2:].T
    return 1 - ((first - second) / support.sum(1).clip(1e-12))[: len(unlabelled)]


def choose(
    unlabelled: np.ndarray, uncertainties: np.ndarray, labelled: np.ndarray, count: int
) -> list[int]:
    """Return the indices of up to `count` unlabelled recordings, the most useful first.

    A recording is covered as far as it is similar to the nearest labelled or chosen one. Each
    choice raises the sum of that coverage most, with the recordings weighted by their uncertainty.

    Args:
        unlabelled: (n, d), their features.
        uncertainties: (n,), from 0 to 1.
        labelled: (m, d), the features of the recordings that have a label.
    """
    candidates = np.argsort(-uncertainties, kind="stable")[: max(MAX_CANDIDATES, count)]
    weights = uncertainties[candidates]

    centre = np.concatenate([unlabelled, labelled]).mean(0)
    pool, known = _unit(unlabelled[candidates] - centre), _unit(labelled - centre)
    similarities = pool @ pool.T
    coverage = (pool @ known.T).max(1, initial=0)

    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        gains = (similarities - coverage).clip(0) @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        coverage = np.maximum(coverage, similarities[chosen[-1]])
    return candidates[chosen].tolist()


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
