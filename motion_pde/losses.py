"""The matching losses (Eq. 11) and the two measures of a representation (Eq. 1)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize, pdist


def info_nce(predicted: Tensor, positives: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """Eq. 11 on unit-length tokens, averaged over the predictions.

    A negative that equals a prediction's positive, to within rounding, is left out for it.

    Args:
        predicted: (n, c).
        positives: (n, c).
        negatives: (m, c), shared by all predictions.
    """
    predicted, positives = normalize(predicted, dim=1), normalize(positives, dim=1)
    # Dividing the products costs far less than dividing the many negatives themselves.
    lengths = torch.linalg.vector_norm(negatives, dim=1).clamp(min=1e-12)
    with torch.no_grad():
        same = positives @ negatives.T / lengths > 1 - 64 * torch.finfo(negatives.dtype).eps
    wrong = (predicted @ negatives.T / lengths).masked_fill(same, -torch.inf)
    right = (predicted * positives).sum(1, keepdim=True)
    return -(torch.cat([right, wrong], 1) / temperature).log_softmax(1)[:, 0].mean()


def cosine_distance(predicted: Tensor, positives: Tensor) -> Tensor:
    """The mean of 1 - cosine over the rows of two (n, c) tensors."""
    return 1 - cosine_similarity(predicted, positives).mean()


def alignment(spatial: Tensor, temporal: Tensor) -> Tensor:
    """Eq. 1 with alpha = 2: the mean squared distance between paired unit rows (n, c)."""
    return (normalize(spatial, dim=1) - normalize(temporal, dim=1)).square().sum(1).mean()


def uniformity(features: Tensor) -> Tensor:
    """Eq. 1 with t = 2, over all pairs of unit rows (n, c). Fewer than two rows give 0."""
    if len(features) < 2:
        return features.new_zeros(())
    exponents = -2 * pdist(normalize(features, dim=1)).square()
    return exponents.logsumexp(0) - math.log(len(exponents))
