"""What pose tools, motion capture and cameras export: random recordings, written and read back."""

import json
import pickle
import sys
import zipfile
from dataclasses import replace
from functools import partial

import exports
import numpy as np
import pytest
from exports import depth_folder, saved
from own import depth_of, write_pngs
from skeletons import person

from datamodules import read_points, read_skeleton
from datamodules.description import DepthDescription, SkeletonDescription, built_in
from datamodules.errors import InputError
from datamodules.formats.source import file_source
from datamodules.scene.axes import turned
from datamodules.skeletons.layouts import JOINTS, bones, mapping, recognised
from datamodules.validation import validated

SEEDS = range(4)
SKELETONS = validated(SkeletonDescription, built_in("skeleton-folder", "skeleton"))
DEPTH = built_in("depth-folder", "point_cloud")


def random_people(rng, joints, axes, most=3):
    """People who stand apart. Some joints are unseen, and nobody is in one frame."""
    count, frames = rng.integers(1, most + 1), rng.integers(6, 14)
    people = rng.uniform(0.05, 0.2, (count, 1, joints, axes)) * (1, 4, 1)[:axes]
    people = people + rng.normal(0, 0.002, (count, frames, joints, axes))
    people[..., 0] += 0.3 * np.arange(count)[:, None, None]
    people[rng.random(people.shape[:3]) < 0.05] = np.nan
    people[:, rng.integers(1, frames - 1)] = np.nan
    if count > 1:
        people[-1, :2] = np.nan  # the last comes late
    return people.round(5)


def assert_same(path, people, atol=1e-5):
    flat = np.where(np.isnan(people[..., :1]), np.nan, 0)
    expected = np.concatenate([people, flat], -1)[..., :3]
    np.testing.assert_allclose(read_skeleton(path), expected, atol=atol)


def tracks_in(path):
    return SKELETONS.reader.read(file_source(path.parent, path.name))


def standing(up="y"):
    """(1, frames, 25, 3) in metres, with the feet on the floor."""
    body = person()[None] + (0, 0.92, 0)
    return body if up == "y" else body[..., [0, 2, 1]] * (-1, 1, 1)


POSE_FORMS = {  # the writer, and its joints and axes
    "openpose-25": (exports.openpose, 25, 2),
    "openpose-18": (exports.openpose, 18, 2),
    "openpose-3d": (exports.openpose, 25, 3),
    "openpose-hands": (partial(exports.openpose, hands=True), 67, 2),
    "alphapose": (exports.alphapose, 17, 2),
    "alphapose-tracked": (partial(exports.alphapose, tracked=True), 26, 2),
    "mmpose-demo": (partial(exports.mmpose, names=list("abcdefghijkl")), 12, 2),
    "mmpose-inferencer": (exports.mmpose, 133, 2),
    "mmpose-3d": (exports.mmpose, 17, 3),
    "mmpose-pictures": (exports.mmpose_pictures, 17, 2),
    "azure": (exports.azure, 32, 3),
}
MARKER_FORMS = {
    "trc": exports.trc,
    "vicon": exports.vicon,
    "vicon-plates-last": partial(exports.vicon, plates_first=False),
    "vicon-workbook": lambda path, people: exports.xlsx(path, take=exports.vicon_rows(people)),
    "c3d": exports.c3d,
    "c3d-analog": partial(exports.c3d, analog=1, rate=59.94),
    "c3d-integers": partial(exports.c3d, scale=4e-5, analog=3),
    "pyskl": lambda path, people: exports.pyskl(path, {"take": people}),
}


