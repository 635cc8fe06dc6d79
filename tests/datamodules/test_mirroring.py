"""Either hand: which joints change sides, which classes are mirror pairs, and what is learned."""

import hands
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from own import joints_of
from scipy.spatial.transform import Rotation
from skeletons import POSE, person, write_set

from datamodules import SkeletonDataModule
from datamodules.examples import NO_LABEL
from datamodules.mirroring import SkeletonMirror, find_mirror_pairs
from datamodules.selection import Needs
from datamodules.skeletons.layouts import JOINTS
from datamodules.skeletons.sides import opposite_joints
from lightning_app import Model

# In the tests' standing person, each joint's counterpart stands at the same height, across x = 0.
OPPOSITES = [int(np.flatnonzero(((-x, y) == POSE).all(1))[0]) for x, y in POSE]
ACTIONS = {"right arm": 1, "left arm": 2, "kick": 3}


def reflected(body):
    return body[..., OPPOSITES, :] * np.float32([-1, 1, 1])


@pytest.mark.parametrize("layout", JOINTS)
def test_a_known_layout_exchanges_left_and_right(layout):
    names = JOINTS[layout]
    other = [n.replace("left", "?").replace("right", "left").replace("?", "right") for n in names]
    assert [names[index] for index in opposite_joints(layout, [])] == other


def test_names_of_ones_own_tell_the_sides_in_any_spelling():
    names = ["Head", "LToe_1_2", "toe_right_2_1", "toe_right_1_2", "HandTipLeft", "r tip", "LKnee"]
    assert opposite_joints(names, []) == [0, 3, 2, 1, 5, 4, 6]


@pytest.mark.parametrize("view", [[1, 1, 1], [1, 1, 0]], ids=["3D", "2D"])
@pytest.mark.parametrize("seed", range(3))
def test_the_sides_of_unnamed_joints_are_found_in_any_order_and_from_any_side(seed, view):
    rng = np.random.default_rng(seed)
    order, turn = rng.permutation(25), Rotation.from_euler("y", rng.uniform(-0.3, 0.3)).as_matrix()
    bodies = [person(action, subject) for action in (1, 2, 3) for subject in range(3)]
    found = opposite_joints(25, [body[:, order] @ turn * view for body in bodies])
    assert_array_equal(order[found], np.array(OPPOSITES)[order])


def test_a_hand_and_a_pole_have_no_sides():
    gestures = [hands.gesture(name, subject, 0) for name in hands.CURLS for subject in range(4)]
    assert opposite_joints(22, gestures) == list(range(22))
    assert opposite_joints(5, [joints_of()]) == list(range(5))


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_two_bodies_in_one_clip_are_each_mirrored_and_the_clip_is_kept(kind):
    first, second = person(1), person(3, x=1)
    clip = kind(np.concatenate([first, second], 1))
    image = SkeletonMirror(OPPOSITES, ()).image(clip)
    assert_array_equal(image, np.hstack([reflected(first), reflected(second)]))
    assert_array_equal(clip[:, :25], first)


@pytest.mark.parametrize(("degrees", "takes"), [(0, 1), (0, 5), (35, 5)])
def test_only_the_two_arms_are_a_mirror_pair_wherever_the_camera_stands(degrees, takes):
    turn = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
    clips = {a: [person(a, subject)[None] @ turn for subject in range(takes)] for a in (1, 2, 3)}
    assert find_mirror_pairs(clips) == [(1, 2)]
    assert find_mirror_pairs({1: clips[1], 3: clips[3]}) == []


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("limbs")
    for label, action in ACTIONS.items():
        for subject in range(1, 8):
            folder = root / ("test" if subject == 7 else "train") / label
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / str(subject), person(action, subject))
    return root


def test_pretraining_and_the_benchmarks_never_mirror(root, tmp_path):
    data = SkeletonDataModule(root=root)
    mirror = data.select().examples.skeleton_mirror
    assert (mirror.opposites, mirror.kept_labels) == (OPPOSITES, {1, 2, NO_LABEL})
    assert data.select(Needs(labels=False)).examples.skeleton_mirror is None

    write_set(tmp_path, "a{}_s{}_t1_skeleton.mat")
    assert not SkeletonDataModule("utd-skeleton", root=tmp_path).select().examples.skeleton_mirror


def test_a_model_takes_either_leg_and_still_tells_the_arms_apart(cli, root, tmp_path):
    configs = ["-c", "skeleton-folder.yaml", "-c", "finetune.yaml", "--trainer.max_epochs=60"]
    outcome = cli("fit", *configs, "--data.frames=8", "--data.root", root, "--run_dir", tmp_path)
    assert "mirror image, and keep their side: left arm and right arm." in outcome.err

    model = Model.load(tmp_path / "last.ckpt")
    bodies = [person(action, 9) for action in ACTIONS.values()]
    chances = np.array([model.predict(body).probabilities for body in bodies])
    in_mirror = np.array([model.predict(reflected(body)).probabilities for body in bodies])
    assert model.classes == ["kick", "left arm", "right arm"]
    assert chances[[0, 1, 2], [2, 1, 0]].min() > 0.8
    assert in_mirror[[0, 1, 2], [1, 2, 0]].min() > 0.8
