import json
import shutil

import guides
import pytest
import torch
import yaml
from recordings import moving_block, write
from runs import assert_same_weights, rows, weights

from lightning_app import PointClassifier

pytestmark = pytest.mark.slow


def test_a_run_folder_holds_what_was_done_and_what_came_of_it(trained):
    names = {"config.yaml", "metrics.csv", "last.ckpt", "probabilities.csv", "result.json"}
    assert {path.name for path in trained.iterdir()} == {*names, "files.json"}
    result, table = (
        json.loads((trained / "result.json").read_text()),
        rows(trained / "probabilities.csv"),
    )
    correct = sum(row["label"] == row["predicted"] for row in table)
    assert [row["subject"] for row in table] == ["6", "7"] * 3  # subject 7 is shorter than a clip
    expected = {"accuracy": correct / 6, "correct": correct, "recordings": 6, "split": "test"}
    expected |= {"steps": 12, "frames": 4, "points": 64, "seed": 0}
    assert {key: result[key] for key in expected} == expected
    assert result["versions"]["torch"] == torch.__version__
    metrics = rows(trained / "metrics.csv")
    assert [int(row["step"]) for row in metrics] == [2, 4, 6, 8, 10, 12]
    for row in metrics:
        total = float(row["train/cross_entropy"]) + 0.1 * float(row["train/pde"])
        assert float(row["train/loss"]) == pytest.approx(total, rel=1e-5)
    assert [bool(row["test/accuracy"]) for row in metrics] == [False] * 5 + [True]


def test_it_learns_actions_that_differ_only_in_direction(cli, small, tmp_path):
    for action in (1, 2):
        for subject in range(1, 11):
            write(
                tmp_path / f"a{action}_s{subject}_e1.mat", moving_block(action, subject, frames=8)
            )
    flags = ["--data.root", tmp_path, "--trainer.max_epochs", 60, "--model.lr", 0.01]
    assert cli("fit", *small, *flags, "--json").json["accuracy"] >= 0.9


def test_the_saved_config_repeats_the_run_and_the_seed_changes_it(cli, trained, tmp_path):
    again = ["fit", "--config", trained / "config.yaml", "--run_dir"]
    assert cli(*again, tmp_path / "same", "--data.workers", 1).status == 0
    assert_same_weights(tmp_path / "same", trained)
    assert cli(*again, tmp_path / "other", "--seed_everything", 1).status == 0
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "other", trained)


def test_validation_subjects_are_scored_in_place_of_the_test_subjects(cli, small, tmp_path):
    result = cli(
        "fit", *small, "--data.val_subjects", "[1,2]", "--run_dir", tmp_path, "--json"
    ).json
    assert (result["split"], result["recordings"]) == ("val", 6)
    assert {row["subject"] for row in rows(tmp_path / "probabilities.csv")} == {"1", "2"}
    [seen] = torch.load(tmp_path / "last.ckpt")["motion_pde"]["provenance"]["seen"]
    assert seen["subjects"] == ["3"]
    last = rows(tmp_path / "metrics.csv")[-1]
    assert float(last["val/accuracy"]) == pytest.approx(result["accuracy"])
    assert "test/accuracy" not in last
    again = cli("validate", "--ckpt_path", tmp_path / "last.ckpt", "--json").json
    assert again["correct"] == result["correct"] and again["split"] == "val"


def test_a_finished_run_is_left_alone_and_another_experiment_is_refused(cli, trained):
    before = {path: path.stat().st_mtime_ns for path in trained.iterdir()}
    command = ["fit", "--config", trained / "config.yaml", "--run_dir", trained]
    assert cli(*command, "--json").json == json.loads((trained / "result.json").read_text())
    cli(*command, "--model.mask_ratio", 0.25).refused("model.mask_ratio was None, now 0.25")
    cli(*command, "--model.weights", trained / "last.ckpt").refused("other --model.weights")
    assert {path: path.stat().st_mtime_ns for path in trained.iterdir()} == before


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(
    cli, small, tmp_path, monkeypatch
):
    losses = PointClassifier.losses

    def diverging(self, batch):
        loss = losses(self, batch)["loss"]
        return {"loss": loss * (torch.nan if self.global_step == 3 else 1)}

    monkeypatch.setattr(PointClassifier, "losses", diverging)
    cli("fit", *small, "--run_dir", tmp_path).refused("not finite", "holds step 2")
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())
    assert not (tmp_path / "result.json").exists()