@pytest.mark.parametrize("form", POSE_FORMS)
def test_a_pose_tool_s_json_is_read_back(tmp_path, form):
    write, joints, axes = POSE_FORMS[form]
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        people = random_people(rng, joints, axes)
        assert_same(write(tmp_path / str(seed), people, rng), people)


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("confidence", [False, True])
@pytest.mark.parametrize("scores", [False, True])
def test_ultralytics_text_is_read_back(tmp_path, scores, confidence, tracked):
    for joints in (12, 14, 17, 21):
        rng = np.random.default_rng(joints)
        people = random_people(rng, joints, 2)
        people[:, :1] = np.nan  # so the first frame has no file
        folder = exports.ultralytics(
            tmp_path / str(joints), people, None, scores, confidence, tracked
        )
        saved(folder / "classes.txt", "person")
        assert_same(folder, people)


def test_ultralytics_lines_in_a_run_s_labels_may_lack_their_track_id(tmp_path):
    people = random_people(np.random.default_rng(0), 17, 2)
    exports.ultralytics(tmp_path / "labels", people, confidence=True, tracked=True)
    exports.ultralytics(tmp_path / "labels", people[:, :1], confidence=True)
    assert_same(tmp_path, people)


@pytest.mark.parametrize("form", MARKER_FORMS)
def test_markers_are_read_back(tmp_path, form):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        people = random_people(rng, rng.integers(5, 40), 3)
        assert_same(MARKER_FORMS[form](tmp_path / str(seed), people), people, atol=3e-5)


def test_bvh_is_read_back_in_any_order_of_rotations_and_with_position_channels(tmp_path):
    for seed in range(10):
        path, places = exports.random_bvh(tmp_path / str(seed), np.random.default_rng(seed))
        assert_same(path, places[None], atol=1e-4)


def test_a_bvh_root_at_the_origin_is_seen_and_position_channels_may_be_changes(tmp_path):
    text = "HIERARCHY ROOT Hips { OFFSET 0 0 0 CHANNELS 1 Zrotation JOINT Head { OFFSET 0 50 0 "
    text += "CHANNELS 1 Yposition } } MOTION Frames: 2 Frame Time: .01\n0 1\n90 2"
    expected = [[[0, 0, 0], [0, 51, 0]], [[0, 0, 0], [-52, 0, 0]]]
    assert_same(saved(tmp_path / "a.bvh", text), np.array([expected], float))


def test_a_workbook_is_read_back_from_the_one_sheet_that_has_coordinates(tmp_path):
    for seed in SEEDS:
        people = random_people(np.random.default_rng(seed), 17, 3, most=1)
        rows = [["", *row] for row in [["Take 3"], [], *exports.frame_rows(people[0])]]
        assert_same(exports.xlsx(tmp_path / "a", notes=[["age", 31]], take=rows, blank=[]), people)

    with pytest.raises(InputError, match="the sheets one, two"):
        read_skeleton(exports.xlsx(tmp_path / "a", one=rows, two=rows))


def test_a_workbook_may_hold_points(tmp_path):
    rows = [["frame", *"xyz"], [0, 1, 2, 3], [0, 4, 5, 6], [1, 7, 8, 9]]
    clouds = read_points(exports.xlsx(tmp_path / "radar", points=rows))
    assert [cloud.tolist() for cloud in clouds] == [[[1, 2, 3], [4, 5, 6]], [[7, 8, 9]]]


def test_pyskl_s_detections_in_2d_are_followed_from_slot_to_slot(tmp_path):
    people = random_people(np.random.default_rng(2), 17, 2)
    shuffled = np.concatenate([people[:, :4], np.roll(people[:, 4:], 1, 0)], 1)
    path = exports.pyskl(tmp_path / "own", {"wave/1": shuffled, "wave/2": people[:1]})
    assert len(people) == 3
    assert_same(path / "wave_1", people)
    with pytest.raises(InputError, match=r"2 recordings, such as .*own.pkl/wave_1"):
        read_skeleton(path)


# What a file says about itself


