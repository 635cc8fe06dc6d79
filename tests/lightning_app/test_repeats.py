"""Seeds and folds, their pooled scores, and comparisons."""

import json
import shutil

import numpy as np
import pytest
from recordings import moving_block, write
from runs import rows
from scipy import stats

from lightning_app.checkpoint import Checkpoint
from lightning_app.run.folder import Predictions
from lightning_app.scores import accuracies
from lightning_app.study.summary import confusion, difference

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def repeated(cli, small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repeats") / "runs"
    command = ["repeat", *small, "--seeds", 0, 1, "--folds", "each", "--run_dir", folder]
    return command, folder, cli(*command, "--json").json


def predictions(labels, predicted, subjects):
    paths = [f"{number}.npy" for number in range(len(labels))]
    return Predictions(
        [*"abc"], paths, np.array(subjects, str), np.array(labels), np.eye(3)[predicted]
    )


def test_each_training_subject_is_left_out_once_and_the_folds_are_pooled(cli, repeated):
    command, folder, summary = repeated
    assert [*summary["subjects"]] == ["1", "2", "3"] and summary["split"] == "val"
    for seed, score in summary["seeds"].items():
        folds = [rows(folder / f"seed{seed}-fold{n}/probabilities.csv") for n in (1, 2, 3)]
        assert [{row["subject"] for row in fold} for fold in folds] == [{"1"}, {"2"}, {"3"}]
        right = [row["label"] == row["predicted"] for fold in folds for row in fold]
        assert (score["correct"], score["recordings"]) == (sum(right), 9)
    assert np.trace(summary["confusion"]) / 18 == pytest.approx(summary["accuracy"])
    again = cli(*command)
    assert "Starting" not in again.err and "pooled over 3 folds" in again.out


def test_a_chain_is_repeated_with_the_seed_of_its_flags(cli, small, tmp_path):
    command = ["repeat", "pretrain.yaml", "probe.yaml", *small, "--seed_everything=7"]
    summary = cli(*command, "--folds", "[1]", "--run_dir", tmp_path, "--json").json
    assert summary["runs"] == {"7": ["seed7-fold1"]}

    stages = tmp_path / "seed7-fold1"
    first, second = (Checkpoint.read(stages / f"{n}/last.ckpt") for n in ("1-pretrain", "2-probe"))
    assert second.provenance.started_from == first.digest() and second.provenance.seed == 7


def test_the_mean_class_accuracy_is_not_that_of_folds_that_lack_a_class():
    pooled = predictions([0, 0, 1, 1, 2], [0, 0, 1, 1, 0], [1, 2, 1, 2, 2])
    assert accuracies(confusion(pooled))["mean_class_accuracy"] == pytest.approx(2 / 3)


def test_repeats_are_reported_and_compared(cli, repeated, trained, tmp_path):
    _, folder, summary = repeated
    assert cli("report", folder).status == 0
    assert f"{summary['accuracy']:.2%}" in (folder / "report.html").read_text()
    assert (folder / "figures/confusion-matrix.pdf").exists()
    copy = shutil.copytree(folder, tmp_path / "copy")
    _, row = cli("report", folder, copy, "--out", tmp_path / "both", "--json").json["runs"]
    assert row["verdict"] == "within the noise" and row["against the first"].startswith("+0.0")
    cli("report", folder, trained).refused("has scored other recordings")
    cut = copy / "seed0-fold1/probabilities.csv"
    cut.write_text("".join(cut.read_text().splitlines(keepends=True)[:2]))
    cli("report", copy).refused(cut, "cut short")


def test_a_difference_has_the_interval_of_a_paired_test_over_subjects():
    subjects, labels = np.repeat(range(6), 20), np.zeros(120, int)
    wrong = np.random.default_rng(0).random((2, 120)) < [[0.6], [0.1]]
    first, second = ([predictions(labels, row.astype(int), subjects)] for row in wrong)
    by_subject = (~wrong).reshape(2, 6, 20).mean(2)
    low, high = stats.ttest_rel(by_subject[1], by_subject[0]).confidence_interval()
    gain = difference(first, second)
    assert (gain.value - gain.margin, gain.value + gain.margin) == pytest.approx((low, high))
    assert not gain.is_noise and difference(first, first + second).is_noise


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--seeds, --folds or both"),
        (["--folds", "[1]", "[6]"], "some of the training subjects"),
        (["--folds", "[1]", "[4]"], "no recording of the val subjects"),
        (["--folds", "[1,2]", "[2]"], "subject 2 is in two"),
        (["--folds", "[]"], "names no subject"),
        (["--seeds", "1", "--seed_everything=2"], "is what --seeds varies"),
        (["--folds", "[1]", "--data.val_subjects=[2]"], "is what --folds varies"),
        (["--seeds", "1", "--model.weights=absent.ckpt"], "absent.ckpt"),
        (["--seeds", "1", "--model.loss_term=mine.Term"], "needs --import"),
    ],
)
def test_mistakes_are_named_before_anything_runs(cli, small, tmp_path, flags, words):
    cli("repeat", *small, *flags, "--run_dir", tmp_path / "runs").refused(words)
    assert not (tmp_path / "runs").exists()


def test_a_fold_may_not_name_a_test_subject_of_a_users_own(cli, tmp_path):
    lines = ["path,label,subject,split"]
    for number, (subject, split) in enumerate(
        [("anna", "train"), ("ben", "train"), ("cy", "test")]
    ):
        for label in (1, 2):
            write(tmp_path / f"{subject}{label}.bin", moving_block(label, number + 1))
            lines.append(f"{subject}{label}.bin,{label},{subject},{split}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    flags = ["-c", "depth-folder.yaml", "--data.root", tmp_path, "--folds", "[anna]", "[cy]"]
    cli("repeat", *flags).refused("cy is a test subject")


def test_a_newer_summary_is_refused(cli, repeated, tmp_path):
    path = shutil.copytree(repeated[1], tmp_path / "copy") / "repeats.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 9}))
    cli("report", path.parent).refused("needs a newer motion-pde")
