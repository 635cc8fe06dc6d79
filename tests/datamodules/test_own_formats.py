import numpy as np
import pytest
from numpy.testing import assert_allclose
from own import depth_of, joints_of, pcd, ply, write_clouds, write_pngs
from PIL import Image
from pypcd4 import Encoding, PointCloud
from recordings import clouds_of, ragged

from datamodules.description import SkeletonDescription
from datamodules.errors import InputError
from datamodules.formats.depth import DepthReader
from datamodules.formats.skeleton import SkeletonReader
from datamodules.formats.source import file_source
from datamodules.points.cleaning import clean_recording
from datamodules.scene.axes import matrix_of
from datamodules.sensor import Camera, Sensor
from datamodules.skeletons.cleaning import described_people

DEPTH = depth_of(frames=12)
DEPTH[1] = 0
CLOUDS = clouds_of(DEPTH)
JOINTS = joints_of(frames=3, joints=3)


def source(path):
    return file_source(path.parent, path.name)


def read_tracks(path):
    return SkeletonReader().read(source(path))


def assert_clouds(path, expected=CLOUDS, **settings):
    sensor = Sensor(**settings)
    with DepthReader(sensor.camera).open(source(path)) as frames:
        video = clean_recording(frames, sensor)
    assert len(video.counts) == len(expected)
    for frame, cloud in enumerate(expected):
        assert_allclose(video.cloud(frame).T, cloud, rtol=1e-5, atol=1e-3)


def skeletons(**settings):
    return SkeletonDescription(name="", folder="", instructions="", layout=5, **settings)


def saved(folder, array):
    np.save(folder / "r.npy", array)
    return folder / "r.npy"


@pytest.mark.parametrize(
    "name", ["{}.png", "depth-{}.PNG", "13050311{}.5.png", "{:04}_d.png", "d.{}.png"]
)
def test_pngs_are_read_in_natural_order_beside_strays(tmp_path, name):
    write_pngs(tmp_path, DEPTH, name)
    Image.new("RGB", (9, 9)).save(tmp_path / "thumbnail.png")
    (tmp_path / f"._{name.format(0)}").write_text("a Mac's")
    assert_clouds(tmp_path)


def test_of_several_series_only_depth_is_taken(tmp_path):
    write_pngs(write_pngs(tmp_path, DEPTH, "ir{}.png"), DEPTH[::-1], "d{}.png")
    with pytest.raises(InputError, match="several series"):
        assert_clouds(tmp_path)
    assert_clouds(write_pngs(tmp_path, DEPTH, "Depth0_{}.png"))
    with pytest.raises(InputError, match="several series"):
        assert_clouds(write_pngs(tmp_path, DEPTH, "Depth1_{}.png"))


@pytest.mark.parametrize(
    ("array", "unit"),
    [
        (DEPTH, 0.001),
        (np.where(DEPTH, DEPTH, 65535), 0.001),
        (DEPTH[..., None].astype(">i4"), 0.001),
        (np.asfortranarray(DEPTH + 0.3 * (DEPTH > 0)), 0.001),
        (np.where(DEPTH, DEPTH / 1000, np.nan).astype(np.float32), 1),
    ],
)
def test_an_array_of_depth_in_any_type_and_unit(tmp_path, array, unit):
    assert_clouds(saved(tmp_path, array), unit=unit)


def test_the_intrinsics_are_used(tmp_path):
    expected = [(cloud + cloud[:, 2:] * (10 / 280, 0, 0)) * (0.5, 0.5, 1) for cloud in CLOUDS]
    assert_clouds(saved(tmp_path, DEPTH), expected, camera=Camera(fx=560, cx=150))


def test_a_range_cuts_the_wall_away_and_a_box_the_floor(tmp_path):
    room = np.where(DEPTH, DEPTH, 4000)
    assert_clouds(saved(tmp_path, room), depth_range=[1, 3])
    assert_clouds(saved(tmp_path, np.array(clouds_of(room))), depth_range=[1, 3])
    room[:, 220:] = 2000
    box = [[-2, 2], [-1, 0.6], [1, 3]]
    assert_clouds(saved(tmp_path, room), box=box)
    assert_clouds(saved(tmp_path, np.array(clouds_of(room)) / 1000), box=box, unit=1)
    with pytest.raises(InputError, match="within depth_range and box"):
        assert_clouds(saved(tmp_path, room), depth_range=[1000, 3000])


