"""The default self-supervised loss."""

import math

import numpy as np
import pytest
import torch
from scipy.stats import zscore
from torch.testing import assert_close

from motion_pde import field
from motion_pde.motion import MotionSolver
from motion_pde.solver import SolverSettings


def make(**settings):
    return MotionSolver(8, 5, 3, SolverSettings(solver_heads=2, **settings)).double()


def drifting(count, points=64):
    """Clouds that each move at a speed of their own."""
    clouds = (
        0.2 * torch.randn(count, 1, points, 3)
        + torch.arange(5)[:, None, None] * torch.randn(count, 1, 1, 3) / 10
    )
    return clouds.double()


def test_the_field_is_the_change_of_each_cells_mass():
    [clip] = drifting(1).numpy()
    cells, depths = np.linspace(-1.2, 1.2, 10), np.linspace(-0.8, 0.8, 7) + clip[..., 2].mean()
    places, states = np.array([(x, y, z) for x in cells for y in cells for z in depths]), []
    for points in clip:
        squares = np.square(places[:, None] - points).sum(2)
        weights = np.exp(-squares / 2 / field.BLUR**2) * 512 / 64
        states.append(field.GAIN * np.log1p(weights.sum(1)))
    expected = np.diff(states, axis=0, append=states[-1:])
    assert_close(
        field.motion_field(torch.tensor(clip)[None])[0].numpy(), expected, atol=1e-4, rtol=0
    )


def test_the_field_does_not_depend_on_the_number_of_points():
    clips = drifting(1)
    assert_close(field.motion_field(clips.repeat_interleave(32, 2)), field.motion_field(clips))


def test_two_samples_of_a_body_give_much_the_same_field():
    """The larger is in a camera's order, row by row, so its first points are no fair sample."""
    many, few = drifting(1, points=2048 + 512).split([2048, 512], 2)
    many, few = field.motion_field(many[:, :, many[0, 0, :, 1].argsort()]), field.motion_field(few)
    assert (many - few).square().sum() < 0.1 * few.square().sum()


def test_the_pooled_feature_predicts_the_extremes_of_the_other_views_field():
    solver, clips, features = make(), drifting(4), torch.randn(4, 5, 3, 8).double()
    other = field.motion_field(clips).numpy()[[1, 0, 3, 2]]
    true = np.hstack([other.max(1), other.min(1)])
    true = (true - true.mean(0)) / np.sqrt(true.var(0).mean())
    predicted = solver.to_extremes(torch.tensor(zscore(features.numpy().max((1, 2)))))
    expected = np.square(predicted.detach().numpy() - true).mean()
    assert solver.losses(clips, features, 2)["extremes"].item() == pytest.approx(expected, rel=1e-3)


def test_no_constant_prediction_satisfies_the_loss():
    solver, clips, collapsed = make(), drifting(32), torch.ones(32, 5, 3, 8).double()
    optimiser = torch.optim.Adam(solver.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        losses = solver.losses(clips, collapsed, views=2)
        losses["pde"].backward()
        optimiser.step()
    true = field.motion_field(clips).flatten(0, 1)
    assert losses["field"] >= true.var(0, correction=0).sum() / true.square().mean(0).sum() > 0.85
    assert losses["extremes"] > 0.999
    assert losses["views"].item() == pytest.approx(math.log(31), abs=1e-6)


def test_a_clip_is_matched_with_its_recordings_other_view_among_the_other_recordings():
    solver, features, scores = make(), torch.randn(4, 5, 3, 8).double(), torch.rand(4, 8)
    _, predicted, target = solver(features, scores)
    logits = torch.cosine_similarity(predicted[:, None], target, 2) / 0.5
    rivals = [(1, 2, 3), (0, 2, 3), (3, 0, 1), (2, 0, 1)]  # the right one first
    expected = -sum(row[[*own]].log_softmax(0)[0] for row, own in zip(logits, rivals, strict=True))
    assert_close(solver.losses(drifting(4), features, 2, scores)["views"], expected / 4)


@pytest.mark.parametrize(("ratio", "seen"), [(0.1, [0, 1, 2, 3, 4]), (0.8, [3, 4]), (1, [4])])
@pytest.mark.parametrize("attention", [True, False])
def test_the_solver_sees_only_the_frames_that_the_mask_leaves(ratio, seen, attention):
    solver = make(mask_ratio=ratio, self_attention=attention, cross_attention=attention).eval()
    features = torch.randn(1, 5, 3, 8).double().requires_grad_()
    _, predicted, _ = solver(features, torch.tensor([[0.2, 0.4, 0.6, 0.85, 0.9, 0, 0, 0]]))
    [gradient] = torch.autograd.grad(predicted.square().sum(), features)
    assert gradient[0].flatten(1).any(1).nonzero().flatten().tolist() == seen


def test_it_trains_every_parameter():
    solver = make()
    torch.nn.init.normal_(solver.to_field.weight)
    solver.losses(drifting(4), torch.randn(4, 5, 3, 8).double(), 2)["pde"].backward()
    assert all(parameter.grad.any() for parameter in solver.parameters())


@pytest.mark.parametrize("matching", ["l2", "cosine"])
def test_without_negatives_noise_still_cannot_be_matched(matching):
    solver, clips = make(matching=matching), drifting(16)
    optimiser = torch.optim.Adam(solver.parameters(), 0.02)
    for _ in range(40):
        optimiser.zero_grad()
        loss = solver.losses(clips, torch.randn(16, 5, 3, 8).double(), views=2)["views"]
        loss.backward()
        optimiser.step()
    assert loss > 0.5