@pytest.mark.parametrize(
    ("write", "unit"),
    [
        (partial(exports.trc, unit="cm"), 0.01),
        (exports.vicon, 0.001),
        (partial(exports.c3d, unit="m"), 1),
        (partial(exports.c3d, Y_SCREEN=["+Y"]), 0.001),  # as libraries write it, whatever is up
    ],
)
@pytest.mark.parametrize("up", ["y", "z"])
def test_markers_bring_their_unit_rate_names_and_axes(tmp_path, write, unit, up):
    names = JOINTS["kinect_v2"]
    tracks = tracks_in(write(tmp_path / "a", standing(up) / unit, names=names, rate=100))
    assert (tracks.unit, tracks.layout) == (unit, names)
    np.testing.assert_allclose(np.diff(tracks.times), 0.01, atol=1e-6)
    head, pelvis = turned(tracks.xyz[0, 0], tracks.axes)[[3, 0]] * unit
    np.testing.assert_allclose(head - pelvis, (0, -0.75, 0), atol=0.03)


@pytest.mark.parametrize("screen", ["+Y", "-Z", "+X"])
def test_c3d_says_what_is_up_where_no_floor_shows_it(tmp_path, screen):
    tracks = tracks_in(exports.c3d(tmp_path / "a", person()[None], Y_SCREEN=[screen]))
    up = np.eye(3)[["XYZ".index(screen[1])]] * int(f"{screen[0]}1")
    assert turned(up, tracks.axes).tolist() == [[0, -1, 0]]


def test_a_model_s_angles_and_unlabelled_markers_are_no_joints(tmp_path):
    names = ["LASI", "KneeAngles", "*2", "RASI", "RASI"]
    path = exports.c3d(tmp_path / "a", standing()[:, :, :5], names, ANGLES=["Actor 0:KneeAngles"])
    assert tracks_in(path).layout == ["LASI", "RASI", "RASI (2)"]
    assert mapping(["LASI", "RASI"], ["Anna:RASI", "Anna:LASI"]) == [1, 0]


def test_azure_kinect_brings_its_unit_times_and_axes_and_maps_to_the_other_kinects(tmp_path):
    tracks = tracks_in(exports.azure(tmp_path / "a", np.ones((1, 4, 32, 3)), rate=5))
    assert (tracks.unit, tracks.axes) == (0.001, "azure-kinect")
    np.testing.assert_allclose(np.diff(tracks.times), 0.2)

    assert recognised(tracks.layout) == "azure_kinect"
    assert mapping(tracks.layout, "azure_kinect") == list(range(32))
    in_v2 = [tracks.layout[index] for index in mapping(tracks.layout, "kinect_v2")]
    assert in_v2[:5] == ["PELVIS", "SPINE_NAVEL", "NECK", "HEAD", "SHOULDER_LEFT"]
    assert in_v2[20:23] == ["SPINE_CHEST", "HANDTIP_LEFT", "THUMB_LEFT"]
    assert len(bones("azure_kinect")) == 31


def test_an_array_in_azure_kinect_s_layout_has_y_down():
    assert replace(SKELETONS, layout="azure_kinect").upright(np.ones(3))[1] == -1


def test_openpose_with_hands_maps_to_its_body(tmp_path):
    folder = exports.openpose(tmp_path / "a", np.ones((1, 2, 67, 2)), hands=True)
    assert mapping(tracks_in(folder).layout, "openpose_25") == list(range(25))


# Depth


def in_metres(depth, dtype=np.float32, background=0):
    return np.where(depth > 0, depth / 1000, background).astype(dtype)


DEPTH_FORMS = {
    "pgm": (".pgm", exports.pgm),
    "pgm-13-bits": (".pgm", partial(exports.pgm, maximum=8191)),
    "pgm-plain": (".pgm", partial(exports.pgm, maximum=10000, plain=True)),
    "tiff": (".tif", exports.tiff),
    "tiff-big-endian": (".TIFF", partial(exports.tiff, order=">")),
    "tiff-int32": (".tif", lambda depth: exports.tiff(depth.astype(np.int32))),
    "tiff-float": (".tif", lambda depth: exports.tiff(depth.astype(np.float32))),
    "tiff-metres": (".tif", lambda depth: exports.tiff(in_metres(depth, background=np.nan))),
    "exr-millimetres": (".exr", lambda depth: exports.exr({"Y": depth.astype(np.float32)})),
    "exr-half": (".exr", lambda depth: exports.exr({"R": in_metres(depth, np.float16, 65504)})),
    "exr-grey": (".exr", lambda depth: exports.exr(dict.fromkeys("RGB", in_metres(depth)))),
    "exr-rendered": (
        ".exr",
        lambda depth: exports.exr(
            {"R": in_metres(depth / 2), "View.Depth.Z": in_metres(depth, background=1000)}
        ),
    ),
}


