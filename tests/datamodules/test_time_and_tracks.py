"""Tables are read by their times and their people, however loosely their rows are numbered."""

import tracemalloc
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skeletons import MSR, UTD, V1, person

from datamodules import SkeletonDataModule, read_points, read_skeleton
from datamodules.description import DepthDescription, SkeletonDescription
from datamodules.errors import InputError
from datamodules.formats.source import file_source
from datamodules.formats.times import Clock, Resampler
from datamodules.settings import PointDataSettings, SkeletonDataSettings
from datamodules.skeletons.layouts import JOINTS
from datamodules.skeletons.tracks import pose_between

NAMELESS = {"name": "", "folder": "", "instructions": ""}
SKELETONS = SkeletonDataSettings(
    dataset=SkeletonDescription(**NAMELESS, layout=25)
).make_preprocessor()
POINTS = PointDataSettings(
    dataset=DepthDescription(**NAMELESS, unit=1, whole_scene=True)
).make_preprocessor()
ACTOR, PARTNER = person(1, frames=31), person(2, frames=31, x=1)
NOON = datetime(2024, 3, 9, 12)
BEFORE_MIDNIGHT = datetime(2024, 3, 9, 23, 59, 59, 500_000)

CLOCKS = {
    "time": lambda seconds: round(seconds, 4),
    "timestamp": lambda seconds: 1_700_000_000_000 + round(1e3 * seconds),
    "device_timestamp": lambda seconds: 512_000 + round(1e6 * seconds),
    "TimeStamp": lambda seconds: 1_700_000_000 * 10**9 + round(1e9 * seconds),
    "t (ms)": lambda seconds: round(1e3 * seconds, 2),
    "datetime": lambda seconds: (NOON + timedelta(seconds=seconds)).isoformat(" "),
    "Time": lambda seconds: f"{BEFORE_MIDNIGHT + timedelta(seconds=seconds):%d/%m/%Y %H:%M:%S.%f}",
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(rows, name="r.csv", between=","):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(between.join(map(str, row)) + "\n" for row in rows))
    return file_source(Path(), name)


def table(poses, names=None, parts="xyz", path="r.csv", **keys):
    """Save a row for each of the `poses`, after a cell for each of the `keys`."""
    names = names or [f"j{joint}" for joint in range(len(poses[0]))]
    header = [*keys, *(f"{name}_{part}" for name in names for part in parts)]
    rows = zip(*keys.values(), poses, strict=True)
    return saved([header, *([*cells, *np.ravel(pose)] for *cells, pose in rows)], path)


def classes_of(poses, **how):
    """Return a DataModule of two classes, whose recordings are the `poses` and their reverse."""
    table(poses, path="own/a/r.csv", **how)
    table(poses[::-1], path="own/b/r.csv", **how)
    return SkeletonDataModule("skeleton-folder", root="own", frames=4)


def first_pose(data):
    return data.select().open(data.catalogue.recordings[0]).xyz[0, 0]


def steady(seconds):
    """Return the poses at these times of someone whose arm moves evenly for one second."""
    return ACTOR[0] + np.multiply.outer(seconds, ACTOR[-1] - ACTOR[0])


# Time


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("rate", [10, 60])
def test_a_timed_table_is_resampled_to_the_models_rate(clock, rate):
    seconds = np.delete(np.arange(rate + 1) / rate, [3, 4, 7])
    timed = table(steady(seconds), **{clock: [CLOCKS[clock](time) for time in seconds]})
    assert read_skeleton(timed.path).shape == (1, len(seconds), 25, 3)
    expected = SKELETONS.read(steady(np.arange(31) / 30)).xyz
    assert_allclose(SKELETONS.read(timed).xyz, expected, atol=2e-3)


def test_dropped_frames_keep_their_numbers_and_are_bridged():
    kept = np.r_[0, 3:8, 12:20, 22, 25, 30]
    source = table(steady(kept / 30), frame=kept, time=kept / 30)
    assert np.isnan(read_skeleton(source.path)[0, 1]).all()
    assert_allclose(np.concatenate([*SKELETONS.each_frame(source)]), steady(np.r_[:31] / 30), 1e-4)


