"""Choosing the unlabelled recordings whose labels would teach a model most.

The least certain recordings alone would often be takes of one thing. So each choice is the
recording that stands for the most uncertainty that nothing labelled or chosen stands for yet.
"""

import numpy as np

MAX_CANDIDATES = 4000  # the least certain ones. Their similarities take 64 MB


def uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """Return 1 less the margin (n,) between the two likeliest of `probabilities` (n, classes)."""
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    return 1 - (first - second)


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