def depth_in(folder, **settings):
    reader = validated(DepthDescription, DEPTH | settings).reader
    with reader.open(file_source(folder.parent, folder.name)) as frames:
        return np.nan_to_num(list(frames))


@pytest.mark.parametrize("form", DEPTH_FORMS)
def test_depth_is_read_back_in_the_default_unit(tmp_path, form):
    suffix, encode = DEPTH_FORMS[form]
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        depth = rng.integers(400, 4000, (11, *rng.integers(16, 24, 2)), np.uint16)
        depth[rng.random(depth.shape) < 0.7] = 0
        folder = depth_folder(tmp_path / str(seed), suffix, map(encode, depth))
        np.testing.assert_allclose(depth_in(folder), depth, atol=1 if "half" in form else 1e-3)


def test_depth_in_metres_stays_so_if_that_is_the_unit_or_the_file_s_own_is_asked_for(tmp_path):
    metres = in_metres(depth_of(frames=2))
    folder = depth_folder(tmp_path / "a", ".tif", map(exports.tiff, metres))
    np.testing.assert_array_equal(depth_in(folder, unit=1), metres)
    assert read_points(folder)[0][:, 2].max() == metres[0].max()


RAMP = np.arange(1000, 1400, dtype=np.uint16).reshape(20, 20)


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        (".pgm", exports.pgm(RAMP.byteswap()), "low bytes come first"),
        (".pgm", b"P5 20 20 255 " + bytes(400), "8-bit"),
        (".pgm", b"P5 9000 9000 65535 " + bytes(400), "the limit is 4096"),
        (".pgm", exports.pgm(RAMP)[:-9], "truncated"),
        (".tif", exports.tiff(RAMP.astype(float)), "not one channel of uint16"),
        (".exr", exports.exr({"R": in_metres(RAMP), "G": in_metres(RAMP.T)}), "G, R differ"),
        (".exr", exports.exr({"Z": in_metres(RAMP)})[:-9], "truncated"),
    ],
    ids=range(7),
)
def test_a_picture_that_is_no_depth_is_refused(tmp_path, capsys, suffix, content, cause):
    with pytest.raises(InputError, match=f"0{suffix}: .*{cause}"):
        read_points(depth_folder(tmp_path, suffix, [content] * 2))
    assert not capsys.readouterr().out


# Refusals


@pytest.mark.parametrize("form", ["alphapose", "azure", "trc", "c3d", "pyskl", "bvh", "xlsx"])
def test_a_truncated_file_is_refused_by_name(tmp_path, form):
    rng = np.random.default_rng(0)
    if form == "bvh":
        path, _ = exports.random_bvh(tmp_path / "a", rng)
    elif form == "xlsx":
        path = exports.xlsx(tmp_path / "a", take=exports.frame_rows(person()))
    else:
        write, joints, axes = POSE_FORMS.get(form) or (MARKER_FORMS[form], 60, 3)
        path = write(tmp_path / "a", random_people(rng, joints, axes))

    content = path.read_bytes()
    for share in (0.01, 0.2, 0.5, 0.9):
        cut = saved(tmp_path / f"{share}{path.suffix}", content[: int(share * len(content))])
        with pytest.raises(InputError, match=f"{cut.name}: .{{10,160}}$"):
            read_skeleton(cut)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.fbx", "x", ".fbx is not one of the formats .*docs/extending.md"),
        ("a.json", '{"fps": 30}', "not the JSON of OpenPose.*docs/extending.md"),
        ("a.json", '{"people": []}', "one frame. Give the folder"),
        ("a.json", '[{"image_id": 1, "keypoints": [1, 2]}]', "does not hold whole keypoints"),
        ("a.json", '{"frames": [{"bodies": [{}]}]}', "lacks the key 'joint_positions'"),
        ("a.json", "[]".encode("utf-16"), "not UTF-8 text but UTF-16"),
        ("a.csv", "Devices\n1000\n1,0,2,3", "Export Trajectories"),
        ("a.bvh", "ROOT a { } MOTION Frames: 2000000 Frame Time: 1", "the limit is 1,000,000"),
        ("a.pkl", pickle.dumps({"annotations": [print]}), "only arrays and plain data"),
    ],
    ids=range(9),
)
def test_a_file_that_is_no_recording_is_refused_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*({cause})"):
        read_skeleton(saved(tmp_path / name, content))


