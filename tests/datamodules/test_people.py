"""`find_people`, in generated rooms that have the faults of real cameras."""

from dataclasses import replace

import numpy as np
import pytest
from own import depth_of
from recordings import clouds_of, moving_block
from rooms import Room, box, cloud_of, furniture, hand, person, plane, random_room

from datamodules import PointCloudDataModule, find_people
from datamodules.demo import perform
from datamodules.errors import InputError
from datamodules.points.cleaning import Cleaner, scene_of
from datamodules.scene.bodies import Body, Numbering
from datamodules.scene.cutouts import count_people
from datamodules.sensor import Sensor

WAVE = 10, 50, 90, 130, 160
OFFICE = Room(
    [furniture("table", -1.3, 3, 20), furniture("chair", 1.2, 2.6), furniture("shelves", 0.9, 4)],
    width=160,
    pitch=6,
)
CAMERAS = {
    "structured light": replace(OFFICE, shadow=2),
    "time of flight": replace(OFFICE, flicker=0.5, holes=0.1, flying=0.8, noise=0.02),
    "stereo": replace(OFFICE, stereo=True, noise=0.005),
    "short range": replace(OFFICE, back=9, left=-9, right=9, reach=4.5),
}


def filmed(room, scenes):
    """Return the depth maps of lists of things in a room, and where those things are."""
    return filmed_from(room, [room.trace(things) for things in scenes])


def filmed_from(room, figures):
    depth, true = zip(*room.film(figures), strict=True)
    return np.array(depth), np.array(true)


def overlap(found, true):
    return ((found > 0) & true).sum() / ((found > 0) | true).sum()


def streamed(depth, sensor=None):
    cleaner = Cleaner(sensor or Sensor())
    return [cleaner.clean_frame(frame) for frame in depth]


def cut_out(*things, **camera):
    depth = Room(**camera).trace(things)
    return np.where(depth < np.inf, 1000 * depth, 0).astype("u2")


def there_and_back(figures):
    """Return figures of which the first and the last each last for three frames."""
    return [figures[0]] * 2 + figures + [figures[-1]] * 2 + figures[-2::-1]


@pytest.fixture(scope="module")
def wave():
    return there_and_back([OFFICE.trace([person(arm=arm)]) for arm in WAVE])


@pytest.fixture(scope="module")
def walk():
    """Nobody for three frames, and then someone who walks from the table past the chair."""
    walking = [OFFICE.trace([person(x=x, z=2.6)]) for x in np.linspace(-0.6, 1.2, 9)]
    return [OFFICE.trace([])] * 3 + walking


@pytest.mark.parametrize("camera", CAMERAS)
def test_someone_who_moves_only_an_arm_is_found_whole_in_every_frame(camera, wave):
    depth, true = filmed_from(CAMERAS[camera], wave)
    found = find_people(depth)
    assert found.shape == depth.shape and found.dtype.kind == "i" and found.max() == 1
    assert min(map(overlap, found, true)) > 0.8


@pytest.mark.parametrize("camera", CAMERAS)
def test_an_empty_room_has_nobody(camera, caplog):
    depth, _ = filmed_from(CAMERAS[camera], [OFFICE.trace([])] * 30)
    assert not find_people(depth).any() and "nobody moves" in caplog.text
    assert not any(frame.counts.any() for frame in streamed(depth))


@pytest.mark.parametrize("seed", range(4))
def test_people_are_found_from_any_height_and_among_any_furniture(seed):
    room = replace(random_room(seed), width=160)
    figures = [room.trace([person(arm=arm, yaw=15 * seed)]) for arm in WAVE[::2]]
    depth, true = filmed_from(room, there_and_back(figures))
    assert overlap(find_people(depth), true) > 0.85


@pytest.mark.parametrize(
    ("pose", "beside", "room"),
    [
        ({"pose": "lying", "z": 2.5}, [], Room(pitch=22)),
        ({"pose": "sitting"}, [], Room([furniture("chair", 0, 2.72)])),
        ({"pose": "bending", "yaw": 40}, [], Room(roll=10)),
        ({}, [box((0, -1.1, 2.55), (0.35, 0.3, 0.25))], Room()),
        ({}, [], Room(back=3.1)),
        ({}, [], Room([furniture("wardrobe", -1.1, 3.1)], height=1.9, pitch=20)),
        ({"z": 1.3}, [], Room(back=2, height=1.4)),
    ],
    ids=["lying", "sitting", "bending", "holding", "by a wall", "by a wardrobe", "no floor"],
)
def test_people_who_stay_in_their_place_are_kept_and_little_else(pose, beside, room):
    room = replace(room, width=160)
    figures = [room.trace([person(arm=arm, **pose), *beside]) for arm in WAVE[::2]]
    depth, true = filmed_from(room, there_and_back(figures))
    assert overlap(find_people(depth), true) > 0.8