def test_a_clock_of_whole_seconds_is_spread_over_its_frames():
    source = table(person(frames=35), time=(np.arange(35) + 7) // 10)
    assert_allclose(np.diff(SKELETONS.clock(source).times), 0.1)


def test_the_clock_is_the_time_column_that_runs():
    source = table(ACTOR, start_time=["noon"] * 31, timestamp=100 * np.arange(31))
    assert_allclose(np.diff(SKELETONS.clock(source).times), 0.1)


def test_a_separator_of_thousands_is_not_taken_for_a_decimal_comma():
    source = table(ACTOR, time_ms=[f'"{1000 + 33 * frame:,}"' for frame in range(31)])
    with pytest.raises(InputError, match="separator of thousands"):
        SKELETONS.read(source)


def test_a_time_that_only_counts_the_frames_is_no_clock():
    assert SKELETONS.clock(table(ACTOR, time=range(31))).times is None


@pytest.mark.parametrize(
    ("last", "cause"), [(1.7e9, "its times span 1,700,000,000 s"), ("soon", "time holds soon")]
)
def test_a_time_that_cannot_be_is_refused(last, cause):
    with pytest.raises(InputError, match=cause):
        SKELETONS.read(table(ACTOR, time=[*np.arange(30) / 30, last]))


def test_a_stream_is_resampled_as_its_file_is():
    seconds = np.r_[np.random.default_rng(0).uniform(0.005, 0.2, 30), 3].cumsum()
    resampler = Resampler(30, pose_between)
    pushed = zip(ACTOR[:, None], seconds, strict=True)
    streamed = np.concatenate(
        [tick for frame, time in pushed for tick in resampler.push(frame, time)]
    )
    [piece] = SKELETONS.convert_untrimmed(table(ACTOR, time=seconds), None)
    assert_allclose(np.frombuffer(piece.content, "<f4"), streamed.ravel(), atol=1e-5)
    assert np.isnan(streamed[-30]).all()

    clock, ticks = Clock(seconds, 31, 30), range(len(streamed) + 1)
    assert list(map(resampler.frame_of_tick, ticks)) == list(map(clock.frame_of_tick, ticks))


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([1, 0.5], "0.5 s before"),
        ([1, None], "with every frame"),
        ([None, 1], "with every frame"),
        ([0, 33, 66], "in seconds"),
        ([np.nan], "a number of seconds"),
    ],
)
def test_a_streams_wrong_time_is_refused(times, cause):
    resampler = Resampler(30)
    for time in times[:-1]:
        resampler.push("frame", time)
    with pytest.raises(InputError, match=cause):
        resampler.push("frame", times[-1])


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        (lambda seconds: f"{1305031102 + seconds:.6f}", 13),
        (lambda seconds: f"depth_{1_700_000_000_000 + round(1000 * seconds)}", 13),
        (lambda seconds: f"{NOON + timedelta(seconds=seconds):%Y-%m-%d_%H-%M-%S-%f}", 13),
        (lambda seconds: f"frame{round(100 * seconds)}", 4),
    ],
)
def test_depth_frames_are_timed_by_their_names(name, frames):
    Path("take").mkdir()
    for seconds in (0, 0.1, 0.3, 0.4):
        depth = np.full((48, 64), 2 + round(10 * seconds), np.uint16)
        Image.fromarray(depth).save(f"take/{name(seconds)}.png")
    assert len(read_points("take")) == 4
    assert len(POINTS.read(file_source(Path(), "take")).counts) == frames


def test_the_table_of_a_ti_radar_is_read_with_its_clock():
    header = [
        "Frame #",
        "# Obj",
        "X",
        "Y",
        "Z",
        "Doppler",
        "Intensity",
        "y",
        "m",
        "d",
        "h",
        "m",
        "s",
    ]
    clouds = np.random.default_rng(0).uniform(1, 2, (5, 3, 3)).round(3)
    rows = [
        [frame, 3, *point, 0.1, 20, 2019, 7, 14, 22, 5, 58 + frame / 10]
        for frame, cloud in enumerate(clouds)
        for point in cloud
    ]
    source = saved([header, *rows])
    assert_allclose(read_points(source.path), clouds, rtol=1e-6)
    assert len(POINTS.read(source).counts) == 13


