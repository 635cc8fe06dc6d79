"""Sweep files, run on this machine: their trials and their ranking."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from runs import rows, weights

from lightning_app.bundled import SWEEPS
from lightning_app.run.folder import Predictions
from lightning_app.study.ranking import Score, rank, ranking_latex
from lightning_app.study.runs import Arguments
from lightning_app.study.sweep import read_sweep

pytestmark = pytest.mark.slow


def sweep_file(folder, **changes):
    content = yaml.safe_load((SWEEPS.folder / "sweep-msr.yaml").read_text()) | changes
    (path := folder / "sweep.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return path


@pytest.fixture(scope="module")
def swept(cli, small, tmp_path_factory):
    """The command line of two trials on two folds, and its finished folder."""
    folder = tmp_path_factory.mktemp("sweep")
    file, run_dir = sweep_file(folder, run_cap=2), folder / "trials"
    command = ["sweep", file, *small[2:], "--jobs=2", "--folds", "[1]", "[2]", "--json"]
    assert cli(*command, "--run_dir", run_dir).json
    return command, run_dir


def test_the_values_reach_the_model_and_only_validation_subjects_are_scored(swept):
    for trial, order in ((1, 4), (2, 12)):
        for fold in (1, 2):
            run = swept[1] / f"trial{trial}-fold{fold}"
            assert weights(run)["solver.solver.spectral.sine"].shape == (order, 32)
            assert {row["subject"] for row in rows(run / "probabilities.csv")} == {str(fold)}


def test_it_continues_and_ranks_by_the_mean_over_folds(cli, swept, tmp_path):
    command, run_dir = swept[0], shutil.copytree(swept[1], tmp_path / "trials")
    for run, accuracy in {"1-fold1": 0.9, "1-fold2": 0.1, "2-fold1": 0.5, "2-fold2": 0.7}.items():
        path = run_dir / f"trial{run}/result.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"accuracy": accuracy}))
    ranking = cli(*command, "--run_dir", run_dir).json
    assert [(row["trial"], row["val/accuracy"]) for row in ranking] == [(2, 0.6), (1, 0.5)]
    assert [row["model.spectral_order"] for row in rows(run_dir / "ranking.csv")] == ["12", "4"]

    (run_dir / "trial2-fold2/result.json").unlink()
    outcome = cli(*command, "--run_dir", run_dir)
    assert outcome.err.count("Starting") == 1 and len(outcome.json) == 2


def test_a_metric_that_is_not_logged_is_refused_after_one_trial(cli, small, tmp_path):
    file = sweep_file(tmp_path, run_cap=2, metric={"name": "val/joy", "goal": "maximize"})
    flags = [*small[2:], "--data.val_subjects=[1]", "--run_dir", tmp_path / "trials"]
    outcome = cli("sweep", file, *flags)
    outcome.refused("do not log the sweep's metric, val/joy")
    assert outcome.err.count("Starting") == 1


def test_settings_are_ranked_by_their_mean_over_seeds(cli, small, tmp_path):
    command = ["sweep", sweep_file(tmp_path, run_cap=2), *small[2:], "--data.val_subjects=[1]"]
    command += ["--seeds", 0, 1, "--run_dir", tmp_path / "trials", "--json"]
    assert cli(*command).status == 0
    for trial, accuracy in enumerate([0.9, 0.6, 0.1, 0.6], 1):
        path = tmp_path / f"trials/trial{trial}/result.json"
        result = json.loads(path.read_text())
        assert result["seed"] == (trial > 2)
        path.write_text(json.dumps(result | {"accuracy": accuracy}))
    ranking = [(r["trial"], r["val/accuracy"], r["spread"], r["seeds"]) for r in cli(*command).json]
    assert ranking == [(2, 0.6, 0, 2), (1, 0.5, pytest.approx(0.32**0.5), 2)]
    assert cli("report", tmp_path / "trials").status == 0


def test_trials_on_different_recordings_are_not_ranked_together(cli, swept, tmp_path):
    command, run_dir = swept[0], shutil.copytree(swept[1], tmp_path / "trials")
    result, files = (run_dir / f"trial2-fold1/{name}.json" for name in ("result", "files"))
    result.write_text(result.read_text().replace('"fingerprint": "', '"fingerprint": "0'))
    assert len(cli(*command, "--run_dir", run_dir).json) == 2  # just another split
    files.write_text(files.read_text().replace("a01_s01", "a01_s04"))
    cli(*command, "--run_dir", run_dir).refused("added: a01_s04", "removed: a01_s01")


def test_its_report_has_a_heat_map_and_the_ranking(cli, swept):
    assert cli("report", swept[1], "--format", "svg").status == 0
    drawn = (swept[1] / "figures/heat-map.svg").read_text()
    assert ">spectral order<" in drawn and "model." not in drawn and "val/" not in drawn
    assert "spectral order & validation accuracy" in (swept[1] / "ranking.tex").read_text()
    for row in rows(swept[1] / "ranking.csv"):
        assert f">{float(row['val/accuracy']):.3f}<" in drawn
        assert (
            f"<td>{float(row['val/accuracy']):.4f}</td>" in (swept[1] / "report.html").read_text()
        )


def score_of(right, recordings=100):
    """The score of a trial that labels the first so many of two classes' recordings `right`."""
    labels, guesses = np.zeros(recordings, int), (np.arange(recordings) >= right).astype(int)
    paths, subjects = [f"{n}.npy" for n in range(recordings)], np.full(recordings, "1")
    predictions = Predictions(["a", "b"], paths, subjects, labels, np.eye(2)[guesses])
    return Score(right / recordings, recordings, predictions)


