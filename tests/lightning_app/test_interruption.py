"""Runs that are killed, signalled, doubled or out of disk."""

import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from runs import assert_same_run, ended, numbers, started, wait_for
from skeletons import write_set

from lightning_app.callbacks import LastCheckpoint, MetricsFile
from lightning_app.checkpoint import Checkpoint
from lightning_app.tasks.task import Task

pytestmark = pytest.mark.slow

EACH_EPOCH = "--trainer.check_val_every_n_epoch=1"
OFTEN = "--checkpoint_seconds=0"
KILL_WHILE_WRITING = """
import itertools, os, pathlib
replace, saves = pathlib.Path.replace, itertools.count(1)
def dying(self, target):
    if target.name == "{}" and next(saves) == {}:
        os.kill(os.getpid(), 9)
    return replace(self, target)
pathlib.Path.replace = dying
"""


@pytest.fixture(scope="module")
def long(small):
    return ["fit", *small, "--data.batch_size=2", "--trainer.max_epochs=8"]


@pytest.fixture(scope="module")
def unbroken(cli, long, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert cli(*long, "--run_dir", folder).status == 0
    return folder


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a program on the path that only writes down its arguments."""

    def install(name):
        (tmp_path / name).write_text('#!/bin/sh\necho "$@" >> "$0.log"\n')
        (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        return tmp_path / f"{name}.log"

    return install


@pytest.mark.parametrize(
    "flags",
    [
        "--data.workers=1",
        f"--data.val_subjects=[3] --trainer.val_check_interval=2 {EACH_EPOCH}",
        "--trainer.accumulate_grad_batches=2",
        "--trainer.max_epochs=3 --trainer.limit_train_batches=2",
        f"--trainer.max_epochs=9 --trainer.max_steps=5 --data.val_subjects=[3] {EACH_EPOCH}",
        "--trainer.max_epochs=9 --trainer.callbacks=EarlyStopping --trainer.callbacks.min_delta=9 "
        "--trainer.callbacks.monitor=train/loss --trainer.callbacks.patience=1",
        "skeleton",
    ],
)
def test_every_checkpoint_leads_to_the_same_end(cli, small, tmp_path, monkeypatch, flags):
    command = ["fit", *small, *flags.split()]
    if flags == "skeleton":
        write_set(tmp_path, "a{}_s{}_t1_skeleton.mat")
        command = ["fit", "--config", "utd-skeleton.yaml", "--data.root", tmp_path]
        command += ["--trainer.max_epochs=2", "--trainer.accelerator=cpu", "--data.frames=8"]
    command += ["--data.batch_size=3", "--run_dir"]  # three steps an epoch
    save, copies, counter = LastCheckpoint.save, [], itertools.count()

    def copying(self, trainer, again=False):
        before = self.path.exists() and self.path.stat().st_ino
        save(self, trainer, again)
        if self.path.stat().st_ino != before:
            copy = tmp_path / f"copy{next(counter)}"
            copies.append(shutil.copytree(self.path.parent, copy, ignore=lambda *_: [".lock"]))

    with monkeypatch.context() as patch:
        patch.setattr(LastCheckpoint, "save", copying)
        assert cli(*command, tmp_path / "whole", OFTEN).status == 0
        epochs = len(numbers(tmp_path / "whole/metrics.csv"))
        assert len(copies) > epochs  # some are amid an epoch
        assert (
            cli(*command, copies.pop(len(copies) // epochs - 1), OFTEN).status == 0
        )  # resumed twice
    for copy in copies:
        outcome = cli(*command, copy)
        assert outcome.status == 0 and "Continuing from step" in outcome.err
        assert_same_run(copy, tmp_path / "whole")


def test_a_run_killed_again_and_again_ends_like_an_unbroken_one(cli, long, unbroken, tmp_path):
    command = [*long, "--run_dir", tmp_path, OFTEN]
    with started(*command, "--data.workers=1") as process:
        wait_for(process, "epoch 2/")
        os.killpg(process.pid, signal.SIGKILL)
    for name, nth in (("last.ckpt", 3), ("metrics.csv", 1), ("result.json", 1)):
        with started(*command, before=KILL_WHILE_WRITING.format(name, nth)) as process:
            assert ended(process)[0] == -signal.SIGKILL
    assert cli(*command).status == 0
    assert_same_run(tmp_path, unbroken)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in unbroken.iterdir()}


def test_spawned_workers_give_the_same_run(cli, long, unbroken, tmp_path):
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method("spawn", force=True)
    try:
        assert cli(*long, "--run_dir", tmp_path, "--data.workers=1").status == 0
    finally:
        multiprocessing.set_start_method(before, force=True)
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_stops_the_run_and_only_slurms_requeues_it(
    cli, long, unbroken, program, tmp_path, number
):
    calls, folder = program("scontrol"), tmp_path / "run"
    with started(*long, "--run_dir", folder, "--data.workers=1", SLURM_JOB_ID="41") as process:
        wait_for(process, "epoch 1/")
        os.killpg(process.pid, number)
        status, _, err = ended(process)
    assert status == 128 + number and not (folder / "result.json").exists()
    assert f"holds step {Checkpoint.read(folder / 'last.ckpt').steps}." in err
    assert (calls.read_text() if calls.exists() else "") == "requeue 41\n" * (status == 138)
    assert cli(*long, "--run_dir", folder).status == 0
    assert_same_run(folder, unbroken)


def test_a_signal_saves_the_step_that_it_arrives_in(cli, long, program, tmp_path, monkeypatch):
    def signalling(self, trainer, *_):
        if trainer.global_step == 5:
            signal.raise_signal(signal.SIGUSR1)

    monkeypatch.setattr(MetricsFile, "on_train_batch_start", signalling)
    for name, value in {"JOB_ID": "44", "ARRAY_JOB_ID": "41", "ARRAY_TASK_ID": "3"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    calls = program("scontrol")
    cli(*long).refused("not requeued", "--run_dir")
    assert cli(*long, "--run_dir", tmp_path / "run").status == 138
    assert Checkpoint.read(tmp_path / "run/last.ckpt").steps == 6
    assert calls.read_text() == "requeue 41_3\n"


def test_ctrl_c_while_scoring_is_an_interruption_and_no_error(cli, unbroken, monkeypatch):
    monkeypatch.setattr(Task, "on_test_epoch_start", lambda _: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        outcome = cli("test", "--ckpt_path", unbroken / "last.ckpt")
    finally:
        signal.signal(signal.SIGINT, before)
    assert outcome.status == 130 and "Stopped by SIGINT" in outcome.err


def test_the_batch_script_gives_the_command_its_allocation(program):
    calls, script = program("srun"), Path(__file__).parents[2] / "cluster/train.sbatch"
    job = {"SLURM_JOB_NUM_NODES": "2", "SLURM_NTASKS_PER_NODE": "4", "SLURM_CPUS_PER_TASK": "9"}
    subprocess.run(["bash", script, "fit", "-c", "x.yaml"], env=os.environ | job, check=True)
    expected = "motion-pde fit -c x.yaml --trainer.num_nodes 2 --trainer.devices 4\n"
    assert calls.read_text().endswith(expected)


def test_a_folder_in_use_is_refused(cli, small, tmp_path):
    command = ["fit", *small, "--trainer.max_epochs=9999", "--run_dir", tmp_path]
    with started(*command) as process:
        wait_for(process, "epoch 1/")
        cli(*command).refused(tmp_path, "in use")
        assert process.poll() is None


def test_a_run_that_has_lost_its_lock_writes_no_more(cli, small, tmp_path, monkeypatch):
    def suspended(self, trainer, task):
        if trainer.current_epoch == 1:
            (tmp_path / "rival").write_text("another run's lock")
            (tmp_path / "rival").replace(tmp_path / ".lock")
            time.sleep(2.5)

    monkeypatch.setattr(MetricsFile, "on_train_epoch_start", suspended)
    cli("fit", *small, "--run_dir", tmp_path).refused(tmp_path, "taken over")
    assert Checkpoint.read(tmp_path / "last.ckpt").steps == 2


def test_a_full_disk_leaves_the_checkpoint_before(cli, long, unbroken, tmp_path):
    """The limit on a file's size makes real writes fail part way, as a full disk does."""
    filling = """
import resource
from lightning_app.callbacks import MetricsFile
def fill(self, trainer, task):
    if trainer.current_epoch == 2:
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
MetricsFile.on_train_epoch_start = fill
"""
    with started(*long, "--run_dir", tmp_path, before=filling) as process:
        status, _, err = ended(process)
    checkpoint = tmp_path / "last.ckpt"
    assert status == 1 and f"{checkpoint}: File too large. {checkpoint} holds step 8." in err
    assert not [*tmp_path.glob("*.partial")]
    assert cli(*long, "--run_dir", tmp_path).status == 0
    assert_same_run(tmp_path, unbroken)