def test_a_lone_hand_is_a_person():
    depth, true = filmed(OFFICE, [[hand(x=x)] for x in np.linspace(-0.2, 0.2, 12)])
    assert overlap(find_people(depth), true) > 0.85


@pytest.mark.parametrize("order", [1, -1])
def test_a_chair_does_not_join_someone_who_stays_at_it(walk, order):
    depth, true = filmed_from(OFFICE, [*walk, *walk[-3:] * 6][::order])
    assert overlap(find_people(depth), true) > 0.85


def test_someone_who_falls_and_lies_still_stays_a_person(walk):
    lying = OFFICE.trace([person(pose="lying", z=2.7)])
    depth, true = filmed_from(CAMERAS["time of flight"], [*walk[:8], *[lying] * 40])
    found = find_people(depth)
    assert found.max() == 1 and overlap(found[-1], true[-1]) > 0.65
    assert streamed(depth)[-1].counts[0] == pytest.approx(true[-1].sum(), rel=0.35)


@pytest.mark.parametrize("form", [np.array, lambda maps: [*map(cloud_of, maps)]])
def test_a_room_of_which_little_is_measured_is_not_taken_for_a_cut_out(walk, form):
    depth, true = filmed_from(replace(CAMERAS["time of flight"], reach=4, noise=0.03), walk)
    assert np.mean(depth > 0) < 0.4
    video = scene_of(form(depth), Sensor())
    found = np.concatenate([video.persons_in(frame) for frame in range(len(depth))])
    assert overlap(found, true[depth > 0]) > 0.7


def filmed_in_a_hall(figures):
    """The walls are out of range, and the floor is lost before it reaches someone at 2.6 m."""
    depth, true = filmed_from(replace(CAMERAS["short range"], things=[], height=0.6), figures)
    return depth * (true | (depth < 2500)), true


def test_someone_who_is_the_farthest_thing_in_a_hall_is_found_and_stays(walk):
    depth, true = filmed_in_a_hall([*[walk[0]] * 12, *walk, *[walk[-1]] * 80])
    assert overlap(find_people(depth)[-1], true[-1]) > 0.85
    assert streamed(depth)[-1].counts[0] == pytest.approx(true[-1].sum(), rel=0.15)


def test_an_arm_that_keeps_returning_to_one_place_before_a_hole_is_kept(walk, wave):
    depth, true = filmed_in_a_hall([*[walk[0]] * 20, *walk[:6], *wave * 5])
    arm = true[-5] & ~true[-1]
    assert find_people(depth)[-5][arm].mean() > 0.85


def test_pieces_of_one_person_that_all_part_at_once_get_a_number_each():
    def pieces(*places):
        return [Body(np.arange(3) == i, np.array([x, 0, 3]), 1, 1) for i, x in enumerate(places)]

    numbering = Numbering()
    numbering.painted(pieces(0), (3,))
    assert numbering.painted(pieces(0, -0.9, 0.9), (3,)).tolist() == [1, 1, 1]
    assert numbering.painted(pieces(0, -1.5, 1.5), (3,)).tolist() == [1, 2, 3]


def test_a_thing_that_is_put_down_is_nobody():
    places = [-0.5] * 8 + [0.3] * 8
    depth, _ = filmed(OFFICE, [[furniture("cabinet", x, 2.5)] for x in places])
    assert not find_people(depth).any()


def test_two_people_who_shake_hands_in_the_open_have_a_number_each():
    def pair(arm):
        return [person(-0.65, 3, arm), person(0.65, 3, arm, yaw=180)]

    room = replace(CAMERAS["time of flight"], things=[])
    depth, true = filmed_from(room, there_and_back([room.trace(pair(a)) for a in (10, 25, 45, 60)]))
    found = find_people(depth)
    left = np.arange(160) < 80
    assert overlap(found == 1, true & left) > 0.8 and overlap(found == 2, true & ~left) > 0.8


