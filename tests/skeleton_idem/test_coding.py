"""The identities of the supplement's Sections 1.1 and 2."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from skeleton_idem.coding import coding_length, coding_loss, effective_rank, singular_values


def unit_rows(m, d):
    return normalize(torch.randn(m, d, dtype=torch.float64), dim=1)


def mu_lambda(m, d, distortion):
    return (m + d) / 2, d / (m * distortion)


def with_spectrum(values, m, d):
    """A matrix (m, d) with these singular values, and its singular vectors."""
    u, v = (torch.linalg.qr(torch.randn(n, len(values), dtype=torch.float64)).Q for n in (m, d))
    return u * values @ v.T, u, v


@pytest.mark.parametrize(("m", "d"), [(5, 12), (12, 5), (1, 4)])
def test_the_length_is_the_log_determinant_and_the_sum_over_singular_values(m, d):
    z, (mu, lam) = unit_rows(m, d), mu_lambda(m, d, 0.3)
    rows = z.numpy()
    determinant = mu * np.linalg.slogdet(np.eye(m) + lam * rows @ rows.T)[1]  # Eq. 1
    spectral = mu * np.log1p(lam * np.linalg.svd(rows, compute_uv=False) ** 2).sum()  # Eq. 14
    assert coding_length(z, 0.3).item() == pytest.approx(determinant) == pytest.approx(spectral)


def test_the_series_closes_in_on_the_exact_length_from_alternate_sides():
    z = unit_rows(16, 8)
    errors = [(coding_length(z, 4, n) - coding_length(z, 4)).item() for n in (1, 2, 3, 4, 60)]
    assert errors[0] > errors[2] > 0 > errors[3] > errors[1] and abs(errors[4]) < 1e-9
    mu, lam = mu_lambda(16, 8, 4)
    c = lam * z @ z.T
    assert_close(coding_length(z, 4, 2), mu * (c - c @ c / 2).trace())


@pytest.mark.parametrize("largest", [1.01, 1e4])
def test_a_diverging_series_gives_way_to_the_exact_length(largest):
    _, lam = mu_lambda(8, 8, 2)
    z = with_spectrum(torch.tensor([largest / lam, 0.1]).double().sqrt(), 8, 8)[0]
    z = z.float().requires_grad_()
    guarded, exact = coding_length(z, 2, order=50), coding_length(z, 2)
    assert_close(guarded, exact)
    assert_close(torch.autograd.grad(guarded, z), torch.autograd.grad(exact, z))


def test_the_length_is_computed_in_float32_under_autocast():
    z = unit_rows(32, 64).bfloat16()
    with torch.autocast("cpu"):
        length = coding_length(z, 0.05)
    assert_close(length, coding_length(z.double(), 0.05).float(), rtol=1e-5, atol=0)


def test_the_gradient_moves_each_singular_value_as_in_equation_15():
    values, (mu, lam) = torch.tensor([2, 0.7, 0.1]).double(), mu_lambda(6, 4, 0.5)
    z, u, v = with_spectrum(values, 6, 4)
    [gradient] = torch.autograd.grad(coding_length(z.requires_grad_(), 0.5), z)
    assert_close(gradient, u * (2 * mu * lam * values / (1 + lam * values**2)) @ v.T)


def settle(values, eta, kappa):
    """Eq. 15, run on a whole matrix by autograd. Singular values stop at zero."""
    z = torch.diag(torch.tensor(values, dtype=torch.float64))
    for _ in range(1500):
        [gradient] = torch.autograd.grad(coding_length(z.requires_grad_(), 0.5), z)
        z = (z.detach() + eta * gradient - kappa * torch.eye(len(z))).clamp(min=0)
    return z.diagonal()


def test_the_upper_fixed_point_attracts_and_the_lower_repels():
    (mu, lam), eta, kappa = mu_lambda(3, 3, 0.5), 0.02, 0.06
    root = ((eta * mu / kappa) ** 2 - 1 / lam) ** 0.5
    lower, upper = eta * mu / kappa - root, eta * mu / kappa + root  # Eq. 16
    ends = settle([0.99 * lower, 1.01 * lower, 2 * upper], eta, kappa)
    assert ends.tolist() == pytest.approx([0, upper, upper], abs=1e-6)


def test_everything_collapses_under_too_strong_a_constraint():
    (mu, lam), eta = mu_lambda(3, 3, 0.5), 0.02
    assert not settle([0.3, 0.7, 3], eta, kappa=1.1 * lam**0.5 * eta * mu).any()


@pytest.mark.parametrize(("m", "d"), [(4, 16), (16, 4)])
def test_the_loss_is_zero_for_an_even_spectrum_and_greatest_for_a_collapsed_one(m, d):
    even, collapsed = torch.eye(d)[torch.arange(m) % d], torch.eye(d)[[0] * m]
    losses = [coding_loss(z, 0.5).item() for z in (even, unit_rows(m, d), collapsed)]
    assert losses[0] == pytest.approx(0, abs=1e-6) and 0 < losses[1] < losses[2] < 1


def test_effective_rank_counts_equal_singular_values():
    z, *_ = with_spectrum(torch.tensor([3.0, 3, 3]).double(), 10, 6)
    values = singular_values(z.T @ z / 10)
    assert_close(values, torch.linalg.svdvals(z) / 10**0.5, atol=1e-7, rtol=0)
    assert effective_rank(values).item() == pytest.approx(3, abs=1e-4)
