"""What a real camera gives gets the answer of the clean recording, or none and a reason."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rooms import Room, cloud_of, furniture, person

from datamodules import PointCloudDataModule
from datamodules.scene.axes import matrix_of
from lightning_app import InputError, Model
from lightning_app.checkpoint import Checkpoint

ROOM = Room([furniture("cabinet", 1.3, 3.1)], noise=0.004, holes=0, flying=0)
POSES = [ROOM.trace([person(arm=arm)]) for arm in (10, 10, 10, 10, 10, 50, 90, 130, 170)]
FILM = [*ROOM.film([*POSES, *POSES[::-1]])]
FURNISHED = np.array([depth for depth, _ in FILM])
CLEAN = np.array([depth * body for depth, body in FILM])
CLOUDS = [cloud_of(depth).astype(np.float32) for depth in CLEAN]
WALK = np.array([np.pad(CLEAN[0], [(0, 0), (k, 0)])[:, :320] for k in (320, 180, 135, 90, 45)])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def msr():
    return Model.load("msr", {"frame_rate": 15})


@pytest.fixture(scope="module")
def clean(msr):
    return msr.predict(CLEAN).probabilities


@pytest.mark.parametrize("form", [np.array, lambda maps: [*map(cloud_of, maps)]])
def test_a_furnished_room_is_read_as_the_person_alone(msr, form):
    found, alone = msr.preprocessor.read(form(FURNISHED)), msr.preprocessor.read(CLEAN)
    assert_allclose(found.counts, alone.counts, rtol=0.06)
    assert_allclose(found.rest.centre, alone.rest.centre, atol=40)
    assert found.rest.radius == pytest.approx(alone.rest.radius, rel=0.05)


def test_a_stray_pixel_and_a_walk_in_and_out_change_nothing(msr, clean):
    stray = CLEAN.copy()
    stray[0, 5, 5], stray[:, 20:28, 20:28] = 6000, 4500
    assert_allclose(msr.predict(stray).probabilities, clean, atol=1e-5)
    walked = np.concatenate([WALK, CLEAN, WALK[::-1]])
    assert_allclose(msr.predict(walked).probabilities, clean, atol=1e-5)


def test_a_walk_that_is_the_action_is_kept(msr):
    leaving = np.concatenate([CLEAN[:5], WALK[:0:-1].repeat(3, 0)])
    assert len(msr.preprocessor.read(leaving).counts) == len(leaving)


@pytest.fixture(scope="module")
def filmed_visit():
    """Six frames of the empty room, someone who walks in and waves, and six empty ones again."""
    entering = [ROOM.trace([person(x=x)]) for x in (1.0, 0.75, 0.5, 0.25)]
    nobody, action = [ROOM.trace([])] * 6, [*POSES, *POSES[::-1]] * 2
    figures = [*nobody, *entering, *[POSES[0]] * 8, *action, *nobody]
    return [*ROOM.film(figures)]


@pytest.fixture(scope="module")
def visit(filmed_visit):
    return [depth for depth, _ in filmed_visit]


def test_the_live_window_follows_someone_to_where_they_come_to_rest(msr, visit):
    observer = msr.preprocessor.observer(msr.checkpoint.profile)
    watcher = observer.watcher(memory=10)
    window = watcher.live_window()
    for frame in visit[:-6]:
        watcher.push(observer.clean(frame))
        watcher.judge()
        window.update()

    # The latest frame shows the body at rest, on which every cloud is to be centred.
    latest = window.clouds(window.window())[-1].numpy()
    radius = np.linalg.norm(CLOUDS[0] - CLOUDS[0].mean(0), axis=1).max()
    assert_allclose(latest.mean(0) * radius, 0, atol=40)


def test_a_stream_waits_for_someone_and_says_when_they_have_gone(msr, visit, filmed_visit):
    stream, alone = msr.stream(), msr.stream()
    answers = [stream.push(frame) for frame in visit]
    for answer in (*answers[:6], answers[-1]):
        assert (answer.label, answer.warnings) == (None, ("nobody is in view",))

    # The model is unsure of a drawn figure, so its labels are compared where it is surest.
    expected = [alone.push(depth * body) for depth, body in filmed_visit]
    surest = max(range(30, len(visit) - 6), key=lambda frame: expected[frame].probabilities.max())
    assert answers[surest].guess == expected[surest].guess
    assert answers[-7].state in ("action", "unknown")


def test_input_of_a_known_rate_is_resampled(msr):
    longer = np.concatenate([CLEAN, CLEAN])
    fast, expected = Model.load("msr", {"frame_rate": 60}), msr.predict(longer).probabilities
    assert_allclose(fast.predict(longer.repeat(4, 0)).probabilities, expected, atol=1e-5)
    assert Model.load("msr", {"frame_rate": 25}).preprocessor.clips.windows(60)[0, -1] == 50


def test_a_picture_of_another_size_has_the_same_field_of_view(msr):
    camera = msr.preprocessor.dataset.camera
    assert camera.fitted(640, 480) == (640, 480, 560, 560, 320, 240)
    with pytest.raises(InputError, match=r"must be \(frames, height, width\)"):
        msr.predict(CLEAN.transpose(1, 2, 0))
    other = Model.load("msr", {"camera": {"fx": 365}}).preprocessor.dataset.camera
    assert other.fitted(512, 424) == (512, 424, 365, 365, 256, 212)
    assert other.fitted(320, 240) == (320, 240, 365, 280, 160, 120)


@pytest.mark.parametrize("axes", ["realsense-ply", "ros", "blender"])
@pytest.mark.parametrize("given", [False, True])
def test_axes_are_given_or_settled_by_the_recording(msr, clean, axes, given):
    model = Model.load("msr", {"axes": axes, "frame_rate": 15}) if given else msr
    clouds = [cloud @ matrix_of(axes).T / 1000 for cloud in CLOUDS]
    assert_allclose(model.predict(clouds).probabilities, clean, atol=1e-3)


def test_a_body_head_down_or_behind_the_camera_is_refused_with_the_setting(msr, clean):
    kinect = [cloud * [-1, -1, 1] for cloud in CLOUDS]
    for refused in (lambda: msr.predict(kinect), lambda: msr.stream().push(kinect[0])):
        with pytest.raises(InputError, match=r"head down.*--data.dataset.axes kinect"):
            refused()
    described = Model.load("msr", {"axes": "kinect"})
    assert_allclose(described.predict(kinect).probabilities, clean, atol=1e-3)
    assert Model.load("msr", {"surely_upright": True}).predict(kinect).label
    with pytest.raises(InputError, match=r"behind.*axes realsense-ply --data.dataset.up=-y"):
        Model.load("msr", {"up": "y"}).predict([cloud * [1, -1, -1] for cloud in CLOUDS])
    with pytest.raises(InputError, match="axes is ros and up is z"):
        Model.load("msr", {"axes": "ros", "up": "z"})


def test_two_people_or_half_a_body_show_that_they_are_head_down(msr):
    pair = np.maximum(np.roll(CLEAN, 60, 2), np.roll(CLEAN, -60, 2))
    for depth, people in ((pair[:4], 2), (CLEAN[:4, :150], 1)):
        assert len(msr.predict([*map(cloud_of, depth)]).people) == people
        with pytest.raises(InputError, match="head down"):
            msr.predict([cloud_of(frame) * [-1, -1, 1] for frame in depth])


def test_a_recording_without_a_good_answer_gets_none_and_the_reason(cli):
    reasons = {
        "brief": (CLEAN[:2], "too short for a label"),
        "empty": ([depth for depth, _ in ROOM.film([ROOM.trace([])] * 4)], "nobody moves"),
        "lying": (
            [cloud[:5000, [1, 0, 2]] * [3, 0.5, 1] for cloud in CLOUDS],
            "as wide as it is tall. If",
        ),
        "unseen": (CLEAN * (np.arange(18) % 17 == 0)[:, None, None], "mostly unseen: 2 of its 18"),
    }
    Path("all").mkdir()
    for name, (frames, _) in reasons.items():
        np.save(f"all/{name}.npy", frames)
    outcome = cli("predict", "--ckpt_path=msr", "all", "--json")
    assert outcome.status == 1
    for line, (_, reason) in zip(outcome.out.splitlines(), reasons.values(), strict=True):
        assert json.loads(line)["label"] is None and reason in json.loads(line)["reason"]


@pytest.mark.parametrize(("frames", "is_told"), [(FURNISHED[:5], True), (CLEAN[:5], False)])
def test_detect_tells_of_a_room_in_which_nobody_moves(cli, frames, is_told):
    np.save("still.npy", frames)
    outcome = cli("detect", "--ckpt_path=msr", "still.npy")
    assert (outcome.status, outcome.out) == (0, "still.npy: no action\n")
    assert ("--data.dataset.empty_room" in outcome.err) == is_told


def write_rooms():
    for number, place in enumerate(["train/a", "train/b", "test/a", "test/b"]):
        Path("own", place).mkdir(parents=True)
        film = ROOM.film([*POSES[number:], POSES[0]], seed=number)
        np.save(f"own/{place}/take.npy", [depth for depth, _ in film])


def test_training_sees_the_people_within_a_users_box_or_else_the_whole_scene(tmp_path):
    def counts(**keys):
        about = {"name": "own", "folder": "", "instructions": "", **keys}
        data = PointCloudDataModule(about, root="own", cache_dir="cache")
        selection = data.select()
        return selection.open(selection.recordings("train")[0]).counts[:9]

    write_rooms()
    body = np.count_nonzero(CLEAN[:9], axis=(1, 2))
    assert_allclose(counts(), body, rtol=0.06)
    assert (counts(box=[[-3, 3], [-2, 0], [1, 5]]) < 0.6 * body).all()
    assert (counts(whole_scene=True) > 0.99 * FURNISHED[0].size).all()


def test_a_flag_changes_its_own_key_alone(cli):
    write_rooms()
    flags = ["--data.root=own", "--data.points=64", "--data.frames=2", "--trainer.max_epochs=1"]
    sensor = ["--data.dataset.depth_range=[1,3.5]", "--data.dataset.frame_rate=20"]
    assert cli("fit", "-c", "depth-folder.yaml", *flags, *sensor, "--run_dir=run").status == 0
    assert Checkpoint.read("run/last.ckpt").data["resample_to"] == 15  # the shipped model's
    dataset = Model.load("run/last.ckpt", {"camera": {"fx": 280}}).preprocessor.dataset
    assert (dataset.camera.fx, dataset.depth_range, dataset.frame_rate) == (280, [1, 3.5], 20)