def test_people_who_cross_keep_their_numbers():
    places = np.linspace(-0.9, 0.9, 11)
    room = replace(OFFICE, things=[])
    near = [room.trace([person(x, 2.4)]) for x in places]
    depth, true = filmed_from(
        room, [*map(np.minimum, near, [room.trace([person(-x, 3.4)]) for x in places])]
    )
    found, is_near = find_people(depth), np.isfinite(near)
    assert (
        overlap(found == 1, true & is_near) > 0.85 and overlap(found == 2, true & ~is_near) > 0.85
    )


@pytest.mark.parametrize("motion", ["yaw", "pitch", "height"])
def test_a_moving_camera_is_refused_with_that_cause(motion):
    step = 0.03 if motion == "height" else 1
    rooms = [replace(OFFICE, **{motion: getattr(OFFICE, motion) + step * n}) for n in range(8)]
    depth = np.concatenate([filmed(room, [[]])[0] for room in rooms])
    with pytest.raises(InputError, match="the camera moves"):
        find_people(depth)

    cleaner = Cleaner(Sensor())
    with pytest.raises(InputError, match="the camera moves"):
        for frame in depth:
            assert not cleaner.clean_frame(frame).counts.any()


@pytest.mark.parametrize("z", [2.2, 2.8])
def test_people_who_leave_their_first_places_are_no_moving_camera(z):
    scenes = [[person(-0.5, z, arm=60), person(0.5, z, arm=60)], *[[]] * 5]
    depth, _ = filmed(replace(OFFICE, noise=0.06), scenes)
    assert not find_people(depth)[1:].any()


def test_a_trembling_camera_gives_the_people_alone(wave):
    depth, true = filmed_from(OFFICE, wave)
    for frame in range(0, len(depth), 2):
        depth[frame], true[frame] = np.roll(depth[frame], 1, 1), np.roll(true[frame], 1, 1)
    assert overlap(find_people(depth), true) > 0.85


def test_someone_who_never_moves_is_found_with_a_recording_of_the_empty_room(wave, tmp_path):
    depth, true = filmed_from(OFFICE, [wave[0]] * 4)
    empty = {"empty_room": str(tmp_path / "empty.npy")}
    with pytest.raises(InputError, match=r"empty_room .*empty\.npy"):
        find_people(depth, empty)

    np.save(empty["empty_room"], filmed(OFFICE, [[]] * 4)[0])
    assert not find_people(depth).any()
    assert overlap(find_people(depth, empty), true) > 0.85
    with pytest.raises(InputError, match="kind and size"):
        find_people(depth[:, :100], empty)

    np.save(empty["empty_room"], filmed(replace(OFFICE, yaw=15), [[]] * 4)[0])
    with pytest.raises(InputError, match="has another view"):
        find_people(depth, empty)


def test_a_box_cuts_someone_who_never_moves_out_of_a_room(wave):
    depth, true = filmed_from(OFFICE, [wave[0]] * 4)
    found = find_people(depth, {"box": [[-0.5, 0.5], [-2, 0.7], [2, 3.2]]})
    assert overlap(found, true) > 0.8


def test_a_stream_finds_someone_once_they_move_and_keeps_them_at_rest(wave):
    depth, true = filmed_from(OFFICE, [*wave, *[wave[0]] * 40])
    frames = streamed(depth)
    assert not frames[0].counts[0]
    for frame, body in zip(frames[6:], true[6:], strict=True):
        assert frame.people == [1] and frame.counts[0] == pytest.approx(body.sum(), rel=0.15)


@pytest.mark.parametrize(("unit", "share"), [(1, 1), (0.001, 1), (0.001, 0.6)])
def test_clouds_go_the_same_way_in_any_unit_order_and_density(wave, unit, share):
    rng, clouds, bodies = np.random.default_rng(0), [], []
    for depth, true in OFFICE.film(wave):
        some = rng.permutation(np.count_nonzero(depth))[: int(share * np.count_nonzero(depth))]
        clouds.append(unit * cloud_of(depth)[some])
        bodies.append(true[depth > 0][some])
    assert overlap(scene_of(clouds, Sensor()).persons, np.concatenate(bodies)) > 0.8


def test_what_is_cut_out_passes_unchanged():
    figures = [cut_out(person(z=1.2)), cut_out(hand()), cut_out(person(pose="lying"), pitch=20)]
    for maps in (perform(3, 1, 1)[::4], moving_block(), depth_of(), *np.array(figures)[:, None]):
        assert (find_people(maps) == (maps > 0)).all()
        clouds = clouds_of(maps)
        assert scene_of(clouds, Sensor()).persons.all()
        centred = [cloud[::9] - cloud.mean(0) for cloud in clouds]
        assert scene_of(centred, Sensor()).persons.all()


