"""The driver of repeats, sweeps and tables, with stand-ins for the processes of its runs."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import yaml

from lightning_app.bundled import CONFIGS
from lightning_app.config.sources import file_sources
from lightning_app.study.driver import Progress, run_all, slots_for
from lightning_app.study.runs import Arguments, Experiment, survey

ONE_SLOT = [{"OMP_NUM_THREADS": "1"}]


def planned(folder, *configs, name="run", after=None, arguments=()):
    """Return a run of 40 epochs on MSR Action3D, whose recordings it does not need."""
    command_line = Arguments.parse(["fit", *arguments])
    experiment = Experiment.of(file_sources(["msr.yaml", *configs]), command_line)
    return experiment.plan(name, folder, after)


def failing_launcher():
    """Return a launcher whose processes end at once, and leave nothing but a message."""

    def launch(arguments, environment, log_file):
        log_file.write_text("error: it broke\n")
        return Mock(poll=lambda: 1)

    return Mock(side_effect=launch)


def train_for(run, epochs, seconds):
    run.folder.mkdir()
    (run.folder / "metrics.csv").write_text(f"epoch,step,seconds\n{epochs - 1},1,{seconds}\n")


def finish(run, seconds):
    run.folder.mkdir()
    (run.folder / "result.json").write_text(json.dumps({"format": 2, "seconds": seconds}))


def test_a_process_gets_the_config_that_was_planned_even_if_a_file_has_changed(cli, tmp_path):
    mine = Path(shutil.copy(CONFIGS.find("paper.yaml"), tmp_path))
    run, launcher = planned(tmp_path / "run", mine), failing_launcher()
    mine.write_text("model: {lr: 9}")

    run_all(survey([run]), ONE_SLOT, launcher)
    arguments = launcher.call_args.args[0]
    assert yaml.safe_load(cli(*arguments, "--print_config").out) == run.config.to_plain()


def test_a_process_gets_its_slot_and_its_flags_and_is_no_task_of_slurms(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    flags = ["--import=math", "--wandb", "--checkpoint_seconds=5.0"]
    run, launcher = planned(tmp_path / "run", arguments=flags), failing_launcher()

    run_all(survey([run]), [{"CUDA_VISIBLE_DEVICES": "3"}], launcher)
    arguments, environment, _ = launcher.call_args.args
    assert set(flags) <= set(arguments)
    assert environment["CUDA_VISIBLE_DEVICES"] == "3" and "SLURM_NTASKS" not in environment


def test_a_run_is_not_started_from_one_that_failed(tmp_path):
    first, launcher = planned(tmp_path / "first", "pretrain.yaml"), failing_launcher()
    second = planned(tmp_path / "second", "probe.yaml", after=first)
    assert run_all(survey([first, second]), ONE_SLOT * 2, launcher) == [first, second]
    assert launcher.call_count == 1


def test_each_visible_gpu_takes_one_run(tmp_path, monkeypatch):
    run = planned(tmp_path / "run")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots_for([run])] == ["3", "5"]


def test_no_time_is_given_before_an_epoch_has_ended(tmp_path):
    runs = [planned(tmp_path / "run")]
    assert Progress(runs, at_once=1).remaining_seconds(runs) is None


def test_the_remaining_time_follows_from_finished_and_running_runs(tmp_path):
    names = ["short", "long", "short", "long", "unseen"]
    runs = [planned(tmp_path / str(number), name=name) for number, name in enumerate(names)]
    finish(runs[0], seconds=100)
    train_for(runs[1], epochs=10, seconds=200)

    remaining = 600 + 100 + 800 + (100 + 800) / 2
    assert Progress(runs, at_once=1).remaining_seconds(runs[1:]) == pytest.approx(remaining)
    assert Progress(runs, at_once=2).remaining_seconds(runs[1:]) == pytest.approx(remaining / 2)


def test_free_slots_do_not_shorten_the_wait_for_starting_weights(tmp_path):
    first = planned(tmp_path / "first")
    runs = [first, planned(tmp_path / "second", after=first)]
    train_for(first, epochs=30, seconds=300)
    assert Progress(runs, at_once=8).remaining_seconds(runs) == pytest.approx(100 + 400)