@pytest.mark.parametrize(
    ("suffix", "encode"),
    [
        (".ply", ply),
        (".ply", lambda cloud: ply(cloud, "binary_big_endian")),
        (".PLY", lambda cloud: ply(cloud, "ascii").replace(b"\n", b"\r\n")),
        (".pcd", pcd),
        (".pcd", lambda cloud: pcd(cloud, "ascii")),
    ],
)
def test_folders_of_clouds_of_any_sizes_and_a_cut_one_is_named(tmp_path, suffix, encode):
    clouds = [*CLOUDS[:-1], CLOUDS[0][:1], CLOUDS[-1]]
    holes = [np.vstack([c, [[np.nan] * 3, [0] * 3]]) if c[1:].size else c for c in clouds]
    assert_clouds(write_clouds(tmp_path, holes, suffix, encode), clouds)
    whole = encode(CLOUDS[3])
    for cut in (whole[:-40], whole[: whole.rindex(b"\n", 0, -1) + 1], whole[:30]):
        (tmp_path / f"3{suffix}").write_bytes(cut)
        with pytest.raises(InputError, match=r"3\.p.*(truncated|header)"):
            assert_clouds(tmp_path)


def test_compressed_pcd_and_arrays_of_clouds(tmp_path):
    (tmp_path / "pcd").mkdir()
    for number, cloud in enumerate(CLOUDS):
        np.save(tmp_path / f"{number}.npy", cloud)
        if number > 1:
            points = PointCloud.from_xyz_points(cloud)
            points.save(tmp_path / f"pcd/{number}.pcd", Encoding.BINARY_COMPRESSED)
    assert_clouds(tmp_path)
    assert_clouds(tmp_path / "pcd", CLOUDS[2:])
    assert_clouds(saved(tmp_path, ragged(CLOUDS)))


def test_an_absurd_count_of_points_is_refused(tmp_path):
    (tmp_path / "0.ply").write_bytes(ply(CLOUDS[0][:2]).replace(b"vertex 2", b"vertex 9999999999"))
    with pytest.raises(InputError, match="the limit is"):
        assert_clouds(tmp_path)


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_an_up_axis_is_turned_upwards_and_nothing_is_mirrored(up):
    def vector(axis):
        return np.eye(3)["xyz".index(axis[-1])] * (-1 if "-" in axis else 1)

    of_clouds = matrix_of(Sensor(up=up).orientation)
    of_skeletons = skeletons(up=up).upright(np.eye(3))
    for turn, wanted in ((of_clouds, "-y"), (of_skeletons, "y")):
        assert_allclose(vector(up) @ turn, vector(wanted))
        assert np.linalg.det(turn) == pytest.approx(1)


GREY = (DEPTH // 16).astype(np.uint8)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda p: write_pngs(p, GREY), "8-bit grey"),
        (lambda p: write_pngs(p, np.stack([GREY] * 3, 3)), "colourised"),
        (lambda p: write_pngs(p, GREY, "{}.jpg"), "JPEG"),
        (lambda p: write_pngs(p, GREY.astype(np.uint16)), "only 8 bits"),
        (lambda p: write_pngs(p, GREY.astype(np.uint16) * 257), "only 8 bits"),
        (lambda p: write_pngs(p, [DEPTH[0], DEPTH[0, :100]]), "1.png: it has 320 x 100"),
        (lambda p: saved(p, GREY), "only 8 bits"),
        (lambda p: saved(p, np.stack([GREY] * 3, 3)), "Colourised"),
        (lambda p: saved(p, DEPTH / 1000), "--data.dataset.unit 1"),
        (lambda p: saved(p, DEPTH[0]), "not .frames, height, width"),
        (lambda p: saved(p, np.ones((4, 50, 6))), r"\(points, 3\)"),
        (lambda p: saved(p, DEPTH > 0), "bool"),
    ],
)
def test_what_is_not_geometry_is_refused(tmp_path, write, cause):
    with pytest.raises(InputError, match=cause):
        assert_clouds(write(tmp_path))


