"""Whether two experiments that scored the same recordings differ by more than the noise."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from scipy import stats

from lightning_app.run.folder import Predictions

MIN_SUBJECTS = 3  # with fewer, the recordings are taken to be independent


class Difference(NamedTuple):
    """A difference in accuracy, whose 95% confidence interval reaches `margin` to either side."""

    value: float
    margin: float

    @property
    def is_noise(self) -> bool:
        """Whether the confidence interval holds zero."""
        return not abs(self.value) > self.margin


def recording_keys(predictions: Predictions) -> list[tuple[str, str, str]]:
    """Return each recording's subject, class and file name, which stay when its root moves."""
    classes = [predictions.classes[label] for label in predictions.labels]
    names = [PurePath(path).name for path in predictions.paths]
    return list(zip(predictions.subjects.tolist(), classes, names, strict=True))


def difference(first: Sequence[Predictions], second: Sequence[Predictions]) -> Difference:
    """Return how much more accurate the second experiment is than the first.

    The interval is a paired t interval. One subject's recordings go wrong together, so the variance
    is taken between subjects. The variance between seeds is added to it.

    Args:
        first: The first experiment's predictions, for each of its seeds.
        second: The same for the second experiment, on the same recordings.
    """
    first_hits, second_hits = _hits(first), _hits(second)
    gains = second_hits.mean(0) - first_hits.mean(0)
    gain = float(gains.mean())

    subjects = [subject for subject, _, _ in sorted(recording_keys(first[0]))]
    names, groups = np.unique(subjects, return_inverse=True)
    if len(names) < MIN_SUBJECTS:
        groups = np.arange(len(gains))

    residuals = np.bincount(groups, gains - gain) / len(gains)
    count = len(residuals)
    if count < 2:
        return Difference(gain, 1.0)

    variance = np.square(residuals).sum() * count / (count - 1)
    for hits in (first_hits, second_hits):
        if len(hits) > 1:
            variance += hits.mean(1).var(ddof=1) / len(hits)
    return Difference(gain, float(stats.t.ppf(0.975, count - 1) * variance**0.5))


def _hits(seeds: Sequence[Predictions]) -> np.ndarray:
    """Return 1 for each correct label, as (seeds, recordings) in the order of their keys."""
    rows = []
    for predictions in seeds:
        keys = recording_keys(predictions)
        order = sorted(range(len(keys)), key=keys.__getitem__)
        rows.append(predictions.right[order])
    return np.array(rows, float)
