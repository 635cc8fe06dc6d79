import itertools
import math

import pytest
import torch

from motion_pde.losses import alignment, info_nce, uniformity


def cosine(a, b):
    return float(a @ b / a.norm() / b.norm())


def test_info_nce_leaves_out_the_negatives_that_equal_the_positive():
    predicted, positives, others = torch.randn(3, 4, 6).double()
    negatives = torch.cat([others, 3 * positives[:2]])
    expected = 0
    for i, (guess, positive) in enumerate(zip(predicted, positives, strict=True)):
        right = math.exp(cosine(guess, positive) / 0.5)
        wrong = sum(math.exp(cosine(guess, n) / 0.5) for j, n in enumerate(negatives) if j != 4 + i)
        expected -= math.log(right / (right + wrong)) / 4
    assert info_nce(predicted, positives, negatives, 0.5) == pytest.approx(expected)


def test_info_nce_is_zero_with_a_finite_gradient_when_every_token_is_the_same():
    tokens = torch.rand(1, 1024).repeat(8, 1).requires_grad_()
    loss = info_nce(torch.randn(2, 1024), tokens[:2], tokens, 0.07)
    loss.backward()
    assert loss == 0 and tokens.grad.isfinite().all()


def test_alignment_and_uniformity_follow_equation_1():
    a, b = torch.randn(2, 5, 3).double()
    gaps = [2 - 2 * cosine(x, y) for x, y in zip(a, b, strict=True)]
    assert alignment(a, b) == pytest.approx(sum(gaps) / 5)
    pairs = [math.exp(-2 * (2 - 2 * cosine(x, y))) for x, y in itertools.combinations(a, 2)]
    assert uniformity(a) == pytest.approx(math.log(sum(pairs) / 10))
