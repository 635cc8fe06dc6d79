"""From a raw skeleton file to people, and from people to clips."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skeletons import MSR, UTD, V1, chair, ntu_text, person, write

from datamodules.errors import InputError, NothingRecorded
from datamodules.formats.skeleton import SkeletonReader
from datamodules.formats.source import file_source
from datamodules.settings import SkeletonAugmentation
from datamodules.skeletons.cleaning import standard_people
from datamodules.skeletons.clips import augment, central_clip, corrupt, pack_people, random_crop
from datamodules.skeletons.layouts import bones, mapping
from datamodules.skeletons.tracks import choose_people, untangle

ACTOR, PARTNER = person(1), person(3, x=1)
PARTNER[:, 17:20, 2] = 3 + (PARTNER[:, 17:20, 2] - 3) / 2  # who moves less


def read(path):
    return SkeletonReader().read(file_source(path.parent, path.name))


def people_in(tmp_path, frames):
    (tmp_path / "a.skeleton").write_text(ntu_text(frames))
    return choose_people(read(tmp_path / "a.skeleton").xyz, phantoms=True)


def test_layouts_map_as_the_data_sets_document():
    with_stand_ins = [0, 1, 20, *range(3, 21), 7, 7, 11, 11]
    for layout, order in (("kinect_v1", V1), ("utd", UTD), ("msr", MSR)):
        assert mapping("kinect_v2", layout) == order.tolist()
        assert order[mapping(layout, "kinect_v2")].tolist() == with_stand_ins


def test_the_bones_are_those_that_msr_action3d_documents():
    listed = "20-3 1-3 2-3 1-8 8-10 10-12 2-9 9-11 11-13 3-4 4-7 7-5 7-6 5-14 14-16 16-18 6-15 15-17 17-19"  # noqa: E501
    expected = {frozenset(int(joint) - 1 for joint in bone.split("-")) for bone in listed.split()}
    assert {*map(frozenset, bones("msr"))} == expected


def test_every_format_unit_and_place_gives_the_same_people(tmp_path):
    expected, _ = standard_people(read(write(tmp_path / "a.skeleton", ACTOR)), "kinect_v1")
    assert expected.shape == (1, 20, 20, 3) and not expected[0, 0, 1].any()
    for name, body in (("a.mat", ACTOR), ("a.txt", ACTOR), ("mm.txt", 1000 * ACTOR + 70)):
        people, placement = standard_people(read(write(tmp_path / name, body)), "kinect_v1")
        assert_allclose(people, expected, atol=1e-5)
        assert_allclose(placement.restore(people)[0], body[:, V1], rtol=1e-4, atol=1e-5)


def test_bodies_that_swap_order_keep_their_tracks_and_the_mover_comes_first(tmp_path):
    frames = [
        {2: b, 1: a} if t % 3 else {1: a, 2: b}
        for t, (a, b) in enumerate(zip(ACTOR, PARTNER, strict=True))
    ]
    assert_array_equal(people_in(tmp_path, frames[1:]), [ACTOR[1:], PARTNER[1:]])


def test_slots_without_ids_are_untangled():
    expected = np.array([ACTOR, PARTNER])
    expected[1, :3] = expected[0, 8:11] = 0
    tangled = expected.copy()
    tangled[:, [1, 5, 6, 9, 15]] = tangled[::-1, [1, 5, 6, 9, 15]]
    assert_array_equal(untangle(tangled), expected)


@pytest.mark.parametrize(
    "ghost", [chair(), PARTNER[:6], np.tile(PARTNER[0], (20, 1, 1))], ids=["wide", "brief", "still"]
)
def test_furniture_and_flickers_are_not_people(tmp_path, ghost):
    frames = [({7: ghost[t]} if t < len(ghost) else {}) | {1: ACTOR[t]} for t in range(20)]
    assert_array_equal(people_in(tmp_path, frames), [ACTOR])


def test_a_lone_body_is_kept_however_it_looks():
    for lone in (ACTOR[..., [1, 0, 2]], ACTOR[:1], np.tile(ACTOR[0], (20, 1, 1))):
        assert_array_equal(choose_people(lone[None]), [lone])


def test_a_person_who_is_lost_and_found_again_is_one_person(tmp_path):
    body = person(frames=40)
    frames = [{1: body[t]} for t in range(18)] + [{}] * 3 + [{2: body[t]} for t in range(21, 40)]
    assert_allclose(people_in(tmp_path, [{}, {}, *frames, {}]), [body], atol=0.03)


@pytest.mark.parametrize("speeds", [(4, 1, 2, 3), (4, 2, 1, 3), (1, 4, 3, 2)])
def test_two_people_who_are_both_lost_keep_their_own_places(speeds):
    tracks = np.zeros((4, 44, 25, 3), np.float32)
    for number, (track, speed) in enumerate(zip(tracks, speeds, strict=True)):
        body = person(x=number % 2)
        body[:, 11, 2] -= np.linspace(0, speed, 20)
        track[24 * (number // 2) :][:20] = body
    assert np.ptp(choose_people(tracks)[:, :, 0, 0], 1).tolist() == pytest.approx([0, 0], abs=0.05)


def test_someone_who_comes_late_waits_in_their_first_pose(tmp_path):
    frames = [{1: ACTOR[t]} | ({2: PARTNER[t]} if t >= 5 else {}) for t in range(20)]
    assert_array_equal(people_in(tmp_path, frames)[1], PARTNER[np.arange(20).clip(5)])


def test_missing_joints_are_filled_in(tmp_path):
    body = ACTOR.copy()
    body[4, 11], body[7:9, 10], body[12], body[0, 3, 1], body[:, 22] = np.nan, 0, 0, np.inf, 0
    [filled] = choose_people(read(write(tmp_path / "a.skeleton", body)).xyz)
    assert_allclose(np.delete(filled, 22, 1), np.delete(ACTOR, 22, 1), atol=0.03)
    assert_allclose(filled[:, 22], ACTOR.mean(1), atol=0.05)


@pytest.mark.parametrize(
    "frames", [[], [{}] * 3, [{1: np.zeros((25, 3))}], [{1: np.full((25, 3), np.nan)}]]
)
def test_a_recording_of_nobody_says_so(tmp_path, frames):
    with pytest.raises(NothingRecorded):
        people_in(tmp_path, frames)


@pytest.mark.parametrize("name", ["a.skeleton", "a.txt", "a.mat"])
@pytest.mark.parametrize("share", [0.013, 0.51, 0.98])
def test_a_truncated_file_is_called_truncated(tmp_path, name, share):
    whole = write(tmp_path / name, ACTOR).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path / name)


def test_an_absurd_frame_count_is_refused(tmp_path):
    (tmp_path / "a.skeleton").write_text("9000000000\n1\n")
    with pytest.raises(InputError, match="the limit is 3,000"):
        read(tmp_path / "a.skeleton")


def clock(frames):
    """People whose every coordinate is the frame's number."""
    return np.arange(frames, dtype=np.float32)[None, :, None, None] * np.ones((1, 1, 2, 3), "f")


