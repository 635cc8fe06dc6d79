"""NTU RGB+D's masked depth, in folders and in zips."""

import errno
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from recordings import write_ntu
from rooms import Room, person
from runs import rows

from datamodules import PointCloudDataModule
from datamodules.description import DepthDescription
from datamodules.formats.source import Source, file_source
from datamodules.points.preprocessor import PointPreprocessor

pytestmark = pytest.mark.slow

FIRST = "S001C001P001R001A001"
NAMES = FIRST, "S001C002P003R001A002", "S002C003P002R001A002", "S018C001P045R001A061"


def flipped(content):
    return content[:200] + bytes([content[200] ^ 1]) + content[201:]


@pytest.fixture
def root(tmp_path):
    for name in NAMES:
        write_ntu(tmp_path / "data" / name[:4] / "nturgb+d_depth_masked" / name)
    return tmp_path / "data"


@pytest.fixture
def first(root):
    return next(root.rglob(FIRST))


@pytest.fixture
def prepare(cli, root):
    return lambda *flags: cli("prepare", "-c", "ntu60.yaml", "--data.root", root, "--json", *flags)


def test_points_follow_the_kinect_v2s_intrinsics(tmp_path):
    depth = write_ntu(tmp_path / FIRST, 11)
    video = PointCloudDataModule("ntu60").preprocessor.read(file_source(tmp_path, FIRST))
    for frame in (0, 1, 10):
        v, u = np.nonzero(depth[frame])
        z = depth[frame, v, u]
        expected = [(u - 257.346) * z / 365.481, (v - 210.347) * z / 365.481, z]
        points = video.points(frame, np.arange(len(z), dtype=np.uint32))
        np.testing.assert_allclose(points, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "protocol", "trained", "scored"),
    [
        ("ntu60", "xsub", [0, 2], [1]),
        ("ntu60", "xview", [1, 2], [0]),
        ("ntu120", "xsub", [0, 2, 3], [1]),
        ("ntu120", "xset", [2, 3], [0, 1]),
    ],
)
def test_each_protocol_splits_as_published(root, name, protocol, trained, scored):
    data = PointCloudDataModule(name, root=root, protocol=protocol)
    for split, expected in {"train": trained, "test": scored}.items():
        assert (
            sorted(NAMES.index(r.path[-20:]) for r in data.select().recordings(split)) == expected
        )


def test_the_zips_of_the_setups_give_what_their_folders_do(root, tmp_path):
    for setup in root.iterdir():
        name = shutil.make_archive(tmp_path / "zips" / f"masked_{setup.name}", "zip", setup)
        with zipfile.ZipFile(name, "a") as archive:
            archive.writestr(f"__MACOSX/{FIRST}/._MDepth-00000001.png", "stray")
    folders, zips = (
        PointCloudDataModule("ntu120", root=place).catalogue for place in (root, tmp_path / "zips")
    )
    assert (zips.fingerprint, len(zips.recordings), zips.left_out) == (folders.fingerprint, 4, ())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda frame: frame.unlink(), "frame 2 is missing"),
        (lambda frame: frame.write_bytes(b""), "00000002.png: the file is empty"),
        (lambda frame: frame.write_bytes(frame.read_bytes()[:300]), "00000002.png: truncated"),
        (lambda frame: frame.write_bytes(flipped(frame.read_bytes())), "checksum"),
        (lambda frame: Image.new("L", (512, 424)).save(frame), "16-bit"),
        (lambda frame: Image.new("I;16", (320, 240)).save(frame), "320 x 240"),
        (lambda frame: [path.unlink() for path in frame.parent.iterdir()], "holds no frame"),
    ],
)
def test_a_spoiled_recording_is_named_and_then_mended(prepare, first, spoil, cause):
    frames = {path: path.read_bytes() for path in first.iterdir()}
    spoil(first / "MDepth-00000002.png")
    prepare().refused(first, cause)
    for path, content in frames.items():
        path.write_bytes(content)
    assert prepare().json["train"] == 2


def test_zips_add_to_what_is_unpacked_and_a_broken_one_is_named(prepare, root):
    (root / "notes.zip").write_text("stray")
    assert [file["path"] for file in prepare().json["left_out"]] == [str(root / "notes.zip")]
    for setup in ("S001", "S002"):
        shutil.make_archive(root / setup, "zip", root / setup)
    shutil.rmtree(root / "S002")
    prepare().refused("notes.zip: truncated")
    report = prepare("--data.skip_bad_files=true").json
    assert (report["train"], report["test"], len(report["left_out"])) == (2, 1, 1)


def test_a_passing_fault_of_the_file_system_is_not_remembered(prepare, monkeypatch):
    def stale(self):
        raise OSError(errno.ESTALE, "Stale file handle")

    with monkeypatch.context() as patch:
        patch.setattr(Source, "open", stale)
        prepare().refused("MDepth-00000001.png: Stale file handle")
    assert prepare().json["train"] == 2


def test_stray_files_and_an_empty_frame_change_nothing(prepare, first):
    for stray in ("Thumbs.db", "._MDepth-00000001.png", "MDepth-00000001 (1).png"):
        (first / stray).write_text("stray")
    Image.new("I;16", (512, 424)).save(first / "MDepth-00000001.png")
    assert (prepare().json["train"], prepare().json["left_out"]) == (2, [])


def test_the_five_layer_encoder_trains_and_labels_a_folder(cli, root, tmp_path):
    flags = ["--data.frames=2", "--data.points=256", "--trainer.max_epochs=1", "--data.root", root]
    assert cli("fit", "-c", "ntu60.yaml", *flags, "--run_dir", tmp_path / "run").status == 0
    [row] = rows(tmp_path / "run/probabilities.csv")
    answer = cli("predict", "--ckpt_path", tmp_path / "run/last.ckpt", row["path"], "--json").json
    assert answer["probability"] == pytest.approx(float(row[answer["label"]]), abs=1e-5)


def masked_walk():
    """Someone who walks in and stays, in a box with floor that comes and goes, and a far speck."""
    room = Room(pitch=8, width=512)
    figures = [room.trace([person(x=x, z=3)]) for x in (1.9, 1, *[0] * 5)]
    maps = np.zeros((len(figures) + 1, 424, 512), np.uint16)
    for frame, (depth, body) in enumerate(room.film(figures), 1):
        is_floor = (abs(depth - 3000.0) < 700) & (abs(np.arange(512) - 256) < 120)
        maps[frame, 20:404] = depth * (body | (is_floor & bool(frame % 2)))
    maps[3, 5, 5] = 7000
    return maps


def test_a_benchmark_reaches_the_model_as_published_even_after_an_older_cleaning(
    tmp_path, monkeypatch
):
    def counts():
        data = PointCloudDataModule("ntu60", root=tmp_path / "data").select()
        return data.open(data.recordings("train")[0]).counts.tolist()

    maps = masked_walk()
    (tmp_path / "data" / FIRST).mkdir(parents=True)
    for number, depth in enumerate(maps, 1):
        Image.fromarray(depth).save(tmp_path / "data" / FIRST / f"MDepth-{number:08}.png")

    published = np.count_nonzero(maps, axis=(1, 2)).tolist()
    with monkeypatch.context() as patch:
        patch.setattr(PointPreprocessor, "cache_revision", 2)
        patch.setattr(DepthDescription, "is_built_in", False)
        assert counts() != published
    assert counts() == published