# Frames and people


@pytest.mark.parametrize(
    "numbers",
    [
        [0, 1, 2, 3, 4, 0, 1, 2],
        [65533, 65534, 65535, 0, 1, 2, 3, 4],
        [0, 1, 2, "", 4, 5, 6, 7],
        ["", 1, 2, 3, 4, 5, 6, ""],
        [40, 40, 42, 44, 46, 46, 48, 50],
    ],
)
@pytest.mark.parametrize("column", ["frame", "frame_nr", "time"])
def test_a_counter_that_restarts_wraps_or_repeats_keeps_the_frames_in_order(numbers, column):
    assert_allclose(read_skeleton(table(ACTOR[:8], **{column: numbers}).path), [ACTOR[:8]])


@pytest.mark.parametrize("column", ["frame", "Unnamed: 0"])
def test_rows_of_statistics_are_no_frames(column):
    source = table(ACTOR[:8], **{column: [*range(6), "Mean", "std"]})
    assert_allclose(read_skeleton(source.path), [ACTOR[:6]])


@pytest.mark.parametrize("column", ["subject_id", "pid", "side", "dancer"])
def test_any_column_that_tells_two_rows_of_a_time_apart_is_the_person(column):
    poses = np.stack([ACTOR, PARTNER], 1).reshape(62, 25, 3)
    keys = {"time": np.arange(62) // 2 / 30, "quality": np.arange(62), column: [*"ab" * 31]}
    assert_allclose(read_skeleton(table(poses, **keys).path), [ACTOR, PARTNER])


@pytest.mark.parametrize("frame", [0, 5])
def test_two_bodies_that_are_given_one_name_are_told_apart_by_position(frame):
    poses, names = np.stack([ACTOR, PARTNER], 1).reshape(62, 25, 3), ["Left", "Right"] * 31
    names[2 * frame + 1] = "Left"
    source = table(poses, frame=np.arange(62) // 2, hand=names)
    assert_allclose(read_skeleton(source.path), [ACTOR, PARTNER])


def test_neither_another_spelling_nor_a_frame_of_nobody_is_another_person():
    poses = ACTOR[:4].copy()
    poses[2] = np.nan
    source = table(poses, frame=range(4), hand=["Left", "left", "", "LEFT"])
    assert_allclose(read_skeleton(source.path), [poses])


def test_memory_goes_by_the_people_and_not_by_their_ids():
    pair = np.stack([person(1, frames=900), person(2, frames=900, x=1)])[:, :, :5]
    rows = np.arange(1800)
    ids = 2 * (rows // 6) + rows % 2
    source = table(pair.swapaxes(0, 1).reshape(1800, 5, 3), frame=rows // 2, track_id=ids)
    tracemalloc.start()
    people = read_skeleton(source.path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_allclose(people, pair)
    assert peak < 8e6  # a track for each of the 600 ids would take 32 MB


@pytest.mark.parametrize("column", ["movement", "task", "Event"])
def test_a_label_column_is_noticed_beside_one_that_is_constant(column):
    source = table(ACTOR, category=["sport"] * 31, **{column: ["a"] * 15 + ["b"] * 16})
    with pytest.raises(InputError, match="label column has 2 values"):
        SKELETONS.read(source)


# Joints


def test_scores_that_were_never_set_erase_no_hand():
    values = np.random.default_rng(0).uniform(0.2, 1, (4, 33 + 21, 4)).round(3)
    values[:, 33:, 3] = values[:, 25:33, 3] = 0
    values[0, 25:33, 3] = 0.01
    people = read_skeleton(table(values, parts=(*"xyz", "visibility")).path)
    assert np.flatnonzero(np.isnan(people).any((0, 1, 3))).tolist() == [*range(25, 33)]
    hand = table(values[:, 33:], parts=(*"xyz", "visibility"))
    assert_allclose(read_skeleton(hand.path)[0], values[:, 33:, :3], rtol=1e-6)


@pytest.mark.parametrize("has_row_per_joint", [False, True])
def test_holistic_is_read_without_its_face(has_row_per_joint):
    sizes = {"pose": 33, "face": 468, "left_hand": 21, "right_hand": 21}
    joints = [(part, index) for part, size in sizes.items() for index in range(size)]
    poses = np.random.default_rng(0).uniform(0.1, 1, (2, 543, 3)).round(3)
    source = table(poses, [f"{part}_{index}" for part, index in joints])
    if has_row_per_joint:
        rows = [[frame, *joints[j], *poses[frame, j]] for frame, j in np.ndindex(2, 543)]
        source = saved([["frame", "type", "landmark_index", *"xyz"], *rows])
    assert_allclose(read_skeleton(source.path)[0], np.delete(poses, np.s_[33:501], 1), rtol=1e-6)


def test_an_upper_body_in_pixels_is_kept_and_has_no_height_in_metres():
    poses = np.dstack([300 - 200 * ACTOR[:, :17, :2], np.tile(np.arange(17) < 7, (31, 1))])
    data = classes_of(poses, names=JOINTS["coco"], parts=("x", "y", "score"))
    assert len(data.catalogue.recordings) == 2
    assert not [warning for warning in data.select().warnings() if "unit" in warning]

    poses[:, 3:, 2] = 0
    data = classes_of(poses, names=JOINTS["coco"], parts=("x", "y", "score"))
    with pytest.raises(InputError, match="no frame shows more than 3 of its 17 joints"):
        data.select().require_recordings()


@pytest.mark.parametrize("down", [1, -1])
def test_numbered_mediapipe_landmarks_stand_upright(down):
    poses = np.random.default_rng(0).normal(0, 0.02, (8, 33, 3))
    poses[..., 1] += down * np.linspace(-0.7, 0.8, 33)
    pose = first_pose(classes_of(poses))
    assert pose[0, 1] > pose[-1, 1]


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_names_in_one_letter_case_keep_their_joints(case):
    names = ["HipCenter", "Spine", "ShoulderCenter", "Head"]
    names += ["".join(reversed(name.title().split())) for name in JOINTS["kinect_v1"][4:]]
    header = [case(name + axis) for name in names for axis in "XYZ"]
    tracks = SKELETONS.read_tracks(saved([header, *ACTOR[:, V1].reshape(31, -1)]))
    assert SKELETONS.discover_layout([saved([header, *tracks.xyz.reshape(31, -1)])]).layout == (
        "kinect_v1"
    )
    assert_allclose(tracks.xyz[0], ACTOR[:, V1])


NEAR = ACTOR * (0.1, 0.1, 0.3) + (0.3, 0.3, 0)  # its z looks like a confidence


def test_a_z_that_the_user_has_named_is_believed():
    with pytest.raises(InputError, match="like the confidences"):
        SKELETONS.read(NEAR)
    stated = SKELETONS.for_new_recordings({"columns": "(x y z)"})
    assert_allclose(stated.read(NEAR).xyz, SKELETONS.read(table(NEAR)).xyz, atol=1e-5)


@pytest.mark.parametrize("layout", [0, 25])
def test_third_values_are_judged_over_the_whole_data_set(layout):
    def recordings(*arrays):
        for label, array in zip("abc", arrays, strict=True):
            Path(f"own/{label}").mkdir(parents=True, exist_ok=True)
            np.save(f"own/{label}/r.npy", array)
        return SkeletonDataModule({"layout": layout}, root="own").catalogue.recordings

    assert len(recordings(ACTOR, PARTNER, NEAR)) == 3
    with pytest.raises(InputError, match=r"r.npy: its third values"):
        recordings(ACTOR, NEAR[::-1], NEAR)


@pytest.mark.parametrize(("layout", "is_learned"), [("utd", True), ("utd", False), (20, True)])
def test_unnamed_joints_in_another_order_are_refused(layout, is_learned):
    utd = SKELETONS.for_new_recordings({"layout": layout})
    profile = utd.profile_of([utd.read(ACTOR[:, UTD])]) if is_learned else {}
    utd.require_joint_order(PARTNER[:, UTD], profile)
    if layout == "utd":  # a model of numbered joints cannot go by their names
        utd.require_joint_order(table(ACTOR[:, MSR], JOINTS["msr"]), profile)

    shuffled = np.random.default_rng(0).permutation(UTD)
    for order, cause in ((MSR, "order of msr"), (V1, "of kinect_v1"), (shuffled, "as long")):
        with pytest.raises(InputError, match=cause):
            utd.require_joint_order(ACTOR[:, order], profile)


# Random recordings, in each form of table


def row_per_body(rng, people, clock, names):
    keys = [[clock[1][frame], f"p{body}"] for frame, body in np.ndindex(people.shape[1::-1])]
    poses = people.swapaxes(0, 1).reshape(len(keys), -1)
    rows = [[*key, *pose] for key, pose in zip(keys, poses, strict=True)]
    owner = rng.choice(["body", "Person ID", "track_id", "subject"])
    return [[clock[0], owner, *(f"{name}_{axis}" for name in names for axis in "xyz")]], rows


def row_per_joint(rng, people, clock, names):
    rows = [
        [clock[1][frame], body, names[joint], *people[body, frame, joint]]
        for body, frame, joint in np.ndindex(people.shape[:3])
    ]
    return [[clock[0], "person", "landmark", *"xyz"]], rows


def row_per_unnumbered_joint(rng, people, clock, names):
    rows = [
        [clock[1][frame], body, *people[body, frame, joint]]
        for frame, body, joint in np.ndindex(people.shape[1], len(people), len(names))
    ]
    return [[clock[0], "hand", *"xyz"]], rows


def cell_per_joint(rng, people, clock, names):
    _, rows = row_per_body(rng, np.nan_to_num(people), clock, names)
    cells = [[" ".join(map(str, xyz)) for xyz in np.reshape(row[2:], (-1, 3))] for row in rows]
    rows = [[*row[:2], *joints] for row, joints in zip(rows, cells, strict=True)]
    return [[clock[0], "body", *names]], rows


def deeplabcut(rng, people, clock, names):
    columns = [
        (f"id{body}", name, axis) for body in range(len(people)) for name in names for axis in "xyz"
    ]
    titles = ("individuals", "bodyparts", "coords")
    header = [[title, *row] for title, row in zip(titles, zip(*columns, strict=True), strict=True)]
    rows = [[frame, *people[:, frame].ravel()] for frame in range(people.shape[1])]
    return [["scorer", *["net"] * len(columns)], *header], rows


@pytest.mark.parametrize(
    "form", [row_per_body, row_per_joint, row_per_unnumbered_joint, cell_per_joint, deeplabcut]
)
def test_a_random_recording_is_read_back(form):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        count, frames, joints = rng.integers((1, 3, 3), (4, 12, 8))
        people = rng.uniform(-2, 2, (count, frames, joints, 3)).round(3)
        people[:, 1:][rng.random((count, frames - 1, joints)) < 0.1] = np.nan

        column = rng.choice(["frame", *CLOCKS])
        seconds = rng.uniform(0.02, 0.1, frames).cumsum().tolist()
        readings = range(7, 7 + frames) if column == "frame" else [*map(CLOCKS[column], seconds)]
        header, rows = form(rng, people, (column, readings), JOINTS["coco"][:joints])
        if form in (row_per_body, cell_per_joint):  # the first frame's rows give the people's order
            rows[count:] = [rows[index] for index in rng.permutation(range(count, len(rows)))]

        source = saved([*header, *rows], between=rng.choice([*",;\t"]))
        assert_array_equal(read_skeleton(source.path), people.astype(np.float32), f"seed {seed}")