def test_a_mask_with_floor_that_comes_and_goes_passes_unchanged(wave):
    depth, true = filmed_from(replace(OFFICE, holes=0, flying=0, flicker=0.3), wave)
    floor = abs(OFFICE.trace([plane(1, 0)]) - 2.9) < 0.6
    floor &= abs(np.arange(160) - 80) < 35
    masked = depth * (
        true | (floor & (depth < 3500) & (np.arange(len(depth)) % 3 > 0)[:, None, None])
    )
    assert (find_people(masked) == (masked > 0)).all()


def test_people_who_are_cut_out_side_by_side_are_told_apart():
    left, right = cut_out(person(-0.6), width=160), cut_out(person(0.6, 3.2), width=160)
    assert (find_people([left + right] * 2) == (left > 0) + 2 * (right > 0)).all()
    assert [count_people(cloud_of(depth).T) for depth in (left, left + right)] == [1, 2]


def test_speckle_around_a_cut_out_is_removed():
    body, rng = cut_out(person()), np.random.default_rng(0)
    specks = (rng.random(body.shape) < 0.005) * rng.integers(500, 8000, body.shape)
    assert overlap(find_people([np.where(body, body, specks)]), body > 0) > 0.99


def test_frames_without_a_surface_are_no_error():
    assert not find_people(np.zeros((2, 240, 320), "u2")).any()
    sensor = Sensor(surely_upright=True)
    for cloud in (np.zeros((0, 3)), np.ones((300, 3)), np.arange(900.0).reshape(-1, 3) * (1, 0, 0)):
        assert scene_of([cloud], sensor).persons.all()


@pytest.mark.parametrize("shape", [(240, 320), (4, 500, 3)])
def test_anything_but_depth_maps_is_refused(shape):
    with pytest.raises(InputError, match=r"not \(frames, height, width\)"):
        find_people(np.full(shape, 2000))


def test_a_cache_is_converted_again_when_the_empty_room_changes(wave, tmp_path):
    def points():
        about = {"name": "own", "folder": "", "instructions": "", "empty_room": str(empty)}
        data = PointCloudDataModule(about, root=tmp_path / "own").select()
        return data.open(data.recordings("train")[0]).counts[0]

    for number, place in enumerate(["train/a", "train/b", "test/a", "test/b"]):
        (tmp_path / "own" / place).mkdir(parents=True)
        depth = [depth for depth, _ in OFFICE.film(wave[:3], seed=number)]
        np.save(tmp_path / "own" / place / "take.npy", depth)

    empty = tmp_path / "empty.npy"
    np.save(empty, filmed(OFFICE, [[]] * 3)[0])
    person_alone = points()
    np.save(empty, filmed(replace(OFFICE, things=OFFICE.things[::2]), [[]] * 3)[0])
    assert points() > 1.2 * person_alone


def test_someone_who_bends_and_falls_into_pieces_keeps_one_number():
    upright = cut_out(person(), width=160)
    bent = np.where((np.arange(120) < 70)[:, None], 0.8 * np.roll(upright, (25, 14), (0, 1)), 0)
    pieces = np.where(bent > 0, bent, upright * (np.arange(120) > 45)[:, None]).astype("u2")
    assert find_people([upright, pieces, pieces, upright]).max() == 1


def test_a_scrap_near_a_body_is_left_out_and_a_fist_before_it_stays(wave):
    depth, true = filmed_from(OFFICE, wave)
    rows, columns = np.nonzero(true.all(0))
    chest = int(np.quantile(rows, 0.3)), int(np.median(columns))
    fist = np.s_[:, chest[0] : chest[0] + 3, chest[1] : chest[1] + 3]
    scrap = np.s_[:, rows.max() - 8 : rows.max() - 5, columns.min() - 4 : columns.min() - 1]
    assert not true[scrap].any()
    depth[fist] = depth[scrap] = depth[0][chest] - 300

    found = find_people(depth)
    assert found[fist].all()
    assert not found[scrap].any()


def test_a_table_that_touches_someone_who_stays_is_left_in_the_room(wave):
    room = replace(OFFICE, things=[box((-0.8, -0.3, 2.85), (1.3, 0.6, 0.3))])
    depth, true = filmed_from(room, wave)
    assert overlap(find_people(depth), true) > 0.8
