import numpy as np
import pytest
from own import depth_of
from recordings import clouds_of, moving_block
from rooms import Room, box, cloud_of, furniture, hand, person, random_room

from datamodules.demo import perform
from datamodules.scene.axes import NAMED, matrix_of, name_of
from datamodules.scene.people import PeopleFinder
from datamodules.scene.rest import Sphere, SphereFollower, resting_frame
from datamodules.scene.upright import corrected_axes

CAMERA = 280, 160, 120


def found_in(room, figures):
    """For each frame, the pixels that are kept and those that are people."""
    finder = PeopleFinder()
    return [(finder.in_depth(depth, *CAMERA), true) for depth, true in room.film(figures)]


def overlap(kept, true):
    return (kept & true).sum() / (kept | true).sum()


def cut_out(*things, **camera):
    depth = Room(**camera).trace(things)
    return np.where(depth < np.inf, 1000 * depth, 0).astype("u2")


@pytest.mark.parametrize("seed", range(5))
def test_someone_who_stands_still_is_found_in_a_furnished_room(seed):
    room = random_room(seed)
    assert overlap(*found_in(room, [room.trace([person(yaw=15 * seed)])])[0]) > 0.9


@pytest.mark.parametrize(
    ("people", "room"),
    [
        ([person(pose="lying", z=2.5)], Room(pitch=22)),
        ([person(pose="sitting")], Room([furniture("chair", 0, 2.72)])),
        ([person(pose="bending", yaw=70)], Room(roll=10)),
        ([person(), box((0, -1.1, 2.5), (0.35, 0.3, 0.25))], Room()),
        ([person(-0.6, 2.4), person(0.6, 3.4, arm=90)], Room()),
        ([hand()], Room([furniture("table", 0.5, 2)])),
        ([person()], Room(back=3)),
        ([person()], Room([furniture("wardrobe", 0.9, 3.1)], height=1.9, pitch=20)),
        ([person(z=1.3)], Room(back=2, height=1.4)),
        ([person()], Room([furniture("cabinet", -1.2, 3)], stereo=True, noise=0.005)),
    ],
    ids=[
        *("lying", "sitting", "bending", "holding", "two", "hand"),
        *("by a wall", "by a wardrobe", "no floor", "stereo"),
    ],
)
def test_people_are_kept_and_little_else(people, room):
    assert overlap(*found_in(room, [room.trace(people)])[0]) > 0.85


@pytest.mark.parametrize("name", ["cabinet", "table", "chair", "sofa", "ball", "pillar", "lamp"])
def test_an_empty_room_gives_nothing(name):
    room = Room([furniture(name, 0.3, 3, 25)], pitch=8, roll=-4)
    assert not any(kept.any() for kept, _ in found_in(room, [room.trace([])] * 2))


def test_furniture_that_was_seen_alone_does_not_join_whoever_touches_it():
    room = Room([furniture("ball", 0.42, 2.8)])
    apart, touching = room.trace([person(-1)]), room.trace([person()])
    assert overlap(*found_in(room, [touching])[0]) < 0.75
    assert overlap(*found_in(room, [apart] * 8 + [touching])[-1]) > 0.9


def test_whatever_comes_in_front_of_the_room_is_kept_whatever_its_shape():
    room = Room()
    curled_up = room.trace([furniture("ball", 0, 2.8)])
    assert not found_in(room, [curled_up])[0][0].any()
    assert overlap(*found_in(room, [room.trace([]), curled_up])[1]) > 0.9


def test_a_body_in_steps_of_depth_is_not_taken_for_flat_surfaces():
    body, room = (cut_out(person()) // 28 * 28), 1000 * Room().empty()
    kept = PeopleFinder().in_depth(np.where(body > 0, body, room), *CAMERA)
    assert overlap(kept, body > 0) > 0.95


@pytest.mark.parametrize(("unit", "share"), [(1, 1), (0.001, 1), (0.001, 0.25)])
def test_a_cloud_is_cleaned_in_any_unit_order_and_density(unit, share):
    room = random_room(1)
    depth, true = next(room.film([room.trace([person()])]))
    cloud = cloud_of(depth) * unit
    some = np.random.default_rng(0).permutation(len(cloud))[: int(share * len(cloud))]
    assert overlap(PeopleFinder().in_cloud(cloud[some]), true[depth > 0][some]) > 0.85


def test_what_is_cut_out_passes_unchanged():
    figures = [cut_out(person(z=1.2)), cut_out(hand()), cut_out(person(pose="lying"), pitch=20)]
    for maps in (perform(3, 1, 1)[::4], moving_block(), depth_of(), figures):
        finder = PeopleFinder()
        assert all((finder.in_depth(depth, *CAMERA) == (depth > 0)).all() for depth in maps)
        for cloud in clouds_of(maps):
            assert finder.in_cloud(cloud).all()
            assert finder.in_cloud(cloud[::9] - cloud.mean(0)).all()


def test_speckle_around_a_cut_out_is_removed():
    body, rng = cut_out(person()), np.random.default_rng(0)
    specks = (rng.random(body.shape) < 0.005) * rng.integers(500, 8000, body.shape)
    assert overlap(PeopleFinder().in_depth(np.where(body, body, specks), *CAMERA), body > 0) > 0.99


def test_frames_without_a_surface_are_no_error():
    finder = PeopleFinder()
    assert not finder.in_depth(np.zeros((240, 320), "u2"), *CAMERA).any()
    for cloud in (np.zeros((0, 3)), np.ones((300, 3)), np.arange(900.0).reshape(-1, 3) * (1, 0, 0)):
        assert finder.in_cloud(cloud).all()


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
    assert corrected_axes(clouds, "opencv", metres=1) == axes
    assert corrected_axes(clouds, axes, metres=1) is None


def test_the_floor_shows_that_someone_who_lies_on_it_is_upside_down():
    room = Room(pitch=22)
    cloud = cloud_of(next(room.film([room.trace([person(pose="lying", z=2.5)])]))[0])
    assert corrected_axes([cloud], "opencv", 0.001) is None
    assert corrected_axes([cloud * np.float32([-1, -1, 1])], "opencv", 0.001) == "kinect"


@pytest.mark.parametrize(
    "figure",
    [
        hand(),
        person(arm=170),
        *(person(pose=pose, yaw=yaw) for pose in ("lying", "bending") for yaw in (0, 90, 270)),
    ],
)
def test_no_pose_is_taken_for_wrong_axes(figure):
    assert corrected_axes([cloud_of(cut_out(figure, pitch=15))], "opencv", 0.001) is None
