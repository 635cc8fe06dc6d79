"""What the cache holds, when it is made again, and what it stands in for."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from own import depth_of, write_own, write_pngs
from recordings import moving_block, write, write_msr
from skeletons import write_set

from datamodules import PointCloudDataModule, SkeletonDataModule
from datamodules.cache.prune import list_caches, prune
from datamodules.description import built_in
from datamodules.errors import InputError
from datamodules.formats.source import Source
from datamodules.points.preprocessor import PointPreprocessor

VERSION_1 = Path(__file__).parents[1] / "released/v1/cache"


def msr(tmp_path, root="data", cache="cache"):
    root = root and tmp_path / root
    return PointCloudDataModule("msr", root=root, cache_dir=tmp_path / cache, frames=4, points=32)


def assert_same_batches(one, other):
    assert one.catalogue.fingerprint == other.catalogue.fingerprint
    for loader in ("train_dataloader", "test_dataloader"):
        got, wanted = ([b | {"split": 0} for b in getattr(d, loader)()] for d in (one, other))
        assert got
        torch.testing.assert_close(got, wanted, rtol=0, atol=0)


@pytest.fixture
def converted(monkeypatch):
    """The names of the recordings that have been converted."""
    names, convert = [], PointPreprocessor.convert
    monkeypatch.setattr(
        PointPreprocessor, "convert", lambda *a: names.append(a[1].name) or convert(*a)
    )
    return names


@pytest.fixture
def read_only(monkeypatch):
    """Makes a folder read-only, even for a superuser."""

    def make(folder):
        access, open_ = os.access, Path.open

        def refusing(path, mode="r", *rest, **keywords):
            if "w" in mode and path.is_relative_to(folder):
                raise PermissionError(30, "Read-only file system", str(path))
            return open_(path, mode, *rest, **keywords)

        def denying(path, mode):
            return access(path, mode) and not (mode & os.W_OK and path.is_relative_to(folder))

        monkeypatch.setattr(Path, "open", refusing)
        monkeypatch.setattr(os, "access", lambda path, mode: denying(Path(path), mode))
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    return make


def test_files_of_equal_name_size_and_time_are_told_apart(tmp_path):
    paths = [tmp_path / f"data/a0{action}_s01_e01_sdepth.bin" for action in (1, 2)]
    for action, path in enumerate(paths, 1):
        os.utime(write(path, moving_block(action)), (0, 0))
    before = [r.digest for r in msr(tmp_path).catalogue.recordings]
    for path, content in zip(paths, [path.read_bytes() for path in paths[::-1]], strict=True):
        path.write_bytes(content)
        os.utime(path, (0, 0))
    assert [r.digest for r in msr(tmp_path).catalogue.recordings] == before[::-1] != before


def test_only_new_content_or_a_mended_reader_converts_again(tmp_path, converted, monkeypatch):
    root = write_msr(tmp_path / "data", actions=[1], subjects=[1, 6])
    msr(tmp_path).prepare_data()
    shutil.copytree(root, tmp_path / "moved", copy_function=shutil.copy)
    msr(tmp_path, "moved").prepare_data()
    assert len(converted) == 2
    with monkeypatch.context() as patch:  # untouched files are not even read
        patch.delattr(Source, "open")
        patch.delattr(Source, "checksum")
        assert len(msr(tmp_path).catalogue.recordings) == 2
    monkeypatch.setattr(PointPreprocessor, "cache_revision", 99)
    msr(tmp_path).prepare_data()
    assert len(converted) == 4


def test_a_long_recording_is_converted_in_pieces_and_may_have_spans(tmp_path):
    depth = np.random.default_rng(0).integers(900, 2000, (3100, 24, 32)).astype(np.uint16)
    depth[:300] = 0
    np.save(tmp_path / "long.npy", depth)
    rows = "path,label,start,end,split\nlong.npy,a,,,test\nlong.npy,b,3000,3050,test"
    (tmp_path / "labels.csv").write_text(rows)
    noise = built_in("depth-folder", "point_cloud") | {"whole_scene": True}
    data = PointCloudDataModule(noise, root=tmp_path).select()
    whole, span = data.recordings("test")
    assert [len(data.catalogue.pieces(r)) for r in (whole, span)] == [13, 1]
    for frame in (300, 511, 512, 3099):
        expected = data.preprocessor.read(depth[frame : frame + 1]).cloud(0)
        assert_array_equal(data.open(whole).cloud(frame), expected)
    assert_array_equal(data.open(span).cloud(49), data.open(whole).cloud(3049))
    assert data.open(whole).rest.radius > 0 and not data.open(whole).counts[:300].any()
    (tmp_path / "labels.csv").write_text("path,label,start,end\nlong.npy,b,3000,3101")
    with pytest.raises(InputError, match=r"long\.npy:3000-3101: the recording has only 3,100"):
        PointCloudDataModule("depth-folder", root=tmp_path).select().require_recordings()


def test_a_frame_pattern_chooses_among_series(tmp_path):
    take = write_pngs(tmp_path / "a/take", depth_of(frames=3), "left{}.png")
    write_pngs(take, depth_of(frames=5), "right{}.png")
    dataset = built_in("depth-folder", "point_cloud")
    with pytest.raises(InputError, match="frame_pattern"):
        PointCloudDataModule(dataset, root=tmp_path).select().require_recordings()
    data = PointCloudDataModule(dataset | {"frame_pattern": r"right\d+\.png"}, root=tmp_path)
    assert [recording.frames for recording in data.catalogue.recordings] == [5]


@pytest.mark.parametrize("kind", ["depth", "points", "skeleton"])
def test_a_cache_stands_in_for_a_users_own_folder(tmp_path, kind):
    module = SkeletonDataModule if kind == "skeleton" else PointCloudDataModule
    root = write_own(tmp_path / "mine", kind)
    first = module(f"{kind}-folder", root=root, cache_dir=tmp_path / "cache", frames=4)
    first.prepare_data()
    shutil.rmtree(root)
    copy = shutil.copytree(tmp_path / "cache", tmp_path / "copy")
    for place in (root, None):
        again = module(f"{kind}-folder", root=place, cache_dir=copy, frames=4)
        assert again.classes == ["Left", "right"]
        assert_same_batches(first, again)


def test_a_version_1_cache_is_migrated_and_then_outdated(tmp_path):
    home = shutil.copytree(VERSION_1, tmp_path / "cache")
    assert [cache.outdated for cache in list_caches(home)] == [0, 0]
    write_msr(tmp_path / "data", subjects=(1, 2, 6))
    assert_same_batches(msr(tmp_path, None), msr(tmp_path, cache="fresh"))
    assert msr(tmp_path, None).catalogue.fingerprint == "cf3ac88de119833a"  # as its runs state
    assert {path.parent.name[:8] for path in prune(home)} == {"depth-v1"}
    assert [cache.version for cache in list_caches(home)] == [2, 1]
    assert_same_batches(msr(tmp_path, None), msr(tmp_path, cache="fresh"))
    root = write_set(tmp_path / "joints", "a{}_s{}_t1_skeleton.mat", subjects=(1, 2, 3))
    assert_same_batches(
        SkeletonDataModule("utd", cache_dir=home), SkeletonDataModule("utd", root=root)
    )


def test_a_read_only_cache_is_used_and_left_alone(tmp_path, read_only, converted):
    root = write_msr(tmp_path / "data", actions=[1], subjects=[1, 6])
    (root / "a02_s01_e01_sdepth.bin").touch()
    expected = msr(tmp_path).catalogue.fingerprint
    copy = shutil.copytree(tmp_path / "cache", tmp_path / "copy")
    before = read_only(copy)
    shutil.copytree(root, tmp_path / "moved")
    for place in ("data", "moved", None):
        data = msr(tmp_path, place, "copy").select()
        assert data.catalogue.fingerprint == expected
        assert data.open(data.recordings("test")[0]).cloud(0).shape == (3, 644)
    write(root / "a03_s01_e01_sdepth.bin", moving_block(3))
    with pytest.raises(InputError, match="read-only, and does not hold a03_s01"):
        msr(tmp_path, cache="copy").prepare_data()
    assert before == {path: path.stat().st_mtime_ns for path in copy.rglob("*")}


def test_a_read_only_version_1_cache_is_migrated_to_the_users_own(tmp_path, read_only):
    before = read_only(home := shutil.copytree(VERSION_1, tmp_path / "cache"))
    assert len([*msr(tmp_path, None).test_dataloader()]) == 3
    assert before == {path: path.stat().st_mtime_ns for path in home.rglob("*")}


def test_pruning_keeps_all_that_is_used_and_a_newer_cache(tmp_path, converted):
    path = write(tmp_path / "data/a01_s01_e01_sdepth.bin", moving_block(1))
    msr(tmp_path).prepare_data()
    write(path, moving_block(2))
    msr(tmp_path).prepare_data()
    newer = tmp_path / "cache" / f"depth-v3-{'0' * 20}"
    newer.mkdir()
    (newer / "shard-0.h5").write_text("later")
    shutil.rmtree(path.parent)
    current, later = list_caches(tmp_path / "cache")
    assert 0 < current.outdated < current.size and current.roots == [str(path.parent)]
    assert sum(prune(tmp_path / "cache").values()) == current.outdated
    assert later.size == list_caches(tmp_path / "cache")[1].size == 5
    assert len([*msr(tmp_path).train_dataloader()]) == 1 and len(converted) == 2


def test_a_dataset_can_be_handed_to_a_spawned_worker(tmp_path):
    write_msr(tmp_path / "data", actions=[1], subjects=[1, 6])
    batches = msr(tmp_path).test_dataloader().dataset
    expected = batches[0]["frames"]
    assert torch.equal(pickle.loads(pickle.dumps(batches))[0]["frames"], expected)