@pytest.mark.parametrize(("rate", "shortest"), [(30, 40), (15, 31.5), (5, 20)])
def test_crops_are_limited_by_time_and_not_by_frames(rate, shortest):
    limits, rng = SkeletonAugmentation(), np.random.default_rng(0)
    times = np.array([random_crop(clock(41), 8, rate, limits, rng)[0, :, 0, 0] for _ in range(300)])
    assert np.ptp(times, 1).min() == pytest.approx(shortest, abs=0.3)
    assert_allclose(np.diff(times, 2), 0, atol=1e-4)


def test_rotation_moves_two_people_as_one_rigid_scene():
    people = np.array([ACTOR, PARTNER])
    turned = augment(people, SkeletonAugmentation(), np.random.default_rng(0))
    gaps = [np.linalg.norm(clip[0] - clip[1, :, ::-1], axis=2) for clip in (people, turned)]
    assert_allclose(*gaps, atol=1e-5)
    assert abs(turned - people).max() > 0.1


def test_pitch_tilts_a_body_as_a_camera_above_or_below_it_would():
    limits, rng = SkeletonAugmentation(rotation=0, yaw=3, pitch=0.6), np.random.default_rng(0)
    ups = np.array([augment(np.eye(3, dtype="f4"), limits, rng)[1] for _ in range(200)])
    tilts = np.arctan2(ups[:, 2], ups[:, 1])
    assert_allclose(ups[:, 0], 0, atol=1e-6)
    assert_allclose([tilts.min(), tilts.max()], [-0.6, 0.6], atol=0.03)


def test_scoring_takes_the_middle_95_percent():
    assert_allclose(central_clip(clock(201), 3)[0, :, 0, 0], [5, 100, 195])
    assert central_clip(clock(1), 3).shape == (1, 3, 2, 3)


def test_corruption_adds_noise_or_hides_the_right_arm():
    clip = ACTOR[None]
    assert (corrupt(clip, "noise", "kinect_v2", 0) - clip).std() == pytest.approx(0.1, rel=0.1)
    hidden = ~corrupt(clip, "arm", "kinect_v2", 0).any((0, 1, 3))
    assert np.flatnonzero(hidden).tolist() == [9, 10, 11, 23, 24]


def test_absent_people_take_no_room_in_a_batch():
    batch = pack_people([ACTOR[None], np.array([ACTOR, PARTNER]), PARTNER[None]])
    assert len(batch["clips"]) == 4 and batch["people"].tolist() == [[0, 0], [1, 2], [3, 3]]
