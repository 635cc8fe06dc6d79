"""What earlier releases have stored still opens, and computes the same.

`tests/released/make.py` wrote the files. The folders v1 and v2 are from the first days of their
format versions. v2-6c5f168 has the keys that version 2 gained afterwards, and more kinds of run.
v3 has the same runs, with checkpoints of version 3.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from recordings import moving_block, write
from runs import numbers, weights
from torch.testing import assert_close

import lightning_app
from lightning_app import IdempotentPretraining, Model, PointClassifier, SkeletonProbe
from lightning_app.study.results_table import ResultsTable
from lightning_app.study.summary import Repeats

RELEASED = Path(__file__).parents[1] / "released"
LATER_RELEASES = ["v2-6c5f168", "v3"]
NETWORKS = list(json.loads((RELEASED / "v2-6c5f168/outputs.json").read_text())["networks"])
FROM_CACHE = ["--data.cache_dir=cache", "--json"]


def read_json(*path):
    return json.loads(Path(*path).read_text())


@pytest.fixture(params=sorted(RELEASED.glob("v*")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    """A copy of a release's files, as the working folder. Their recordings are gone."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))


@pytest.fixture(params=LATER_RELEASES)
def later(request, tmp_path, monkeypatch):
    """Like `stored`, for the files that only the later releases have."""
    monkeypatch.chdir(shutil.copytree(RELEASED / request.param, tmp_path / "copy"))


def assert_scores_as_it_did(cli, run, answers="probabilities.csv"):
    now = cli("test", f"--ckpt_path={run}/last.ckpt", "--run_dir=again", *FROM_CACHE).json
    then = read_json(run, "result.json")
    assert now["data"] == {"copies_left_out": []} | then["data"]
    assert now["correct"] == then["correct"]
    for new, old in zip(numbers(Path("again", answers)), numbers(Path(run, answers)), strict=True):
        assert new == pytest.approx(old, abs=1e-5)


@pytest.mark.parametrize("run", ["points", "skeleton/1-pretrain", "skeleton/2-probe"])
def test_a_stored_checkpoint_scores_its_stored_cache_as_it_did(cli, stored, run):
    assert_scores_as_it_did(cli, run)


def test_a_stored_run_is_reviewed_and_combined_from_its_cache(cli, stored):
    assert cli("review", "points", *FROM_CACHE).json["table"] == "points/review.csv"
    cli("test", "--ckpt_path=points/last.ckpt", "--run_dir=again", *FROM_CACHE)
    combined = cli("combine", "points", "again", "--json").json
    assert combined["correct"] == read_json("points/result.json")["correct"]


def test_a_stored_classifier_of_a_custom_folder_scores_as_it_did(cli, later):
    assert_scores_as_it_did(cli, "custom")


@pytest.mark.parametrize("run", ["point-detector", "skeleton-detector"])
def test_a_stored_detector_scores_its_stored_cache_as_it_did(cli, later, run):
    assert_scores_as_it_did(cli, run, "actions.csv")


def test_a_stored_detector_finds_the_actions_that_it_found(later):
    session = np.load("inputs.npz")["session"]
    found = Model.load("skeleton-detector/last.ckpt").detect(session)
    for action, then in zip(found, read_json("outputs.json")["actions"], strict=True):
        now = [action.label, action.start, action.end, action.probability]
        assert now == pytest.approx(then, abs=1e-5)


@pytest.mark.parametrize("run", NETWORKS)
def test_a_stored_task_opens_whole_and_computes_what_it_did(later, run):
    path, then = Path(run, "last.ckpt"), read_json("outputs.json")["networks"][run]
    task = getattr(lightning_app, then["task"]).load_from_checkpoint(path).eval()
    assert_close(task.state_dict(), torch.load(path)["state_dict"], rtol=0, atol=0)

    clips = torch.from_numpy(np.load("inputs.npz")[run])
    assert_close(task(clips), torch.tensor(then["output"]), rtol=1e-4, atol=1e-5)


def test_a_stored_checkpoint_labels_a_raw_recording_as_it_did(stored):
    then = numbers(Path("points/probabilities.csv"))[0]
    model = Model.load("points/last.ckpt")
    now = model.predict(moving_block(1, 6, frames=13)).probabilities
    assert now == pytest.approx([then[name] for name in model.classes], abs=1e-5)


def test_stored_checkpoints_open_as_tasks(stored):
    task = PointClassifier.load_from_checkpoint("points/last.ckpt").eval()
    clips = torch.rand(2, 4, 64, 3)
    assert task(clips).equal(Model.load("points/last.ckpt").network(clips))
    assert task.solver.mask_tokens.equal(weights(Path("points"))["solver.mask_tokens"])
    learner = IdempotentPretraining.load_from_checkpoint("skeleton/1-pretrain/last.ckpt").learner
    assert learner.hint.bias.equal(weights(Path("skeleton/1-pretrain"))["learner.hint.bias"])
    probe = SkeletonProbe.load_from_checkpoint("skeleton/2-probe/last.ckpt")
    assert probe.hparams["readout"] == "time"


