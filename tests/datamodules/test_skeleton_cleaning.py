"""In a user's skeletons everyone is kept, waiting changes nothing, and gaps are not invented."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skeletons import person, write

from datamodules import SkeletonDataModule
from datamodules.description import SkeletonDescription
from datamodules.errors import InputError
from datamodules.settings import SkeletonDataSettings
from datamodules.skeletons.clips import resample, without_idle_ends

CUSTOM = SkeletonDescription(name="", folder="", instructions="", layout=25, frame_rate=30)
PREPROCESSOR = SkeletonDataSettings(dataset=CUSTOM, frames=16).make_preprocessor()
ACTOR = person(1, frames=40)
STILL = np.tile(person(2, x=1)[0], (40, 1, 1))
LYING = person(3, frames=40)[..., [1, 0, 2]]
HEAD_DOWN = ACTOR * np.float32([1, -1, 1])


def clips(*people):
    return PREPROCESSOR.middle_input(PREPROCESSOR.read(np.array(people)))["clips"].numpy()


def waiting(pose, frames=60):
    return pose + np.random.default_rng(frames).normal(0, 0.002, (frames, *pose.shape))


def test_those_who_lie_or_are_still_are_kept_in_any_order():
    first, *others = (clips(*order) for order in permutations([ACTOR, STILL, LYING]))
    assert len(first) == 3
    for other in others:
        assert_array_equal(other, first)


def test_more_people_than_the_limit_are_refused():
    crowd = [person(1, x=x, frames=40) for x in range(7)]
    assert len(clips(*crowd[:6])) == 6
    with pytest.raises(InputError, match="7 people at once, and the limit is 6"):
        clips(*crowd)


@pytest.mark.parametrize(("before", "after"), [(0, 60), (60, 0), (300, 300)])
def test_waiting_is_cut_to_under_half_a_second_and_the_action_stays(before, after):
    whole = np.concatenate([waiting(ACTOR[0], before), ACTOR, waiting(ACTOR[-1], after)])
    [kept] = without_idle_ends(whole[None], 30)
    assert len(kept) < len(ACTOR) + 15 * (bool(before) + bool(after))
    assert all((kept == frame).all((1, 2)).any() for frame in ACTOR)


@pytest.mark.parametrize("slowdown", [2, 4])
def test_a_slow_action_keeps_the_short_waits_that_it_keeps_at_a_usual_pace(slowdown):
    usual = np.concatenate([waiting(ACTOR[0], 10), ACTOR, waiting(ACTOR[-1], 10)])[None]
    frames = slowdown * usual.shape[1]
    slow = resample(usual, 0, usual.shape[1] - 1, frames)

    assert without_idle_ends(usual, 30, max_slowdown=4).shape == usual.shape
    assert without_idle_ends(slow, 30, max_slowdown=4).shape[1] == frames
    assert without_idle_ends(slow, 30, max_slowdown=1).shape[1] < frames


def test_a_glitch_in_the_waiting_is_cut_with_it():
    whole = np.concatenate([2 * ACTOR, waiting(2 * ACTOR[-1], 90)])
    whole[110:116, 7, 0] += 0.15
    assert without_idle_ends(whole[None], 30).shape[1] < len(ACTOR) + 15


def test_any_axes_can_be_described():
    mirrored = PREPROCESSOR.with_dataset(replace(CUSTOM, axes="left-down-forward"))
    assert_array_equal(mirrored.read(HEAD_DOWN).xyz, PREPROCESSOR.read(ACTOR).xyz)


def test_a_body_that_is_head_down_is_refused():
    mean_pose = PREPROCESSOR.read(ACTOR).xyz.mean((0, 1))
    for accepted in (ACTOR, LYING):
        PREPROCESSOR.require_plausible(PREPROCESSOR.read(accepted), {}, mean_pose)
    with pytest.raises(InputError, match="head down"):
        PREPROCESSOR.require_plausible(PREPROCESSOR.read(HEAD_DOWN), {}, mean_pose)


def test_a_benchmark_keeps_a_recording_that_is_mostly_unseen(tmp_path):
    body = ACTOR * (np.arange(40) % 4 == 0)[:, None, None]
    write(tmp_path / "a01_s01_e01_skeleton3D.txt", body)
    assert len(SkeletonDataModule("msr", root=tmp_path).catalogue.recordings) == 1


def test_a_bystander_does_not_make_up_for_an_actor_who_is_mostly_unseen():
    with pytest.raises(InputError, match="mostly unseen: 12 of 40"):
        clips(np.where(np.arange(40)[:, None, None] < 12, ACTOR, np.nan), STILL)


def test_a_held_pose_is_kept_whole():
    for held in (waiting(ACTOR[20], 90), STILL):
        assert_array_equal(without_idle_ends(held[None], 30)[0], held)


@pytest.mark.parametrize("unseen", [slice(6, 56), slice(12, None)])
def test_a_recording_that_is_mostly_unseen_is_refused(unseen):
    body = person(frames=62)
    body[unseen] = np.nan
    with pytest.raises(InputError, match="mostly unseen: 12 of its 62 frames"):
        clips(body)
