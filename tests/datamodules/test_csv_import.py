"""Tables and arrays as people's tools export them."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from own import joints_of, ply
from skeletons import person

from datamodules import SkeletonDataModule, read_points, read_skeleton
from datamodules.errors import InputError
from datamodules.formats.skeleton import SkeletonReader
from datamodules.formats.source import file_source
from datamodules.skeletons.layouts import JOINTS

rng = np.random.default_rng(0)
XYZ = rng.uniform(0.1, 0.9, (6, 12, 3)).round(4)  # as MediaPipe gives them
SCORED = np.dstack([XYZ, rng.uniform(0.5, 1, (6, 12)).round(2)])
CLOUD = rng.normal(size=(9, 3)).round(3)
COCO = [name.replace(" ", "_") for name in JOINTS["coco"]]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(rows, name="r.csv", between=","):
    with open(name, "w", encoding="utf-8") as file:  # noqa: PTH123
        file.writelines(between.join(map(str, row)) + "\n" for row in rows)
    return name


def wide(values, names, parts="xyz"):
    return [[f"{n}_{p}" for n in names for p in parts], *values.reshape(len(values), -1).tolist()]


@pytest.mark.parametrize(("name", "between"), [("r.csv", ","), ("r.tsv", "\t"), ("r.txt", "  ")])
def test_a_row_for_each_landmark_in_any_order(name, between):
    rows = [[f, j, *SCORED[f, j]] for f, j in rng.permutation([*np.ndindex(6, 12)])]
    path = saved([["frame", "landmark", *"xyz", "visibility"], *rows], name, between)
    assert_allclose(read_skeleton(path)[0], XYZ)


def test_a_row_for_each_body_of_whom_one_leaves():
    header, *rows = wide(XYZ, range(12))
    both = [[f, body, *np.add(rows[f], body)] for f in range(6) for body in ((7, 8), (8, 7))[f % 2]]
    people = read_skeleton(saved([["Frame", "Body ID", *header], *both[:-1]]))
    assert_allclose(people[1], XYZ + 8)
    assert_allclose(people[0, :5], XYZ[:5] + 7)
    assert np.isnan(people[0, 5]).all()
    with pytest.raises(InputError, match="Add a column body"):
        read_skeleton(saved([["frame", *header], *([f, *rest] for f, _, *rest in both)]))


@pytest.mark.parametrize("cell", ["{} {} {}", '"({}, {}, {})"'])
def test_a_cell_for_each_joint_and_a_label_that_is_not_dropped_in_silence(cell):
    rows = [[*(cell.format(*joint) for joint in pose), f // 3] for f, pose in enumerate(XYZ)]
    assert_allclose(read_skeleton(saved([[*"ABCDEFGHIJKL"], *rows], between=";"))[0], XYZ)
    for action in ("a", "b"):
        saved([[*"ABCDEFGHIJKL"], *rows], f"{action}.csv", ";")
    saved([["path", "label"], ["a.csv", "a"], ["b", "b"]], "labels.csv")
    with pytest.raises(InputError, match=r"a.csv: its label column has the values 0, 1.*start"):
        SkeletonDataModule("skeleton-folder", root=".").select().require_recordings()


@pytest.mark.parametrize("name", ["Labels", "activity_label", "exercise type", "ground_truth"])
def test_a_label_column_is_known_under_its_usual_names(name):
    header, *rows = wide(XYZ, range(12))
    rows = [[*row, "ab"[f // 3], f / 10] for f, row in enumerate(rows)]
    path = saved([[*header, name, "class_probability"], *rows])
    assert SkeletonReader().read(file_source(Path(), path)).labels == ("a", "b")


def test_a_quaternion_under_a_title_is_no_joint():
    titles = [["", *["Wand"] * 7, *["Tip"] * 3], ["", *["Rotation"] * 4, *["Position"] * 6]]
    rows = [[f, 0, 0.6, 0, 0.8, *pose[:2].ravel()] for f, pose in enumerate(XYZ)]
    path = saved([["Version", 1.21], *titles, ["Frame", *"XYZWXYZXYZ"], *rows])
    assert_allclose(read_skeleton(path)[0], XYZ[:, :2])


def test_keypoints_are_2d_and_one_without_a_score_is_unseen():
    values = np.dstack([500 * XYZ[..., :2], SCORED[..., 3]])
    values[2, 3] = 0
    expected = values * (1, 1, 0)
    expected[2, 3] = np.nan
    np.save("scored.npy", values)
    np.save("flat.npy", values[..., :2])
    assert_allclose(read_skeleton(saved(wide(values, COCO[:12], ("x", "y", "score"))))[0], expected)
    assert_allclose(read_skeleton("scored.npy", {"columns": "(x y score)"})[0], expected)
    assert_allclose(read_skeleton("flat.npy")[0], expected)


@pytest.mark.parametrize(
    ("rows", "setting"),
    [
        (XYZ.reshape(6, -1) + np.tile([0, 1, -1], 12), "(x y z)"),
        (np.c_[33 * np.arange(6), (SCORED + (0, 1, 2, 0)).reshape(6, -1)], "skip (x y z score)"),  # noqa: RUF005
    ],
)
def test_joints_are_never_guessed_from_a_width_and_the_refusal_gives_the_setting(rows, setting):
    np.save("r.npy", rows)
    for path in ("r.npy", saved(rows), saved([range(rows.shape[1]), *rows], "numbered.csv")):
        with pytest.raises(InputError) as refusal:
            read_skeleton(path)
        assert f'--data.dataset.columns "{setting}"' in str(refusal.value)
        moved = read_skeleton(path, {"columns": setting})[0] - XYZ
        assert_allclose(moved, np.broadcast_to(moved[0, 0].round(), XYZ.shape), atol=1e-5)
    with pytest.raises(InputError, match="does not fit"):
        read_skeleton("r.csv", {"columns": "time skip (x y z score)"})
    with pytest.raises(InputError, match="has the word w"):
        read_skeleton("r.csv", {"columns": "(x y w)"})


def test_a_depth_cameras_joints_show_themselves_even_after_a_frame_number():
    rows = np.c_[188 + 2 * np.arange(20), person().reshape(20, -1)]
    assert_allclose(read_skeleton(saved(rows, "r.txt", "  "))[0], person())


def test_a_cut_row_and_an_open_quote_are_refused():
    rows = wide(XYZ, range(12))
    with pytest.raises(InputError, match="line 4 has 35 values, not 36"):
        read_skeleton(saved([*rows[:3], rows[3][1:], *rows[4:]]))
    with pytest.raises(InputError, match="line 3 has a quote"):
        read_skeleton(saved([*rows[:2], ['"1', *rows[2][1:]], *rows[3:]]))


def folder_of(tmp_path, tables):
    for place, rows in enumerate(tables):
        (tmp_path / f"own/class{place}").mkdir(parents=True)
        saved(rows, f"own/class{place}/r.csv")
    return SkeletonDataModule("skeleton-folder", root="own", frames=4)


def test_named_joints_go_by_name(tmp_path):
    names, order, xyz = (
        np.array(["hip", "spine", "neck", "head", "hand"]),
        [4, 0, 2, 1, 3],
        joints_of(),
    )
    data = folder_of(tmp_path, [wide(xyz, names), wide(xyz[:, order], np.char.upper(names[order]))])
    first, second = (data.select().open(recording).xyz for recording in data.catalogue.recordings)
    assert data.settings.dataset.layout == names.tolist()
    assert_allclose(first, second, atol=1e-6)
    saved(wide(xyz, [*names[:4], "tail"]), "own/class1/r.csv")
    with pytest.raises(InputError, match="lacks these joints of the model's layout: hand"):
        SkeletonDataModule("skeleton-folder", root="own").select().require_recordings()


@pytest.mark.parametrize("down", [1, -1])
def test_a_known_layout_is_recognised_and_set_upright_and_2d_stays_2d(tmp_path, down):
    heights = down * np.linspace(100, 400, 17)  # from the nose to the ankles
    bodies = [
        np.dstack([rng.normal(300, 9, (8, 17)), heights + rng.normal(0, 2, (8, 17))]) for _ in "ab"
    ]
    data = folder_of(tmp_path, [wide(body[:, ::-1], COCO[::-1], "xy") for body in bodies])
    assert data.settings.dataset.layout == "coco" and len(data.settings.dataset.connections) == 16
    pose = data.select().open(data.catalogue.recordings[0]).xyz[0, 0]
    assert pose[0, 1] > pose[-1, 1]
    assert not next(iter(data.train_dataloader()))["clips"][..., 2].any()


def test_a_row_for_each_radar_point():
    rows = [[f, *point, 0.1] for f, point in zip([10] * 4 + [9] * 5, CLOUD, strict=True)]
    first, second = read_points(saved([["frame", *"xyz", "doppler"], *rows]))
    assert_allclose(np.r_[second, first], CLOUD)
    assert len(read_points(saved(rows, "bare.txt", " "), {"columns": "frame x y z skip"})) == 2


def test_valid_clouds_of_unusual_form(tmp_path):
    empty_face = b"element face 0\nelement camera 1\nproperty float view\nend_header"
    rows = ["  ".join(map(str, point)) for point in CLOUD]
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 9\nPOINTS 9\nDATA ascii\n"
    files = {
        "a.ply": ply(CLOUD).replace(b"end_header", empty_face) + bytes(4),
        "b.ply": ply(CLOUD, "ascii").replace(b" 7.0\n", b"\n7.0 \n"),
        "c.pcd": (header + "\n".join(rows)).encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert_allclose(read_points(name), [CLOUD], rtol=1e-6)
    (tmp_path / "d.bin").write_bytes(CLOUD.astype("f4").tobytes())
    with pytest.raises(InputError, match=r"d.bin: it holds bare float32"):
        read_points("d.bin")


def test_labels_with_odd_spaces_and_missing_values(tmp_path):
    for take in range(5):
        np.save(f"{take}.npy", joints_of(trial=take))
    labels = ["a\N{NO-BREAK SPACE} b", "a  b", "none", "NA", "#N/A"]
    saved([["path", "label"], *enumerate(labels)], "labels.csv")
    data = SkeletonDataModule("skeleton-folder", root=".")
    assert data.classes == ["a b", "none"] and len(data.select().unlabelled()) == 2
    saved([["path", "label"], ["x", "a"]], "labels.csv")
    with pytest.raises(InputError, match="such as x in line 2"):
        SkeletonDataModule("skeleton-folder", root=".")


def test_what_is_passed_over_is_named(tmp_path, monkeypatch):
    (tmp_path / "own/wave").mkdir(parents=True)
    (tmp_path / "own/wave/take.fbx").write_text("?")
    with pytest.raises(InputError, match=r"holds no recording.*\.fbx.*reader"):
        SkeletonDataModule("skeleton-folder", root="own")

    def scandir(path, real=os.scandir):  # permissions do not hold for the superuser
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    (tmp_path / "own/closed").mkdir()
    np.save("own/wave/take.npy", joints_of())
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(InputError, match="closed: the folder cannot be read"):
        SkeletonDataModule("skeleton-folder", root="own").select().require_recordings()


POSES = rng.uniform(0.1, 0.9, (6, 17, 2)).round(4)
HEADER, *ROWS = wide(POSES, COCO, "xy")
LONG = [(f, j, COCO[j], *POSES[f, j]) for f, j in np.ndindex(6, 17)]


@pytest.mark.parametrize(
    "rows",
    [
        [["x1", "y1", "x2", "y2", "conf", *HEADER], *([0, 0, 1, 1, 0.9, *row] for row in ROWS)],
        [["center_x", "center_y", *HEADER], *([0.5, 0.5, *row] for row in ROWS)],
        [["id", "frame", *HEADER], *([f + 1, f, *row] for f, row in enumerate(ROWS))],
        [["frame", *HEADER], *([f"{f * 5}.jpg", *ROWS[f]] for f in (0, 2, 3, 4, 5, 1))],
        [["frame", *HEADER], *([f * 5, *row] for f, row in enumerate(ROWS))],
        [[f"{name}.Position.{axis}" for name in COCO for axis in "XY"], *ROWS],
        [[f"{name} (px)" for name in HEADER], *ROWS],
        [["frame", "landmark_id", "landmark_name", *"xy"], *LONG],
        [["frame", "id", "name", *"xy"], *LONG],
        [["id", "frame", "name", *"xy"], *([n, f, *rest] for n, (f, _, *rest) in enumerate(LONG))],
        [["timestamp", "joint", *"xy"], *([n / 500, *row[2:]] for n, row in enumerate(LONG))],
    ],
)
def test_other_columns_change_neither_the_joints_nor_their_names(rows):
    tracks = SkeletonReader().read(file_source(Path(), saved(rows)))
    assert tracks.layout == COCO
    assert_allclose(tracks.xyz[..., :2], POSES[None], rtol=1e-6)


@pytest.mark.parametrize("owners", [("p1_", "p2_"), ("", "world_")])
def test_two_bodies_in_a_row_do_not_become_one(owners):
    rows = [[owner + name for owner in owners for name in HEADER], *(row * 2 for row in ROWS)]
    with pytest.raises(InputError, match="several people, or several sets"):
        read_skeleton(saved(rows))


@pytest.mark.parametrize(
    ("rows", "gap"),
    [
        ([HEADER, *ROWS[:2], [""] * 34, *ROWS[3:], [""] * 34], [2]),
        ([HEADER, *ROWS[:2], [-1] * 34, *ROWS[3:]], [2]),
        ([["frame", *HEADER], *([f, *ROWS[f]] for f in (0, 1, 3, 4, 5))], [2]),
        (
            [["frame", *HEADER, "source"]]
            + [[f, *(ROWS[f - 150] if f > 150 else [""] * 34), "left"] for f in range(156)],
            [*range(151)],
        ),
    ],
)
def test_frames_that_show_nobody_keep_their_place(rows, gap):
    [poses] = read_skeleton(saved(rows))
    assert np.flatnonzero(np.isnan(poses).all((1, 2))).tolist() == gap
    assert_allclose(poses[max(gap) + 1 :][-3:, :, :2], POSES[3:], rtol=1e-6)


def test_a_score_goes_with_its_joint_however_the_axes_are_called():
    header = [f"{n}.{part}" for n in COCO for part in ("Pos.X", "Pos.Y", "TrackingState")]
    states = ["Tracked"] * 16 + ["NotTracked"]
    rows = [[v for xy, s in zip(pose, states, strict=True) for v in (*xy, s)] for pose in POSES]
    assert np.isnan(read_skeleton(saved([header, *rows]))).all((0, 1, 3)).tolist()[-2:] == [0, 1]


def test_a_radars_velocity_and_ids_drop_no_point():
    rows = [[n // 3, n % 3, *point, -0.5] for n, point in enumerate(CLOUD)]
    clouds = read_points(saved([["frame", "id", *"xyzv"], *rows]))
    assert_allclose(clouds, CLOUD.reshape(3, 3, 3), rtol=1e-6)


def test_whatever_follows_the_vertices_of_a_binary_ply_is_left_alone():
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 9\n"
    header += "".join(f"property double {axis}\n" for axis in "xyz")
    header += "element face 2\nproperty list uchar uchar vertex_indices\nend_header\n"
    faces = bytes([3, 0, 1, 2, 4, 0, 1, 2, 3, 10])
    Path("r.ply").write_bytes(header.encode() + CLOUD.tobytes() + faces)
    assert_allclose(read_points("r.ply")[0], CLOUD, rtol=1e-6)
