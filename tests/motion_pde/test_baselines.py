import itertools

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, gelu, relu
from torch.testing import assert_close

from lightning_app.network.encoders import Backbone, encode, trial
from motion_pde.baselines import (
    InAction,
    MeteorNet,
    P4Transformer,
    PointNet2,
    PSTNet,
    PSTNet2,
    PSTTransformer,
    SequentialPointNet,
)
from motion_pde.baselines.in_action import in_tracks, paired
from motion_pde.baselines.pstnet import Convolution, Shape
from motion_pde.baselines.transformers import Block, Tubes
from motion_pde.ops import plain

SMALL = {"width": 16, "depth": 1, "heads": 2, "hidden": 32, "anchors": 8, "neighbours": 8}
NARROW = {
    "P4Transformer": lambda: P4Transformer(**SMALL),
    "PSTTransformer": lambda: PSTTransformer(**SMALL),
    "PSTNet": lambda: PSTNet(neighbours=4, narrowing=16),
    "PSTNet2": lambda: PSTNet2(neighbours=4, narrowing=16),
    "SequentialPointNet": lambda: SequentialPointNet(16, (8, 4), (4, 4), narrowing=16),
    "linked": lambda: InAction((8, 4), neighbours=4, kernel=3, narrowing=16, linked=True),
    "InAction": lambda: InAction((8, 4), neighbours=4, kernel=3, narrowing=16),
    "MeteorNet": lambda: MeteorNet((32, 16, 4), neighbours=8, narrowing=8),
    "PointNet2": lambda: PointNet2((8, 4), narrowing=16),
}


def count(*modules):
    return sum(p.numel() for module in modules for p in module.parameters())


@pytest.mark.parametrize(
    ("make", "last_width", "expected"),
    [
        (P4Transformer, 2048, 44_135_444),
        (lambda: PSTTransformer(width=80, heads=2, hidden=160), 160, 276_460),
        (PSTNet, 2048, 8_438_997),
        (PSTNet2, 2048, 8_433_237),
        (InAction, 256, 6_505_428),
        (PSTTransformer, 2048, pytest.approx(44.13e6, abs=0.005e6)),
        (PointNet2, 256, pytest.approx(1.47e6, abs=0.005e6)),
        # The published 17.60M count a layer of 259-256-512-1024 whose output is never used.
        (MeteorNet, 512, pytest.approx(17.60e6 - (259 * 256 + 256 * 512 + 512 * 1024), abs=0.01e6)),
    ],
)
def test_parameters_with_a_head_for_20_classes(make, last_width, expected):
    with torch.device("meta"):
        network = make()
        assert count(network, network.neck(), nn.Linear(last_width, 20)) == expected


def moving_clouds(clips, by_shape):
    """Two clusters that part or close, through the same poses, or `by_shape` stand far or near."""
    labels = torch.arange(clips) % 2
    gaps = torch.linspace(0.1, 0.7, 6)
    gaps = torch.where(labels[:, None] > 0, *((0.7, 0.1) if by_shape else (gaps, gaps.flip(0))))
    xyz = 0.05 * torch.randn(clips, 6, 32, 3)
    xyz[:, :, ::2, 0] += gaps[..., None]
    return xyz, labels


@pytest.mark.parametrize("name", NARROW)
def test_each_learns_at_reduced_width(name):
    by_shape = name == "PointNet2"  # it sees one frame at a time
    backbone = Backbone(NARROW[name](), (6, 32))
    neck = backbone.network.neck()
    width = trial(neck, trial(backbone, torch.rand(1, 6, 32, 3)).features).shape[1]
    model = nn.ModuleList([backbone, neck, head := nn.Linear(width, 2)])
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(45):
        clips, labels = moving_clouds(8, by_shape)
        optimiser.zero_grad()
        cross_entropy(head(neck(backbone(clips).features)), labels).backward()
        optimiser.step()
    assert all(parameter.grad is not None for parameter in model.parameters())
    for _ in range(40):  # for the running statistics to catch up
        neck(backbone(moving_clouds(8, by_shape)[0]).features.detach())
    model.eval()
    clips, labels = moving_clouds(40, by_shape)
    assert (head(neck(backbone(clips).features)).argmax(1) == labels).float().mean() >= 0.9


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("frames", [1, 5])
def test_a_window_is_encoded_alone_as_among_others(name, frames):
    backbone = Backbone(NARROW[name](), (frames, 32)).eval()
    video, windows = torch.rand(14, 32, 3), torch.arange(10)[:, None] + torch.arange(frames)
    together = encode(backbone, {"frames": video, "windows": windows})
    assert (len(together), together.shape[3]) == (10, backbone.width)
    assert_close(together[9:], backbone(video[windows[9:]]).features)


