"""What people type, and how they name things."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from own import joints_of, write_own


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("trainer.accumulate_grad_batches", 0),
        ("trainer.check_val_every_n_epoch", 0),
        ("model.spectral_order", 10**9),
    ],
)
def test_an_absurd_number_is_refused(cli, small, flag, value):
    cli("fit", *small, "--data.val_subjects=[1]", f"--{flag}={value}").refused(flag.split(".")[1])


def test_a_recording_with_absurd_coordinates_is_named(cli):
    write_own(Path("own"), "points")
    np.save("own/train/right/far.npy", np.random.default_rng(0).random((4, 80, 3)) * 1e30)
    cli("fit", "-c", "points-folder.yaml", "--data.root=own").refused(
        "far.npy: its coordinates reach"
    )


@pytest.mark.slow
def test_any_name_stays_text(cli):
    names = ["\x1b[2Jwave", "挥手", os.fsdecode(b"caf\xe9")]
    for action, name in enumerate(names):
        for subject, split in enumerate(("train", "test")):
            Path("own", split, name).mkdir(parents=True)
            np.save(Path("own", split, name, f"{names[2]}.npy"), joints_of(action, subject))
    data = ["-c", "skeleton-folder.yaml", "--data.root=own"]
    outcomes = [
        cli("prepare", *data),
        cli("fit", *data, "-c", "finetune.yaml", "--trainer.max_epochs=1", "--run_dir=run"),
        cli("predict", "--ckpt_path=run/last.ckpt", "own/test", "--top=3"),
        cli("report", "run"),
    ]
    said = "".join(outcome.out + outcome.err for outcome in outcomes).encode().decode()
    assert not any(outcome.status for outcome in outcomes), said
    assert "\x1b" not in said and outcomes[2].out.count(r"\x1b[2Jwave (") == 3 and "挥手" in said
    assert json.loads(Path("run/result.json").read_text())["classes"].keys() == {*names}
    assert cli("prepare", *data, "--json").json["class_counts"]["train"] == [1, 1, 1]