@pytest.mark.parametrize("stray", ["other_1.txt", "take3_1.txt", "take2_01.txt"])
def test_a_folder_with_the_frames_of_several_videos_is_refused(tmp_path, stray):
    exports.ultralytics(tmp_path, random_people(np.random.default_rng(0), 17, 2))
    saved(tmp_path / stray, (tmp_path / "take2_1.txt").read_bytes())
    with pytest.raises(InputError, match="Give each video a folder"):
        read_skeleton(tmp_path)


def test_a_folder_s_damaged_frame_is_named(tmp_path):
    folder = exports.openpose(tmp_path, np.ones((1, 4, 25, 2)))
    saved(folder / "cam2_000000000000_keypoints.json", '{"version": 1.3, "peo')
    with pytest.raises(InputError, match=r"cam2_000000000000_keypoints.json: truncated"):
        read_skeleton(folder)


def test_a_workbook_past_the_limits_is_refused(tmp_path):
    path = exports.xlsx(tmp_path / "a", take=[["x", "y"]])
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    far = b'<row r="1000"><c r="XFD1000"><v>1</v></c></row></sheetData>'
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"</sheetData>", far))
    with pytest.raises(InputError, match="10,000,000 cells"):
        read_skeleton(path)


def test_a_missing_library_names_the_extra_and_is_not_cached_as_a_fault(cli, tmp_path, monkeypatch):
    for label in ("wave", "clap"):
        for take in range(2):
            exports.c3d(
                tmp_path / "data" / label / str(take), person(len(label), take)[None] + take
            )
    prepare = ["prepare", "-c", "skeleton-folder.yaml", "--data.root", tmp_path / "data"]
    prepare += ["--data.dataset.layout", 25]
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "c3d", None)
        cli(*prepare).refused(".c3d", "motion-pde[formats]")
    assert cli(*prepare).status == 0


# Through the commands


def pictured(body):
    return body[None, :, :, :2] * (0.4, -0.4) + 0.5 + body[None, :, :, 2:] / 9 - 0.3


AS_AZURE = [0, 1, 20, 2, 20, 4, 5, 6, 7, 21, 22, 20, 8, 9, 10, 11, 23, 24, *range(12, 20), *[3] * 6]
EXPORTERS = {
    "openpose": lambda path, body: exports.openpose(path, 900 * pictured(body)),
    "ultralytics": lambda path, body: exports.ultralytics(
        path / "labels", pictured(body)[:, :, :17]
    ),
    "mmpose": lambda path, body: exports.mmpose(path, 900 * pictured(body)),
    "c3d": lambda path, body: exports.c3d(path, 1000 * body[None, ..., [0, 2, 1]], rate=60),
    "xlsx": lambda path, body: exports.xlsx(path, take=exports.frame_rows(body)),
}


def write_set(root, write):
    for action, label in enumerate(("right", "left"), 1):
        for subject, split in enumerate(("train", "train", "test"), 1):
            write(root / split / label / f"take{subject}", person(action, subject, frames=12))
    return root