def test_a_tube_is_the_maximum_over_its_three_frames():
    clips, tubes = torch.rand(1, 4, 12, 3), Tubes(5, anchors=3, radius=0.8, neighbours=12)
    features, anchors = tubes(clips)
    for slot, place in itertools.product(range(2), range(3)):
        anchor = anchors[0, slot, place]
        assert (clips[0, 2 * slot] == anchor).all(1).any()
        rows = [
            [*(point - anchor), dt]
            for dt in (-1, 0, 1)
            for point in clips[0, max(2 * slot + dt, 0)]
            if (point - anchor).norm() < 0.8
        ]
        assert_close(features[0, slot, place], tubes.project(torch.tensor(rows)).amax(0))


def test_relative_attention_equals_its_form_with_all_pairs():
    block, tokens, xyz = Block(8, 2, 16, relative=True), torch.randn(5, 8), torch.randn(5, 3)
    queries, keys, values = block.project(tokens).view(5, 3, 2, 4).unbind(1)
    weights = (torch.einsum("qhc,khc->hqk", queries, keys) / 2).softmax(2)
    moved = block.displacement(xyz[None] - xyz[:, None])
    mixed = torch.einsum("hqk,khc->qhc", weights, values)
    mixed = mixed + torch.einsum("hqk,qkc->qhc", weights, moved)
    expected = tokens + gelu(block.merge(mixed.flatten(1)))
    assert_close(block(tokens[None], xyz[None])[0], expected + block.mix(expected))


def test_a_pst_convolution_sums_products_over_each_frame_of_its_window():
    layer = Convolution(2, Shape(3, 4, 1, 2, 3, 2), radius=10, neighbours=6).eval()
    features, xyz = torch.randn(1, 4, 6, 2), torch.rand(1, 4, 6, 3)
    out, anchors = layer(features, xyz)
    assert out.shape == (1, 2, 3, 4)
    for slot, place in itertools.product(range(2), range(3)):
        sums = [
            (
                layer.of_offset(xyz[0, t] - anchors[0, slot, place])
                * layer.of_feature(features[0, t])
            )
            .sum(0)
            .mul(t >= 0)
            for t in (2 * slot - 1, 2 * slot, 2 * slot + 1)
        ]
        expected = layer.over_time(relu(layer.norm(torch.cat(sums)[None])))
        assert_close(out[0, slot, place], expected[0])


@pytest.mark.parametrize(("scaled", "times"), [(False, [1.0, 2, 3]), (True, [-0.5, 0, 0.5])])
def test_p4transformer_marks_each_token_with_its_time(scaled, times):
    network, marks = P4Transformer(**SMALL, scaled_time=scaled), []
    network.position.register_forward_pre_hook(lambda _, inputs: marks.extend(inputs))
    network(torch.rand(1, 6, 32, 3))
    assert marks[0][0, :, 0, 3].tolist() == times


def test_linked_tracks_follow_points_that_come_in_any_order():
    start = torch.cartesian_prod(*[torch.arange(3.0)] * 3)
    moving = start + 0.2 * torch.rand(2, 5, 27, 3).cumsum(1)
    shuffled = moving.take_along_dim(torch.rand(2, 5, 27, 1).argsort(2), 2)
    shuffled[:, 0] = moving[:, 0]
    assert in_tracks(shuffled).equal(moving)


@pytest.mark.parametrize("rounds", [1, 40])
def test_pairs_are_one_to_one_and_given_time_the_nearest_come_first(monkeypatch, rounds):
    monkeypatch.setattr("motion_pde.baselines.in_action.LINKING_ROUNDS", rounds)
    earlier, later = torch.rand(2, 1, 40, 3)
    [partners] = paired(earlier, later).tolist()
    assert sorted(partners) == list(range(40))

    greedy = {}
    for pair in torch.cdist(earlier, later).flatten().argsort().tolist():
        one, other = divmod(pair, 40)
        if one not in greedy and other not in greedy.values():
            greedy[one] = other
    assert (dict(enumerate(partners)) == greedy) == (rounds == 40)


def test_a_meteor_widens_with_the_gap_in_time():
    cloud = torch.tensor([[[0, 0, 0, 0], [1.1, 0, 0, 0], [1.1, 0, 0, 4], [1.3, 0, 0, 4.0]]])
    index = MeteorNet(neighbours=4)._meteor(cloud[:, :1], cloud, radius=1, longest=4)
    assert plain.take(cloud, index)[0, 0].tolist() == cloud[0, [0, 2, 0, 0]].tolist()


def test_features_of_another_shape_are_refused():
    with pytest.raises(ValueError, match=r"\(1, 24\), not \(batch, time, place, channel\)"):
        Backbone(nn.Flatten(), (2, 4))