def test_training_skips_bad_files_only_when_asked(cli, small, msr_root, tmp_path):
    root = shutil.copytree(msr_root, tmp_path / "data")
    (root / "a01_s06_e01_sdepth.mat").write_bytes(b"")
    sparse = moving_block()
    sparse[:3], sparse[1, 9, 9] = 0, 500
    write(root / "a01_s01_e02_sdepth.bin", sparse)
    command = ["fit", *small, "--data.root", root, "--json"]
    cli(*command).refused("a01_s06_e01_sdepth.mat: the file is empty", "--data.skip_bad_files")
    result = cli(*command, "--data.skip_bad_files", "true").json
    assert (result["recordings"], result["data"]["left_out"]) == (5, 1)


@pytest.mark.parametrize(
    "flag",
    [
        "--trainer.precision=bf16-mixed",
        "--trainer.precision=64-true",
        "--data.normalisation=clip",
        "--data.normalisation=fixed",
        "--data.frames=1",
        "--data.points=8",
        "--model.optimiser=sgd",
        "--model.mask_ratio=0.1",
        "--model.pde_loss=paper",
        "--model.spectral_order=3",
        "--model.target=temporal",
        "--model.temporal_head=8",
    ],
)
def test_an_option_changes_the_run_and_its_checkpoint_scores_the_same(cli, trained, tmp_path, flag):
    command = ["fit", "--config", trained / "config.yaml", "--run_dir", tmp_path, "--json"]
    result = cli(*command, flag).json
    assert (
        rows(tmp_path / "metrics.csv")[-1]["train/loss"]
        != rows(trained / "metrics.csv")[-1]["train/loss"]
    )
    key, value = flag.removeprefix("--").split("=")
    section, name = key.split(".")
    assert str(yaml.safe_load((tmp_path / "config.yaml").read_text())[section][name]) == value
    again = cli("test", "--ckpt_path", tmp_path / "last.ckpt", "--json").json
    assert again["correct"] == result["correct"]


def test_lightnings_objects_are_taken_from_flags(cli, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [command] = guides.commands("usage.md", "Lightning's Trainer")
    flags = ["--data.val_subjects=[3]", "--trainer.check_val_every_n_epoch=1", "--run_dir=early"]
    flags += ["--trainer.max_epochs=9", "--trainer.callbacks.min_delta=1", "--json"]
    assert cli(*command, *small, *flags).json["steps"] == 4  # a step an epoch, and a patience of 3
    assert len(rows(tmp_path / "logs/lightning_logs/version_0/metrics.csv")) > 4
    cli(*command, *small, *flags, "--trainer.callbacks.patience=5").refused("different experiment")

    best = ["--trainer.callbacks=ModelCheckpoint", "--trainer.callbacks.monitor=train/loss"]
    assert cli("fit", *small, *best, "--run_dir=best").status == 0
    [path] = tmp_path.glob("best/checkpoints/*.ckpt")
    assert cli("test", "--ckpt_path", path).status == 0
    published = ["--trainer.callbacks.monitor=as_published/accuracy", "--data.as_published=true"]
    cli("fit", *small, *best, *published).refused("may not monitor")


def test_gradients_can_be_clipped_in_mixed_precision(cli, small):
    flags = ["--trainer.precision=bf16-mixed", "--trainer.gradient_clip_val=0.1", "--json"]
    assert cli("fit", *small, *flags).json["precision"] == "bf16-mixed"
