"""The plain operations against loops written from the definitions, and the kernels against them."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from motion_pde.ops import SharedMLP, cpu, operations_for, plain
from motion_pde.ops.matmul import WideLinear

both = pytest.mark.parametrize("operations", [plain, cpu], ids=["plain", "cpu"])


@pytest.fixture(autouse=True)
def several_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def lattice(frames, n):
    """Points with many equal distances and some repeats, all exact in float32."""
    return torch.randint(0, 5, (frames, n, 3)) / 4


@both
@pytest.mark.parametrize(("n", "count"), [(1, 3), (7, 7), (70, 20), (5, 9)])
def test_farthest_points_follow_the_definition(operations, n, count):
    xyz = lattice(3, n)
    for points, chosen in zip(xyz.numpy(), operations.farthest_points(xyz, count), strict=True):
        expected = [0]
        while len(expected) < count:
            gaps = [min(np.square(p - points[i]).sum() for i in expected) for p in points]
            expected.append(gaps.index(max(gaps)))
        assert chosen.tolist() == expected


@both
@pytest.mark.parametrize(("n", "k"), [(3, 8), (64, 4), (65, 70), (200, 16)])
def test_ball_query_follows_the_definition(operations, n, k):
    xyz, queries = lattice(2, n), lattice(2, 6)
    queries[:, 0] = 9  # an empty ball
    balls = operations.ball_query(queries, xyz, 0.5, k)
    for frame, query in np.ndindex(2, 6):
        distances = (xyz[frame] - queries[frame, query]).norm(dim=1).tolist()
        hits = [i for i, distance in enumerate(distances) if distance < 0.5][:k]
        assert balls.count[frame, query] == len(hits)
        assert balls.index[frame, query].tolist() == hits + (hits or [0])[:1] * (k - len(hits))


def test_kernels_pick_the_same_points_in_large_random_clouds():
    xyz = torch.randn(6, 2048, 3) * 0.3
    chosen = plain.farthest_points(xyz, 64)
    assert torch.equal(cpu.farthest_points(xyz, 64), chosen)
    fast, slow = (o.ball_query(plain.take(xyz, chosen), xyz, 0.2, 48) for o in (cpu, plain))
    assert torch.equal(fast.index, slow.index) and torch.equal(fast.count, slow.count)


def test_plain_pooling_is_the_maximum_over_each_ball():
    xyz, queries, features = torch.rand(1, 9, 3), torch.rand(1, 2, 3), torch.rand(1, 9, 5)
    mlp, balls = SharedMLP([8, 4]).eval(), plain.ball_query(queries, xyz, 0.7, 9)
    pooled = plain.pool_balls(mlp, balls, queries, xyz, features)
    for query, got in zip(queries[0], pooled[0], strict=True):
        near = (xyz[0] - query).norm(dim=1) < 0.7
        rows = torch.cat([(xyz[0, near] - query) / 0.7, features[0, near]], 1)
        assert_close(got, mlp(rows).amax(0))


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("widths", [[6, 9], [6, 5, 7], [8, 9], [8, 6, 11], [8, 4, 5, 6]], ids=str)
@pytest.mark.parametrize("winner_cost", [0, 99], ids=["sparse", "dense"])
def test_pooling_kernels_give_the_same_values_gradients_and_statistics(
    widths, training, winner_cost, monkeypatch
):
    monkeypatch.setattr(cpu, "WINNER_COST", winner_cost)
    xyz, queries = torch.rand(5, 40, 3).double(), torch.rand(5, 7, 3).double()
    queries[:, 0] = 3
    balls = plain.ball_query(queries, xyz, 0.35, 6)
    assert {0, 1, 6} <= set(balls.count.flatten().tolist())  # empty, padded and full
    mlp = SharedMLP(widths).double().train(training)
    for norm in mlp.norms:
        for tensor in (norm.weight, norm.bias, norm.running_mean):  # scales of either sign
            torch.nn.init.normal_(tensor)
    given = None if widths[0] == 6 else torch.randn(5, 40, 5).double()
    upstream = torch.randn(5, 7, widths[-1]).double()

    def run(operations):
        own, features = copy.deepcopy(mlp), copy.deepcopy(given)
        inputs = [*own.parameters(), *([] if given is None else [features.requires_grad_()])]
        out = operations.pool_balls(own, balls, queries, xyz, features)
        return out, torch.autograd.grad(out, inputs, upstream), own.state_dict()

    assert_close(run(cpu), run(plain), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("widths", [[19, 16, 48], [19, 16, 16, 48], [6, 16, 48]], ids=str)
@pytest.mark.parametrize("winner_cost", [0, 99], ids=["sparse", "dense"])
def test_in_bfloat16_the_kernels_err_about_as_much_as_plain_autocast(
    widths, winner_cost, monkeypatch
):
    monkeypatch.setattr(cpu, "WINNER_COST", winner_cost)
    xyz, upstream = torch.rand(8, 100, 3), torch.randn(8, 20, 48)
    features = None if widths[0] == 6 else torch.randn(8, 100, 16)
    queries, mlp = xyz[:, :20], SharedMLP(widths)
    balls = plain.ball_query(queries, xyz, 0.35, 16)

    def run(operations, reduced):
        with torch.autocast("cpu", enabled=reduced):
            out = operations.pool_balls(mlp, balls, queries, xyz, features).float()
        return out, *torch.autograd.grad(out, list(mlp.linears.parameters()), upstream)

    for exact, ours, theirs in zip(
        run(plain, False), run(cpu, True), run(plain, True), strict=True
    ):
        assert 0 < (ours - exact).norm() < 1.25 * (theirs - exact).norm() < 0.25 * exact.norm()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 5, 3), (7, 1, 4), (9, 4, 1), (130, 67, 33), (9, 130, 140)]
)
def test_wide_linear_is_a_matrix_product(shape):
    m, k, n = shape
    inputs = torch.randn(m, k, requires_grad=True), torch.randn(n, k, requires_grad=True)
    upstream = torch.randn(n, m).T
    fast, slow = WideLinear.apply(*inputs), inputs[0] @ inputs[1].T
    results = [(out, torch.autograd.grad(out, inputs, upstream)) for out in (fast, slow)]
    assert_close(*results, rtol=1e-4, atol=1e-4)


def test_the_kernels_are_chosen_only_where_they_apply():
    xyz = torch.rand(1, 4, 3)
    assert operations_for(xyz) is cpu
    assert operations_for(xyz, "plain") is plain
    assert operations_for(xyz.to("meta")) is plain
    assert operations_for(xyz.requires_grad_()) is plain
