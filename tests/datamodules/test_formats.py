import io
import pathlib
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from recordings import clouds_of, moving_block, ragged, write, write_matlab_73
from scipy.io import savemat

from datamodules.errors import InputError
from datamodules.formats.depth import DepthReader
from datamodules.formats.source import file_source
from datamodules.points.cleaning import clean_recording
from datamodules.sensor import Camera, Sensor

DEPTH = moving_block(frames=4)
DEPTH[1] = 0
MATLAB = DEPTH.transpose(1, 2, 0)


def read(path):
    camera = Camera(320, 240)
    with DepthReader(camera).open(file_source(path.parent, path.name)) as frames:
        video = clean_recording(frames, Sensor(camera=camera))
    return [video.points(t, np.arange(n, dtype=np.uint32)).T for t, n in enumerate(video.counts)]


def assert_clouds(path, expected):
    for got, cloud in zip(read(path), expected, strict=True):
        assert_allclose(got, cloud, rtol=1e-6)


@pytest.mark.parametrize("name", ["r.bin", "r.BIN", "r.mat", "r_depth.mat", "r.npz"])
def test_each_format_gives_the_pinhole_points(tmp_path, name):
    assert_clouds(write(tmp_path / name, DEPTH), clouds_of(DEPTH))


def test_matlab_files_as_people_save_them(tmp_path):
    path = tmp_path / "r.mat"
    assert_clouds(write_matlab_73(path, "depth", MATLAB), clouds_of(DEPTH))
    savemat(path, {"note": "x", "depth": np.where(MATLAB, MATLAB, np.nan)})
    assert_clouds(path, clouds_of(DEPTH))
    savemat(path, {"depth": DEPTH[0]})
    assert_clouds(path, clouds_of(DEPTH[:1]))


@pytest.mark.parametrize(
    "pack", [ragged, np.array, lambda c: np.array(c, object), lambda c: ragged(np.array(c, ">f4"))]
)
def test_clouds_off_the_pixel_grid_are_kept_as_they_are(tmp_path, pack):
    clouds = list(np.random.default_rng(0).normal(size=(3, 5, 3)))
    np.savez(tmp_path / "r.npz", point_clouds=pack(clouds))
    assert_clouds(tmp_path / "r.npz", clouds)


def test_a_pickle_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "r.npz", point_clouds=ragged([np.ones((2, 3)), Touch()]))
    with pytest.raises(InputError, match="only arrays and plain data"):
        read(tmp_path / "r.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", [".bin", ".mat", ".npz"])
@pytest.mark.parametrize(("share", "cause"), [(0, "empty"), (0.1, "truncated"), (0.9, "truncated")])
def test_a_cut_file_is_refused(tmp_path, suffix, share, cause):
    path = write(tmp_path / f"r{suffix}", DEPTH)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=cause):
        read(path)


@pytest.mark.parametrize(
    ("name", "save", "cause"),
    [
        ("r.bin", lambda p: p.write_text("<html>Not found</html>"), "not the header"),
        ("r.mat", lambda p: p.write_text("<html>Not found</html>" * 9), "not a .mat file"),
        ("r.mat", lambda p: savemat(p, {"d_skel": np.ones((20, 3, 9))}), "d_skel"),
        ("r.mat", lambda p: savemat(p, {"depth": MATLAB / 1000}), "If that is metres"),
        ("r.mat", lambda p: savemat(p, {"depth": 1000 * MATLAB.astype(int)}), "outside 0 to 65535"),
        ("r.mat", lambda p: savemat(p, {"depth": DEPTH}), "the camera's are 320 x 240"),
        ("r.bin", lambda p: write(p, 0 * DEPTH), "no frame has any points"),
        ("r.npz", lambda p: np.savez(p, x=DEPTH), "not point clouds"),
        ("r.npz", lambda p: np.savez(p, point_clouds=np.ones((2, 5, 2))), r"\(points, 3\)"),
        ("r.abc", lambda p: p.write_text("x"), "not one of the formats"),
        ("r.avi", lambda p: p.write_text("x"), "Run a pose tool"),
    ],
)
def test_a_file_of_the_wrong_kind_is_refused_with_its_cause(tmp_path, name, save, cause):
    save(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_absurd_headers_are_refused_before_anything_is_allocated(tmp_path):
    (tmp_path / "long.bin").write_bytes(struct.pack("<3i", 2**30, 320, 240))
    (tmp_path / "wide.bin").write_bytes(struct.pack("<3i", 1, 2**20, 2**20))
    savemat(tmp_path / "r.mat", {"depth": MATLAB})
    true, claimed = (struct.pack("<3i", 240, 320, frames) for frames in (4, 2**30))
    (tmp_path / "r.mat").write_bytes((tmp_path / "r.mat").read_bytes().replace(true, claimed))
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10, 10**9, 3)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "r.npz", "w") as archive:
        archive.writestr("point_clouds.npy", header.getvalue())

    tracemalloc.start()
    for name in ("long.bin", "wide.bin", "r.mat", "r.npz"):
        with pytest.raises(InputError, match="it claims"):
            read(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
