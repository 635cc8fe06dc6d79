"""Finding and caching recordings, through `motion-pde prepare`."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from recordings import moving_block, write, write_msr

from datamodules.points.module import PointCloudData
from lightning_app.configuration import read_layer, resolve

NAME = "a01_s01_e01_sdepth"


@pytest.fixture
def root(tmp_path):
    return write_msr(tmp_path / "data", actions=(1, 2), subjects=(1, 6))


@pytest.fixture
def prepare(cli, tmp_path):
    common = ["prepare", "--config", "msr.yaml", "--data.cache_dir", tmp_path / "cache", "--json"]
    return lambda root, *flags: cli(*common, "--data.root", root, *flags)


def data_at(root):
    flags = [f"--data.root={root}", "--data.frames=4", "--data.points=32"]
    return PointCloudData(resolve([read_layer("msr.yaml")], flags).data)


def test_every_format_and_a_zip_give_the_same_batches(root, tmp_path):
    roots = [write_msr(tmp_path / s, f".{s}", (1, 2), (1, 6)) for s in ("bin", "npz")]
    roots.append(shutil.make_archive(tmp_path / "all", "zip", tmp_path, "bin"))
    expected = data_at(root)
    for data in map(data_at, roots):
        assert data.catalogue.fingerprint == expected.catalogue.fingerprint
        for loader in ("train_dataloader", "test_dataloader"):
            got, wanted = (list(getattr(d, loader)()) for d in (data, expected))
            torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def test_a_dataset_that_has_been_read_can_go_to_a_spawned_worker(root):
    dataset = data_at(root).train_dataloader().dataset
    clip, _ = dataset[0, 1]
    assert torch.equal(pickle.loads(pickle.dumps(dataset))[0, 1][0], clip)


def test_the_cache_is_reused_until_a_source_changes(prepare, root):
    first, before = Path(prepare(root).json["cache"]), sorted(root.iterdir())
    stamp = first.stat().st_mtime_ns
    assert prepare(root, "--data.frames", 8).json["cache"] == str(first)
    write(root / f"{NAME}.mat", moving_block(frames=5))
    assert prepare(root).json["cache"] != str(first)
    assert first.stat().st_mtime_ns == stamp and sorted(root.iterdir()) == before


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-99], lambda b: b[:9000] + b"damage" + b[9006:]]
)
def test_a_damaged_cache_is_rebuilt(prepare, root, damage):
    cache = Path(prepare(root).json["cache"])
    cache.write_bytes(damage(cache.read_bytes()))
    outcome = prepare(root)
    assert outcome.json["train"] == 2 and "damaged" in outcome.err
    assert "Converting" not in prepare(root).err


def test_stray_files_are_ignored_and_a_copy_counts_once(prepare, root):
    for stray in (".DS_Store", f"._{NAME}.mat", f"{NAME}.mat.bak", "a01_s01_e01_skeleton3D.txt"):
        (root / stray).write_text("stray")
    write(root / "more" / f"{NAME}.bin", moving_block(frames=8))
    (root / "loop").symlink_to(root)
    report = prepare(root).json
    assert (report["train"], report["test"]) == (2, 2)
    assert [file["reason"] for file in report["left_out"]] == [f"a copy of {root / NAME}.mat"]


def test_two_different_files_for_one_recording_are_refused(prepare, root):
    write(root / f"{NAME}.bin", moving_block(action=3))
    prepare(root).refused(f"{NAME}.bin", f"{NAME}.mat", "different content")


def test_all_bad_files_are_listed_at_once(prepare, root):
    (root / "a01_s02_e01_sdepth.bin").touch()
    (root / "a02_s02_e01_sdepth.mat").write_bytes((root / f"{NAME}.mat").read_bytes()[:999])
    (root / "a03_s02_e01_sdepth.mat").symlink_to(root / "gone")
    write(root / "a21_s01_e01_sdepth.bin", moving_block())
    outcome = prepare(root)
    outcome.refused("4 of the files", "empty", "truncated", "no such file", "no action 21")
    assert len(json.loads(outcome.out)["left_out"]) == 4
    assert prepare(root, "--data.skip_bad_files", "true").json["train"] == 2


def test_a_missing_root_says_where_to_get_the_data(prepare, tmp_path):
    prepare(tmp_path / "nowhere").refused("nowhere", "https://", "a01_s01_e01_sdepth.bin")
    prepare(tmp_path).refused("holds no recording", "https://")
    (tmp_path / "Depth.rar").write_text("Rar!")
    prepare(tmp_path / "Depth.rar").refused("neither a folder nor a whole zip")


def test_utd_is_found_under_the_data_variable_and_split_by_odd_subjects(cli, tmp_path, monkeypatch):
    for subject in (1, 2, 3):
        write(tmp_path / "utd-mhad" / "Depth" / f"a27_s{subject}_t1_depth.mat", moving_block())
    monkeypatch.setenv("MOTION_PDE_DATA", str(tmp_path))
    report = cli("prepare", "--config", "utd.yaml", "--json").json
    assert (report["train"], report["test"]) == (2, 1)