def test_the_ranking_says_which_settings_tie_or_lie_within_the_noise():
    sweep = replace(read_sweep("sweep-msr.yaml"), trials=[{"model.lr": n} for n in range(6)])
    ranking = rank(sweep, [*map(score_of, (70, 90, 89, 90, 70)), None])
    assert [(row["place"], row["verdict"]) for row in ranking] == [
        *[(1, "tied for best")] * 2,
        (3, "within the noise"),
        *[(4, "worse")] * 2,
        (None, None),
    ]
    assert re.findall(r"boldmath ([\d.]+)", ranking_latex(sweep, ranking)) == ["0.9", "0.9"]


def test_the_noise_of_another_metric_is_known_only_from_seeds():
    sweep = replace(read_sweep("sweep-msr.yaml"), trials=[{"model.lr": n} for n in range(3)])
    scores = [Score(value, 9) for value in (0.9, 0.8, 0.1, 0.7, 0.7, 0.12, 0.8, 0.6, 0.11)]
    assert [row["verdict"] for row in rank(sweep, scores[:3])] == ["best", *["noise unknown"] * 2]
    ranking = rank(sweep.over_seeds([0, 1, 2]), scores)
    assert [row["verdict"] for row in ranking] == ["best", "within the noise", "worse"]


@pytest.mark.parametrize("name", [path.name for path in SWEEPS.folder.glob("*.yaml")])
def test_a_shipped_sweep_holds_out_subjects_and_varies_the_mask_ratio(name, tmp_path):
    sweep = read_sweep(name)
    assert len({trial["model.mask_ratio"] for trial in sweep.trials}) == 4
    for trial, [run] in zip(sweep.trials, sweep.plan(Arguments(), [], tmp_path), strict=True):
        assert run.stages[0].config.model.mask_ratio == trial["model.mask_ratio"]
        assert all(stage.config.data.val_subjects for stage in run.stages)


def test_a_trial_may_choose_a_config_and_overrules_the_commands_flag(tmp_path):
    command = ["motion-pde", "fit", "-c", "msr.yaml", "--data.val_subjects=[4]", "--model.lr=9"]
    parameters = {"config": {"values": ["probe.yaml", "finetune.yaml"]}, "model.lr": {"value": 0.5}}
    file = sweep_file(tmp_path, command=[*command, "${args}"], parameters=parameters)

    configs = [run.config for [run] in read_sweep(str(file)).plan(Arguments(), [], tmp_path)]
    assert [(c.stage.name, c.model.lr) for c in configs] == [("probe", 0.5), ("finetune", 0.5)]


def test_random_trials_keep_to_their_ranges_and_come_again(tmp_path):
    parameters = {
        "model.lr": {"distribution": "log_uniform_values", "min": "1e-5", "max": 0.1},
        "model.spectral_order": {"min": 2, "max": 4},
        "model.mask_ratio": {"min": 0.5, "max": 1.0},
        "data.frames": {"value": 8},
    }
    file = str(sweep_file(tmp_path, method="random", run_cap=200, parameters=parameters))
    rates, orders, ratios, frames = zip(*map(dict.values, read_sweep(file).trials), strict=True)
    assert 80 < sum(1e-5 <= rate < 1e-3 for rate in rates) < 120 and max(rates) <= 0.1
    assert ({*orders}, {*frames}, len({*ratios})) == ({2, 3, 4}, {8}, 200) and min(ratios) >= 0.5
    assert read_sweep(file) == read_sweep(file)


@pytest.mark.parametrize(
    ("changes", "flags", "words"),
    [
        ({"method": "bayes"}, [], "the method bayes needs W&B"),
        ({"method": "random"}, [], "run_cap"),
        ({"metric": {"name": "test/accuracy"}}, [], "test split"),
        ({"metric": {"name": "val/accuracy", "goal": "maximise"}}, [], "maximize or minimize"),
        ({"command": ["python", "other.py", "${args}"]}, [], "must be motion-pde"),
        ({"command": ["motion-pde", "fit", "-c", "msr.yaml", "${args}"]}, [], "val_subjects"),
        ({"parameters": {"model.mask_ratio": {"values": [1, 0]}}}, [], "mask_ratio must be above"),
        ({"parameters": {k: {"min": 1, "max": 9000} for k in "abc"}}, [], "10,000 trials"),
        ({}, ["--model.mask_ratio=1"], "varies"),
        ({}, ["-c", "finetune.yaml"], "--model.mask_ratio does not apply to the finetune stage"),
        ({"run_cap": 1}, ["--data.val_subjects=[]"], "never scores the test split"),
    ],
)
def test_mistakes_are_named_before_anything_runs(cli, tmp_path, changes, flags, words):
    file = sweep_file(tmp_path, **changes)
    cli("sweep", file, *flags, "--run_dir", tmp_path / "trials").refused(words)
    assert not (tmp_path / "trials").exists()


@pytest.mark.parametrize(
    ("further", "space", "cause"),
    [
        ("early_terminate: {type: hyperband}", "{values: [1]}", "early_terminate needs W&B"),
        ("", "{parameters: {lr: {values: [1]}}}", "nested parameters of model"),
        ("", "{distribution: log_normal, mu: 0}", "distribution log_normal of model needs"),
        ("", "{min: 1, max: 9, q: 2}", "the q of model needs"),
    ],
)
def test_what_only_an_agent_can_do_is_refused_by_name(cli, tmp_path, further, space, cause):
    lines = ["command: [motion-pde, fit, '${args}']", "method: random", "run_cap: 2", further]
    lines += ["metric: {name: val/accuracy, goal: maximize}", f"parameters: {{model: {space}}}"]
    (tmp_path / "s.yaml").write_text("\n".join(lines))
    cli("sweep", tmp_path / "s.yaml").refused(cause)