def table(header=None, order=range(9), before="", after="", between=","):
    rows = [between.join(f"{value:.9g}" for value in row[order]) for row in JOINTS.reshape(3, 9)]
    return "\n".join([*filter(None, [header]), *(before + row + after for row in rows)]) + "\n"


NAMED = "hipX,hipY,hipZ,Neck.x,Neck.y,Neck.z,x_top,y_top,z_top"


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(between=" "),
        table(after=","),
        table("0,1,2,3,4,5,6,7,8"),
        table("x0,x1,x2,y0,y1,y2,z0,z1,z2", [0, 3, 6, 1, 4, 7, 2, 5, 8]),
        table("j10_z,j2_y,j1_x,j1_z,j1_y,j2_x,j2_z,j10_y,j10_x", [8, 4, 0, 2, 1, 3, 5, 7, 6]),
        table(f"{NAMED},hip_rot_x,hip_rot_y,hip_rot_z,hip_rot_w", after=",0,0,0,1"),
        table(f"{NAMED},hipVelX,HIP_ACC_Y,hiprotation.z", after=",0,0,1"),
        table(",".join(f"{j}_{axis}" for j in ("hip", "SPINE_NAVEL", "navel") for axis in "xyz")),
        table("hip,,,neck,,,top,,\n" + ",".join("xyz" * 3)),
        table(f"time,{NAMED},index,score", before="12:00:01,", after=",1,0.9"),
        "\ufeffTake 1\r\n\r\n" + table(NAMED).replace("\n", "\r\n,,,\r\n"),
        table(NAMED.replace(",", ";"), between=";").replace(".", ","),
    ],
)
def test_a_table_of_joints_as_people_save_it(tmp_path, text):
    (tmp_path / "r.csv").write_bytes(text.encode())
    assert_allclose(read_tracks(tmp_path / "r.csv").xyz[0], JOINTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table(before="0,"), "10 columns"),
        (table(NAMED)[:-40], "line 4 has"),
        (table(NAMED) + "a,b,c,d,e,f,g,h,i", "line 5 holds something other than numbers"),
        ("some notes", "no row"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_tracks(tmp_path / "r.csv")


def people(folder, array, **settings):
    return described_people(read_tracks(saved(folder, array)), skeletons(**settings))[0]


def test_neither_the_unit_nor_the_up_axis_changes_a_skeleton(tmp_path):
    expected, xyz = people(tmp_path, joints_of()), joints_of()
    turned = 1000 * xyz[None, ..., [0, 2, 1]] * (-1, 1, 1)
    assert_allclose(people(tmp_path, turned, up="z"), expected, atol=1e-5)
    assert_allclose(people(tmp_path, [xyz, 0 * xyz]), expected)
    assert len(people(tmp_path, [xyz, joints_of(2) + 1])) == 2


def test_a_root_joint_at_zero_is_not_taken_for_an_unseen_one(tmp_path):
    centred = joints_of() - joints_of()[:, :1]
    assert_allclose(people(tmp_path, centred), people(tmp_path, centred + 3), atol=1e-5)


@pytest.mark.parametrize(
    ("scale", "shift", "best"), [(500, 500, 1), (500, 500, 99), (0.5, 0.5, 1.05), (1, 0, 1)]
)
def test_keypoints_with_a_confidence_are_not_taken_for_a_skeleton(tmp_path, scale, shift, best):
    keypoints = joints_of() * scale + shift
    keypoints[..., 2] = np.random.default_rng(0).uniform(0.3, 1, keypoints.shape[:2]) * best
    keypoints[3, 2] = -1
    with pytest.raises(InputError, match="confidences of 2D keypoints"):
        people(tmp_path, keypoints)
    assert people(tmp_path, keypoints, surely_3d=True).shape == (1, 16, 5, 3)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((30, 2, 5, 3), "people, frames"),
        ((9, 2048, 3), "a point cloud"),
        ((9, 17, 3), "17 joints, and the model's layout has 5"),
    ],
)
def test_an_array_of_another_shape_is_explained(tmp_path, shape, cause):
    with pytest.raises(InputError, match=cause):
        people(tmp_path, np.random.default_rng(0).normal(size=shape))