@pytest.mark.parametrize("form", EXPORTERS)
def test_prepare_finds_the_exports_among_notes_and_settings(cli, tmp_path, form):
    root = write_set(tmp_path, EXPORTERS[form])
    saved(root / "train/left/camera1.json", '{"fx": 500, "people": ["anna"]}')
    saved(root / "train/left/scaler.pkl", pickle.dumps({"min_samples_split": 2}))
    exports.xlsx(root / "train/left/subjects", people=[["name", "age"], ["anna", 31]])
    outcome = cli("prepare", "-c", "skeleton-folder.yaml", "--data.root", root, "--json")
    assert outcome.json == outcome.json | {"train": 4, "test": 2, "left_out": []}
    assert "Warning" not in outcome.err


def fit(cli, root, run):
    flags = ["--data.root", root, "--run_dir", run, "--trainer.max_epochs=2", "--data.frames=8"]
    outcome = cli("fit", "-c", "skeleton-folder.yaml", "-c", "finetune.yaml", *flags)
    assert outcome.status == 0, outcome.err
    return run / "last.ckpt"


def predictions(cli, checkpoint, *paths):
    outcome = cli("predict", "--ckpt_path", checkpoint, "--json", *paths)
    assert outcome.status == 0, outcome.err
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_a_model_sees_one_recording_alike_in_any_unit_and_axes(cli, tmp_path):
    names = JOINTS["kinect_v2"]
    root = write_set(tmp_path / "data", lambda path, body: exports.trc(path, body[None], names))
    paths = [
        exports.trc(tmp_path / "a", standing(), names),
        exports.c3d(tmp_path / "b", 1000 * standing("z")[:, :, ::-1], names[::-1]),
        exports.vicon(tmp_path / "c", 1000 * standing("z"), names=names),
        exports.azure(tmp_path / "d", standing()[:, :, AS_AZURE] * (-1000, -1000, 1000)),
    ]
    found = predictions(cli, fit(cli, root, tmp_path / "run"), *paths)
    assert len(found) == 4 and np.ptp([each["probability"] for each in found]) < 1e-4


def test_depth_in_metres_is_labelled_as_the_same_in_millimetres(cli, tmp_path):
    depth = depth_of(frames=8)
    millimetres = write_pngs(tmp_path / "png", depth)
    metres = depth_folder(
        tmp_path / "exr", ".exr", [exports.exr({"Z": z}) for z in in_metres(depth)]
    )
    one, other = predictions(cli, "msr", "--data.dataset.unit=0.001", millimetres, metres)
    assert one | {"path": ""} == other | {"path": ""}


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ({"xsub_train": ["a", "b"], "xview_val": ["b"]}, "in the splits xsub_train, xview_val"),
        ({"train": ["a"], "val": []}, "in no split"),
    ],
)
def test_a_pyskl_recording_must_be_on_one_side(cli, tmp_path, split, cause):
    recordings = dict.fromkeys("ab", person()[None])
    path = exports.pyskl(tmp_path / "own", recordings, {"a": 0, "b": 1}, split)
    cli("prepare", "-c", "skeleton-folder.yaml", "--data.root", path).refused("own.pkl/b", cause)


def test_a_pyskl_pickle_is_a_data_set_with_its_labels_and_split(cli, tmp_path):
    recordings = {f"clip{n}": 900 * pictured(person(n % 2 + 1, n))[:, :, :17] for n in range(6)}
    labels = {name: n % 2 for n, name in enumerate(recordings)}
    split = {"train": list(recordings)[:4], "val": list(recordings)[4:]}
    path = exports.pyskl(tmp_path / "own", recordings, labels, split)

    checkpoint = fit(cli, path, tmp_path / "run")
    assert json.loads((tmp_path / "run/result.json").read_text())["recordings"] == 2
    found = predictions(cli, checkpoint, path)
    assert [each["path"] for each in found] == [str(path / name) for name in recordings]
    assert {each["label"] for each in found} <= {"0", "1", None}