def test_a_stored_run_whose_solver_had_no_weight_continues_without_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "v1", tmp_path / "copy"))
    content, config = torch.load("cut/last.ckpt"), Path("cut/config.yaml")
    content["motion_pde"]["config"]["model"]["pde_weight"] = 0.0
    torch.save(content, "cut/last.ckpt")
    config.write_text(config.read_text().replace("pde_weight: 0.1", "pde_weight: 0.0"))
    flags = ["--data.cache_dir=cache", "--trainer.callbacks=null", "--run_dir=cut", "--json"]
    assert cli("fit", "-c", config, *flags).json["steps"] == 3
    assert "solver.mask_tokens" not in weights(Path("cut"))


def fit_again(cli, run):
    flags = [f"--run_dir={run}", "--trainer.callbacks=null", *FROM_CACHE]
    return cli("fit", "-c", f"{run}/config.yaml", *flags)


def test_a_stored_finished_run_stays_finished(cli, stored):
    assert fit_again(cli, "points").json == read_json("points/result.json")


@pytest.mark.parametrize("run", ["custom", "point-detector", "skeleton-detector"])
def test_a_stored_finished_run_on_a_custom_folder_stays_finished(cli, later, run):
    assert fit_again(cli, run).json == read_json(run, "result.json")


def test_a_stored_run_is_still_that_of_the_command_that_began_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "v2-6c5f168", tmp_path / "copy"))
    root = yaml.safe_load(Path("custom/config.yaml").read_text())["data"]["root"]
    command = ["fit", "-c", "skeleton-folder.yaml", "-c", "finetune.yaml", f"--data.root={root}"]
    command += ["--data.frames=8", "--model.backbone_args.width=8", "--data.batch_size=4"]
    command += ["--trainer.max_epochs=3", "--run_dir=custom", *FROM_CACHE]
    assert cli(*command).json == read_json("custom/result.json")
    cli(*command, "--data.max_slowdown=4").refused("data.max_slowdown was 1.0, now 4.0")


def test_a_stored_unfinished_run_continues(cli, stored):
    continued = fit_again(cli, "cut")
    assert "Continuing from step 1" in continued.err and continued.json["steps"] == 3


def test_a_continued_run_has_the_losses_that_its_own_release_would_have_had(cli, later):
    assert fit_again(cli, "cut").status == 0
    now, then = numbers(Path("cut/metrics.csv")), numbers(Path("cut-continued.csv"))
    for new, old in zip(now, then, strict=True):
        assert new.keys() >= old.keys()
        assert (new["lr"], new["train/loss"]) == pytest.approx((old["lr"], old["train/loss"]), 1e-3)


@pytest.mark.parametrize("release", ["v2", *LATER_RELEASES])
def test_stored_repeats_give_their_summary_again(release):
    folder = RELEASED / release / "repeats"
    assert Repeats.read(folder).summary() == read_json(folder, "repeats.json")


def test_the_runs_of_a_stored_table_are_collected_into_the_same_cells(cli, later):
    cells = Path("scores/scores.csv")
    then = numbers(cells)
    cells.unlink()
    outcome = cli("reproduce", "scores.yaml", "--out=scores", "--collect")
    assert outcome.status == 0, outcome.err
    assert numbers(cells) == then


def test_a_stored_table_is_reported(cli, stored):
    assert cli("report", "table").status == 0
    assert "0.72" in Path("table/report.html").read_text()


def test_a_stored_table_of_format_2_is_reported(cli, tmp_path):
    folder = shutil.copytree(RELEASED / "table-v2", tmp_path / "table")
    assert cli("report", folder).status == 0 and "0.72" in (folder / "report.html").read_text()


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_table_knows_which_method_did_not_fit(version):
    table = ResultsTable.read(RELEASED / f"unfitted/v{version}.table.json")
    assert table.grid()[1:] == [["learns", "final", "90.0"], ["stuck", "did not fit", "5.0"]]


@pytest.mark.parametrize(
    ("name", "mark"), [("result.json", '"format": '), ("config.yaml", "format: ")]
)
def test_a_newer_run_folder_is_refused(cli, small, trained, tmp_path, name, mark):
    path = shutil.copytree(trained, tmp_path / "run") / name
    path.write_text(path.read_text().replace(mark, f"{mark}9"))
    outcome = cli("fit", *small, "--trainer.max_epochs=6", "--run_dir", path.parent)
    outcome.refused(path, "needs a newer motion-pde")


def test_a_checkpoint_with_a_later_setting_says_so(cli, trained, tmp_path):
    content = torch.load(trained / "last.ckpt")
    content["hyper_parameters"]["wings"] = 2
    torch.save(content, tmp_path / "later.ckpt")
    cli("test", "--ckpt_path", tmp_path / "later.ckpt").refused("wings", "newer motion-pde")


def test_a_finished_run_holds_on_another_machine_but_not_for_other_recordings(
    cli, trained, tmp_path, monkeypatch
):
    command = ["fit", "-c", trained / "config.yaml", "--run_dir", trained]
    monkeypatch.setattr("lightning_app.run.trainer.default_precision", lambda *_: "bf16-mixed")
    assert "already finished" in cli(*command, "--data.dataset.instructions=Ask.").err
    write(tmp_path / "a01_s01_e01_sdepth.mat", moving_block())
    cli(*command, "--data.root", tmp_path).refused("other recordings")


@pytest.mark.parametrize("run", ["points", "skeleton/2-probe", "custom", "skeleton-detector"])
def test_a_stored_model_of_single_people_labels_each_person(later, run):
    assert not Model.load(f"{run}/last.ckpt").labels_groups
