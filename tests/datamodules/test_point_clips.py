"""From a point cloud video to clips: windows, sampled points, normalisation and augmentation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from recordings import clouds_of, moving_block
from scipy.stats import chisquare
from torch.testing import assert_close

from datamodules.points.clips import Clips, augment, choose
from datamodules.points.video import DepthVideo
from datamodules.sensor import Camera
from datamodules.settings import PointAugmentation

POINTS = 25 * 20 + 12 * 12  # in each frame of `moving_block`


def clips(frames=4, points=32, stride=1, normalisation="recording"):
    return Clips(frames, points, stride, normalisation, fixed_scale=300)


def scored(cutter, depth):
    """Every window's clip, (windows, time, points, 3)."""
    video = DepthVideo.crop(depth, Camera().fitted(320, 240))
    frames, windows = cutter.scoring_frames(video, cutter.windows(len(depth)))
    return frames[windows]


def test_windows_cover_a_recording_and_stretch_a_short_one():
    assert clips(3).windows(5).tolist() == [[0, 1, 2], [1, 2, 3], [2, 3, 4]]
    assert clips(3, stride=2).windows(6).tolist() == [[0, 2, 4], [1, 3, 5]]
    assert clips(6).windows(3).tolist() == [[0, 0, 1, 1, 2, 2]]
    assert clips(3).windows(1).tolist() == [[0, 0, 0]]
    assert np.array_equal(np.concatenate([*clips().window_groups(200)]), clips().windows(200))


@pytest.mark.parametrize(("length", "slow_span"), [(58, None), (78, 60), (117, 90), (400, 120)])
def test_half_the_vote_on_a_long_recording_goes_to_windows_that_are_spread_out(length, slow_span):
    usual = clips(16, stride=2)
    windows = np.concatenate([*replace(usual, max_slowdown=4).window_groups(length)])
    spans = np.ptp(windows, axis=1)
    assert set(spans) == {30, slow_span or 30}
    assert (spans == 30).mean() == (0.5 if slow_span else 1)
    assert all(np.ptp(windows[spans == span]) == length - 1 for span in set(spans))


def test_choose_is_uniform_and_repeats_nothing_early():
    draws = np.array([choose(10, 4, seed * 2**40 + 1) for seed in range(2000)])
    assert all(len(set(row)) == 4 for row in draws.tolist())
    assert all(chisquare(np.bincount(column)).pvalue > 1e-3 for column in draws.T)
    assert sorted(np.bincount(choose(3, 8, 0))) == [2, 3, 3]


@pytest.mark.parametrize("normalisation", ["recording", "clip", "fixed"])
def test_normalisation(normalisation):
    depth = moving_block(frames=6)[[0, 0, 0, 0, 1, 2]]  # at rest in the first frame
    clouds = np.array(clouds_of(depth))
    reference = {"recording": clouds[0], "clip": np.concatenate(clouds[2:])}.get(normalisation)
    centre = 0 if reference is None else reference.mean(0)
    radius = 300 if reference is None else np.linalg.norm(reference - centre, axis=1).max()
    expected = torch.from_numpy((clouds[2:] - centre) / radius).float()
    last = scored(clips(points=POINTS, normalisation=normalisation), depth)[-1]
    assert_close(last.sort(1).values, expected.sort(1).values)


def test_empty_frames_and_specks_do_not_set_the_scale():
    depth = moving_block(frames=6)
    spoilt = np.concatenate([np.zeros_like(depth[:2]), depth])
    spoilt[1, 5, 5:8] = 900
    windows = scored(clips(), spoilt)
    assert torch.equal(windows[2:], scored(clips(), depth))
    assert not windows[0, 0].any() and len(windows[0, 1].unique(dim=0)) == 3


def test_the_points_scored_in_a_frame_depend_on_that_frame_alone():
    depth, cutter = moving_block(frames=6), clips(frames=1, normalisation="fixed")
    assert torch.equal(scored(cutter, depth)[4], scored(cutter, depth[4:5])[0])


def test_training_clips_come_from_everywhere_with_fresh_points():
    depth = np.zeros((9, 240, 320), np.uint16)
    depth[:, :20, :20] = 300 * np.arange(1, 10)[:, None, None]
    video, rng = DepthVideo.crop(depth, Camera().fitted(320, 240)), np.random.default_rng(0)
    cutter = clips(3, normalisation="fixed")
    for speed in (1, 2):
        drawn = [cutter.random_clip(video, speed, rng) for _ in range(100)]
        expected = {(t, t + speed, t + 2 * speed) for t in range(1, 10 - 2 * speed)}
        assert {tuple(clip[:, 0, 2].tolist()) for clip in drawn} == expected
        assert len(torch.stack(drawn).unique(dim=0)) == 100


def test_each_augmentation_does_what_it_says():
    clip, rng = torch.randn(2, 40, 3), np.random.default_rng(0)

    def apply(**limit):
        off = {"speed": 0, "yaw": 0, "scale": 0, "shear": 0, "shift": 0}
        return augment(clip, PointAugmentation(**off | limit), rng)

    assert_close(apply(), clip)
    turned = apply(yaw=1)
    assert_close(turned[..., 1], clip[..., 1])
    assert_close(torch.pdist(turned.view(-1, 3)), torch.pdist(clip.view(-1, 3)))
    assert not torch.allclose(turned, clip)
    for change in (apply(shift=0.1) - clip, apply(scale=0.1) / clip - 1):
        assert_close(change, change[0, 0].expand_as(clip))
        assert 0 < change.abs().max() <= 0.1
