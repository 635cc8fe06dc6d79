"""Where a body is at rest, and which way is up."""

import numpy as np
import pytest
from recordings import clouds_of
from rooms import Room, cloud_of, furniture, hand, person, plane

from datamodules.demo import perform
from datamodules.scene.axes import NAMED, matrix_of, name_of
from datamodules.scene.rest import Sphere, SphereFollower, resting_frame
from datamodules.scene.upright import shown_axes


def cut_out(*things, **camera):
    depth = Room(**camera).trace(things)
    return np.where(depth < 60, 1000 * depth, 0).astype("u2")


BODY = cloud_of(cut_out(person())).T / 1000


def spheres_at(places):
    """Of a body that stands so many metres to the right. None is an empty frame."""
    shifts = [None if x is None else np.float32([[x], [0], [0]]) for x in places]
    return [Sphere.of(BODY[:, :0] if shift is None else BODY + shift) for shift in shifts]


def test_a_sphere_is_the_centroid_and_the_farthest_point_that_is_no_stray():
    centre = BODY.mean(1, keepdims=True, dtype=float).astype("f4")
    sphere = Sphere.of(np.c_[BODY, np.float32([3, -2, 9])])
    assert (sphere.centre == centre).all()
    assert sphere.radius == pytest.approx(np.linalg.norm(BODY - centre, axis=0).max())


@pytest.mark.parametrize("action", [1, 3, 6])
def test_an_action_on_the_spot_keeps_its_first_frames_sphere(action):
    spheres = [Sphere.of(cloud.T) for cloud in clouds_of(perform(action, 2, 1))]
    assert resting_frame(spheres) == 0
    assert [*map(SphereFollower().push, spheres)] == [True] + [False] * (len(spheres) - 1)


@pytest.mark.parametrize("steps", [4, 50])
def test_a_recording_is_centred_where_the_walk_ends(steps):
    places = [None] * 5 + [*np.linspace(2, 0, steps + 1)] + [0] * 25
    assert places[resting_frame(spheres_at(places))] == pytest.approx(0, abs=0.05)


def test_a_stream_follows_people_as_they_come_and_go_and_seldom_changes():
    follower, changes = SphereFollower(), 0
    for start, end in ((2, 0), (-2, -0.8), (-0.8, -0.6)):
        visit = spheres_at([None] * 5 + [*np.linspace(start, end, 40)] + [end] * 20)
        changes += sum(map(follower.push, visit))
        assert follower.sphere.centre == pytest.approx(visit[-1].centre, abs=0.05)
    assert changes < 15


def test_one_odd_frame_does_not_move_a_stream():
    assert sum(map(SphereFollower().push, spheres_at([0] * 9 + [2, None] + [0] * 9))) == 1


def test_axes_have_names_and_a_handedness():
    assert (np.array([1, 2, -3]) @ matrix_of("realsense-ply")).tolist() == [1, -2, 3]
    assert (np.array([3, 1, 2]) @ matrix_of("Forward, left, up")).tolist() == [-1, -2, 3]
    assert {name for name in NAMED if np.linalg.det(matrix_of(name)) < 0} == {"unity", "unreal"}
    assert [name_of(matrix_of(axes)) for axes in ("arkit", "up-left-back")] == [
        "realsense-ply",
        "up-left-back",
    ]


@pytest.mark.parametrize("axes", ["", "y", "right-up", "right-left-up", "right-up-back-up"])
def test_impossible_axes_are_refused(axes):
    with pytest.raises(ValueError, match="axes must be"):
        matrix_of(axes)


@pytest.mark.parametrize("axes", ["kinect", "realsense-ply", "ros", "blender", "left-down-back"])
def test_a_standing_body_shows_its_axes(axes):
    clouds = [BODY.T @ matrix_of(axes).T]
    assert shown_axes(clouds, clouds, "opencv") == axes
    assert shown_axes(clouds, clouds, axes) == axes


def test_the_floor_shows_that_someone_who_lies_on_it_is_upside_down():
    room = Room(pitch=22)
    depth, is_body = next(room.film([room.trace([person(pose="lying", z=2.5)])]))
    cloud, body = cloud_of(depth) / 1000, cloud_of(depth * is_body) / 1000
    assert shown_axes([cloud], [body], "opencv") == "opencv"
    turn = np.float32([-1, -1, 1])
    assert shown_axes([cloud * turn], [body * turn], "opencv") == "kinect"


@pytest.mark.parametrize("floor", [0, 0.3, 0.8])
def test_someone_who_sits_in_a_mask_with_some_floor_is_not_head_down(floor):
    figure = cut_out(person(pose="sitting"), furniture("chair", 0, 2.72), plane(1, 0), pitch=10)
    cloud = cloud_of(figure) / 1000
    off_floor = cloud @ [0, np.cos(np.radians(10)), np.sin(np.radians(10))] < 1.09
    masked = cloud[off_floor | (abs(cloud[:, [0, 2]] - (0, 2.8)) < floor).all(1)]
    assert shown_axes([masked], [masked], "opencv") in ("opencv", None)


@pytest.mark.parametrize(
    "figure",
    [
        hand(),
        person(arm=170),
        *(person(pose=pose, yaw=yaw) for pose in ("lying", "bending") for yaw in (0, 90, 270)),
    ],
)
def test_no_pose_is_taken_for_wrong_axes(figure):
    cloud = cloud_of(cut_out(figure, pitch=15)) / 1000
    assert shown_axes([cloud], [cloud], "opencv") in ("opencv", None)
