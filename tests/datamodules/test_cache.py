"""Building, extending, mending and moving the cache."""

import errno
import fcntl
import json
import shutil
import signal
import socket

import pytest
from recordings import moving_block, write, write_msr
from runs import assert_same_run, ended, started

from datamodules.files import locked
from datamodules.points.preprocessor import PointPreprocessor

pytestmark = pytest.mark.slow

NAME = "a01_s01_e01_sdepth.mat"
COUNTING = """
import os, time
from datamodules.points.preprocessor import PointPreprocessor
convert = PointPreprocessor.convert
def counted(*arguments):
    os.write(2, b"\\nconverted\\n")
    {}
    return convert(*arguments)
PointPreprocessor.convert = counted
"""


@pytest.fixture
def root(tmp_path):
    return write_msr(tmp_path / "data", actions=(1, 2), subjects=(1, 6))


@pytest.fixture
def command(root, tmp_path):
    folders = ["--data.root", root, "--data.cache_dir", tmp_path / "cache"]
    return ["prepare", "--config", "msr.yaml", "--json", *folders]


@pytest.fixture
def converted(cli, command, monkeypatch):
    """Runs `prepare`, and returns the names of the files that it had to read."""
    convert = PointPreprocessor.convert
    monkeypatch.setattr("lightning_app.report.pictures.save_contact_sheet", lambda *_: None)

    def run(*flags):
        names = []
        monkeypatch.setattr(
            PointPreprocessor, "convert", lambda *a: names.append(a[1].name) or convert(*a)
        )
        outcome = cli(*command, *flags)
        assert outcome.status == 0, outcome.err
        return sorted(names)

    return run


def files(folder, pattern):
    return {path: path.stat().st_mtime_ns for path in folder.glob(f"cache/*/{pattern}")}


def test_only_new_and_changed_recordings_are_converted(cli, command, converted, root, tmp_path):
    assert len(converted()) == 4
    shards, raw = files(tmp_path, "*.h5"), sorted(root.iterdir())
    assert converted("--data.frames=8") == [] and sorted(root.iterdir()) == raw
    write(root / NAME, moving_block(frames=5))
    write(root / "a01_s02_e01.bin", moving_block())
    (root / "a02_s06_e01_sdepth.mat").unlink()
    assert converted() == [NAME, "a01_s02_e01.bin"]
    assert shards and shards.items() < files(tmp_path, "*.h5").items()
    assert [cli(*command).json[split] for split in ("train", "test")] == [3, 1]
    assert len(converted("--data.dataset.camera.fx=300")) == 4


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-30], lambda b: b[:40] + b"damage" + b[46:]]
)
@pytest.mark.parametrize(
    ("pattern", "lost"), [("shard*", 4), ("index*", 0), ("checked*", 0), ("settings*", 0)]
)
def test_a_damaged_file_is_made_again(cli, command, converted, tmp_path, damage, pattern, lost):
    before = cli(*command).json
    [path] = files(tmp_path, pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert len(converted()) == lost
    assert converted() == [] and cli(*command).json == before


def test_a_build_that_was_killed_goes_on_from_its_shards(
    cli, command, converted, root, small, tmp_path
):
    write_msr(root, actions=range(1, 21), subjects=(1, 6))
    dying = """
import os, pathlib
replace = pathlib.Path.replace
def dying(self, target):
    if target.suffix == ".h5" and any(target.parent.glob("*.h5")):
        os.kill(os.getpid(), 9)
    return replace(self, target)
pathlib.Path.replace = dying
"""
    fit = ["fit", *small, "--data.root", root, "--trainer.max_epochs=1", "--run_dir"]
    killed = [*fit, tmp_path / "killed", "--data.cache_dir", tmp_path / "cache"]
    with started(*killed, before=dying) as process:
        assert ended(process)[0] == -signal.SIGKILL
    assert files(tmp_path, "*.partial") and files(tmp_path, ".lock")
    assert len(converted()) == 40 - 16 and not files(tmp_path, "*.partial")
    assert cli(*killed).status == cli(*fit, tmp_path / "unbroken").status == 0
    assert_same_run(tmp_path / "killed", tmp_path / "unbroken")


def test_jobs_that_start_together_convert_each_recording_once(command):
    slow = COUNTING.format("time.sleep(2)")
    with started(*command, before=slow) as one, started(*command, before=slow) as other:
        outcomes = ended(one), ended(other)
    assert [json.loads(out)["train"] for _, out, _ in outcomes] == [2, 2]
    assert sorted(err.count("converted") for _, _, err in outcomes) == [0, 4]


def test_no_file_lock_is_needed(cli, small, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    for name in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, name, refuse)
    assert cli("fit", *small, "--data.cache_dir", tmp_path, "--json").json["recordings"] == 6


def test_the_lock_of_a_dead_process_on_another_machine_runs_out(tmp_path, monkeypatch):
    monkeypatch.setattr("datamodules.files.LEASE", 1.2)
    with locked(tmp_path, wait=False):
        own = (tmp_path / ".lock").read_text()
    foreign = own.replace(socket.gethostname(), "another-node")
    (tmp_path / ".lock").write_text(foreign)
    with locked(tmp_path, wait=False):
        assert "another-node" in foreign and "another-node" not in (tmp_path / ".lock").read_text()


def test_a_copied_cache_trains_without_the_raw_files(cli, small_yaml, root, tmp_path):
    fit = ["fit", "--config", "msr.yaml", "--config", small_yaml, "--data.cache_dir"]
    assert (
        cli(*fit, tmp_path / "cache", "--data.root", root, "--run_dir", tmp_path / "a").status == 0
    )
    scratch = shutil.copytree(tmp_path / "cache", tmp_path / "scratch")
    shutil.rmtree(root)
    shutil.rmtree(tmp_path / "cache")
    for name, flags in {"b": [], "c": ["--data.root", root]}.items():
        assert cli(*fit, scratch, *flags, "--run_dir", tmp_path / name).status == 0
        assert_same_run(tmp_path / "a", tmp_path / name)
    cli(*fit, scratch, "--data.root", tmp_path / "mistyped").refused("mistyped", "does not exist")
    [shard] = scratch.glob("*/*.h5")
    shard.write_bytes(shard.read_bytes()[:-1])
    cli(*fit, scratch).refused(shard, "damaged")


def test_a_cache_of_two_roots_is_told_which_is_meant(cli, command, root, tmp_path):
    other = write_msr(tmp_path / "other", actions=(1,), subjects=(1, 6))
    assert cli(*command).status == cli(*command, "--data.root", other).status == 0
    cli("prepare", "-c", "msr.yaml", "--data.cache_dir", tmp_path / "cache").refused(root, other)
