import pytest
import torch
from torch.testing import assert_close

from skeleton_idem.diffusion import LIMIT, Diffusion, DiffusionSettings, signal_shares

SCHEDULES = ["linear", "cosine", "inverse_cosine"]


def test_the_schedules_have_their_published_values():
    linear = (1 - torch.linspace(1e-4, 0.02, 1000, dtype=torch.float64)).cumprod(0)
    assert_close(signal_shares("linear", 1000), linear)
    assert signal_shares("cosine", 1000)[499].item() == pytest.approx(0.4938, abs=1e-4)
    inverse = signal_shares("inverse_cosine", 1000)[[0, 99, 249, 499, 749, 899, 999]].tolist()
    assert inverse[:6] == pytest.approx([0.998, 0.828, 0.653, 0.506, 0.356, 0.176], abs=6e-4)
    assert inverse[6] == pytest.approx(2e-6, rel=0.05)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("steps", [2, 20, 1000])
def test_the_signal_fades_and_never_vanishes(schedule, steps):
    shares = signal_shares(schedule, steps)
    assert (shares.diff() < 0).all() and shares[0] < 1 and 0 < shares[-1] < 0.01


@pytest.mark.parametrize("prediction", ["noise", "data"])
def test_a_perfect_output_gives_back_the_clean_clip(prediction):
    diffusion = Diffusion(DiffusionSettings(prediction=prediction)).double()
    clean, noise = torch.randn(2, 3, 4, 5, 3, dtype=torch.float64)
    steps = torch.tensor([0, 500, 999])
    noisy = diffusion.add_noise(clean, steps, noise)
    assert_close(diffusion.estimate(noisy, steps, noise if prediction == "noise" else clean), clean)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_trust_undoes_the_magnification_of_errors(schedule):
    diffusion, steps = Diffusion(DiffusionSettings(schedule)), torch.arange(1000)
    output = torch.zeros(1000, 1, 1, 1, requires_grad=True)
    estimate = diffusion.estimate(torch.zeros_like(output), steps, output).flatten()
    [raw] = torch.autograd.grad(estimate.sum(), output, retain_graph=True)
    [weighted] = torch.autograd.grad(estimate @ diffusion.trust(steps), output)
    assert raw.abs().max() > 100 and weighted.abs().max() == pytest.approx(1)
    assert diffusion.estimate(output + 1, steps, output).abs().max() == LIMIT


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("sampler", ["ddim", "ancestral"])
def test_the_ideal_denoiser_of_a_gaussian_samples_that_gaussian(schedule, sampler):
    diffusion, mean, spread = Diffusion(DiffusionSettings(schedule)), 1.5, 0.5

    def posterior_mean(noisy, steps):
        alpha, sigma = diffusion.alpha[steps[0]], diffusion.sigma[steps[0]]
        gain = alpha * spread**2 / ((alpha * spread) ** 2 + sigma**2)
        return mean + gain * (noisy - alpha * mean)

    start = torch.randn(1, 20_000, 1, 1)
    samples = diffusion.sample(posterior_mean, start, 999, 1000, sampler)
    assert (samples.mean(), samples.std()) == pytest.approx((mean, spread), abs=0.015)
    link = torch.corrcoef(torch.stack([start.flatten(), samples.flatten()]))[0, 1]
    assert link == pytest.approx(1 if sampler == "ddim" else 0, abs=0.03)
