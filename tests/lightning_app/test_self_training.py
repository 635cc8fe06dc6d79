"""Learning from unlabelled recordings, by guessing their labels."""

import shutil

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from own import joints_of, write_own, write_table
from runs import assert_same_run, assert_same_weights, numbers, on_ranks
from skeletons import person, write, write_set

from datamodules import SkeletonDataModule
from datamodules.selection import Needs
from lightning_app import SkeletonClassifier
from lightning_app.callbacks import LastCheckpoint
from lightning_app.checkpoint import Checkpoint
from lightning_app.tasks import self_training
from lightning_app.tasks.objectives import Progress
from lightning_app.tasks.self_training import guess_labels, round_at, spread_labels

FOLDER = ["fit", "-c", "skeleton-folder.yaml", "-c", "finetune.yaml", "--trainer.accelerator=cpu"]
SMALL = ["--data.frames=8", "--model.backbone_args.width=16"]
EXACT = ["--trainer.precision=64-true", "--model.optimiser=sgd", "--model.lr=0.02"]
LABELS_TERM = """
from torch import nn
class Labelled(nn.Module):
    def forward(self, features, labels):
        assert len(features) == len(labels) > 0 and labels.min() >= 0
        return features.square().mean()
"""


def clusters(sizes, rng):
    """Features that lie in a cluster of each size, and the cluster of each."""
    members = np.arange(len(sizes)).repeat(sizes)
    return torch.from_numpy(np.eye(16)[members] + rng.normal(0, 0.1, (len(members), 16))), members


def first_labels(members, classes):
    """The labels of only the first member of each of so many clusters."""
    labels = np.full(len(members), -1)
    labels[np.searchsorted(members, range(classes))] = range(classes)
    return labels


def test_labels_spread_as_the_closed_form_says(monkeypatch):
    monkeypatch.setattr(self_training, "COMPARED_AT_ONCE", 7)
    vectors, members = clusters([9, 5, 12], np.random.default_rng(0))
    labels = first_labels(members, 3)
    labels[1] = 0

    unit = vectors.numpy() / np.linalg.norm(vectors, axis=1, keepdims=True)
    links = np.zeros((26, 26))
    for row, distances in enumerate(1 - unit @ unit.T):
        nearest = distances.argsort()[1:11]
        links[row, nearest] = np.exp(-8 * distances[nearest] / distances[nearest].max())
    links += links.T
    links /= np.sqrt(np.outer(links.sum(1), links.sum(1)))
    solved = np.linalg.solve(np.eye(26) - 0.98 * links, labels[:, None] == np.arange(3))
    expected = solved / solved.sum(0) * 26 / 3
    np.testing.assert_allclose(spread_labels(vectors, labels), expected, atol=2e-3)


@pytest.mark.parametrize("seed", range(5))
def test_classes_keep_their_unequal_shares_and_another_action_is_left_out(seed):
    vectors, members = clusters([61, 21, 11, 30], np.random.default_rng(seed))
    labels = first_labels(members, 3)
    guesses = guess_labels(vectors, torch.from_numpy(labels), share=0.9).numpy()

    assert (guesses[members == 3] == -1).all() and (guesses[labels >= 0] == -1).all()
    assert (guesses == members)[guesses >= 0].all()
    counts = np.bincount(guesses[guesses >= 0])
    assert counts[0] >= 50 and counts[1] >= 17 and counts[2] >= 9


def test_a_smaller_share_keeps_a_part_of_the_same_guesses():
    vectors, members = clusters([21, 21], np.random.default_rng(0))
    labels = torch.from_numpy(first_labels(members, 2))
    few, many = (guess_labels(vectors, labels, share) for share in (0.25, 0.75))
    assert few[few >= 0].bincount().tolist() == [5, 5] and (many >= 0).sum() == 30
    assert torch.equal(few[few >= 0], many[few >= 0])


def test_guessing_begins_after_a_quarter_of_the_steps_and_has_ten_rounds():
    rounds = [round_at(Progress(step, 400)) for step in range(400)]
    assert rounds == sorted(rounds)
    assert np.bincount(rounds) == pytest.approx([100, *[30] * 10], abs=1)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """One label a class, unequal unlabelled classes, and two that would give the test set away."""
    root, lines = tmp_path_factory.mktemp("few"), ["path,label,subject,split"]

    def add(name, label, subject, split, *numbers):
        write_table(root / f"{name}.csv", joints_of(*numbers))
        lines.append(f"{name}.csv,{label},{subject},{split}")

    for action, (label, count) in enumerate({"near": 9, "far": 3}.items()):
        add(f"given-{label}", label, "anna", "train", action, 1)
        add(f"test-{label}", label, "zoe", "test", action, 9)
        for trial in range(count):
            add(f"open-{label}-{trial}", "", "ben", "", action, 2, trial)
    add("of-a-test-subject", "", "zoe", "", 0, 9, 2)
    add("copy", "", "ben", "", 0, 9)
    (root / "labels.csv").write_text("\n".join(lines))
    return root


@pytest.fixture(scope="module")
def command(root):
    flags = ["--data.batch_size=5", "--trainer.max_epochs=4", "--data.mirror=false"]
    return [*FOLDER, *SMALL, *flags, "--data.root", root]


@pytest.fixture(scope="module")
def finished(cli, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("self-trained")
    return folder, cli(*command, *EXACT, "--run_dir", folder)


def test_the_folder_config_guesses_the_labels_and_says_so(cli, command, finished, root):
    folder, outcome = finished
    assert "finetune on 14 recordings" in outcome.err
    assert "Unlabelled recordings: 12 of those. Self-training guesses" in outcome.err
    assert "held out, and so not used: 1" in outcome.err and "copy.csv: a copy of" in outcome.err

    found = cli(*command, *EXACT, "--run_dir", folder, "--json").json["self_training"]
    total = sum(found["guessed"].values())
    assert found["unlabelled"] == 12 and found["guessed"]["near"] > 3 >= found["guessed"]["far"] > 0
    assert f"guessed labels for {total} of 12 unlabelled recordings" in outcome.out
    logged = [row["train/guessed"] for row in numbers(folder / "metrics.csv")]
    assert logged[0] == 0 and logged[-1] == total

    data = SkeletonDataModule(root=root, frames=8)
    guesses = SkeletonClassifier.load_from_checkpoint(folder / "last.ckpt").guesses.labels
    for recording, guess in zip(data.catalogue.recordings, guesses, strict=True):
        assert guess == -1 or f"open-{data.classes[guess]}" in recording.path


def test_the_weights_are_never_scored_on_what_they_guessed(cli, finished, root, tmp_path):
    assert Checkpoint.read(finished[0] / "last.ckpt").provenance.seen[0]["subjects"] == [
        "anna",
        "ben",
    ]
    shutil.copy(root / "open-near-0.csv", tmp_path)
    (tmp_path / "labels.csv").write_text("path,label,split\nopen-near-0.csv,near,test")
    scoring = cli("test", "--ckpt_path", finished[0] / "last.ckpt", "--data.root", tmp_path)
    scoring.refused("were trained on 1 of the 1")


def test_the_guesses_are_trained_on(cli, command, finished, tmp_path, monkeypatch):
    monkeypatch.setattr(self_training, "MIN_SUPPORT", np.inf)
    assert "for 0 of 12" in cli(*command, *EXACT, "--run_dir", tmp_path).out
    guessing, without = (numbers(each / "metrics.csv") for each in (finished[0], tmp_path))
    assert guessing[0] == without[0] and guessing[-1]["train/loss"] != without[-1]["train/loss"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model.self_training=false"], "ignoring 12. `--model.self_training true` learns"),
        (["-c", "probe.yaml"], "ignoring 12, as this stage learns only from labels"),
        (["-c", "pretrain.yaml"], "12 of those. Pretraining needs no labels"),
    ],
)
def test_every_stage_says_what_it_does_with_them(cli, command, tmp_path, flags, words):
    outcome = cli(*command, *flags, "--trainer.max_epochs=1", "--run_dir", tmp_path, "--json")
    assert f"Unlabelled recordings: {words}" in outcome.err and "self_training" not in outcome.json


def test_without_unlabelled_recordings_it_changes_nothing(cli, tmp_path):
    write_set(tmp_path / "data", "a{}_s{}_t1_skeleton.mat")
    command = ["fit", "-c", "utd-skeleton.yaml", "-c", "finetune.yaml", *SMALL]
    command += ["--data.root", tmp_path / "data", "--trainer.max_epochs=2"]
    for wanted in ("true", "false"):
        outcome = cli(*command, "--model.self_training", wanted, "--run_dir", tmp_path / wanted)
        assert outcome.status == 0 and "Unlabelled" not in outcome.err
    assert_same_run(tmp_path / "true", tmp_path / "false")


def test_a_withheld_label_is_in_no_batch_and_each_batch_has_given_ones(tmp_path):
    for trial in range(1, 5):
        for action in (1, 2):
            for subject in (1, 2, 3, 5):
                joints = person(action, 10 * subject + trial)
                write(tmp_path / f"a{action}_s{subject}_t{trial}_skeleton.mat", joints)
    data = SkeletonDataModule("utd-skeleton", root=tmp_path, labels_per_class=1, batch_size=8)
    selection, loader = data.select(Needs(guesses=True)), data.train_dataloader(Needs(guesses=True))
    assert len(loader) == len(data.train_dataloader()) == 3

    given, met = selection.recordings("train"), set()
    for batch in (batch for _ in range(8) for batch in loader):
        recordings = [data.catalogue.recordings[index] for index in batch["recordings"]]
        assert batch["labels"].tolist() == [r.label if r in given else -1 for r in recordings]
        assert 3 <= len(batch["given"]) == (batch["labels"][batch["given"]] >= 0).sum() <= 4
        met.update(recordings)
    assert len(given) == 2 and met == {r for r in data.catalogue.recordings if r.split == "train"}


def test_a_loss_term_sees_only_the_given_labels(cli, command, tmp_path):
    (tmp_path / "given_term.py").write_text(LABELS_TERM)
    flags = ["--import", tmp_path / "given_term.py", "--model.loss_term=given_term.Labelled"]
    assert cli(*command, *flags, "--run_dir", tmp_path / "run").status == 0
    cli(*command, *flags, "--data.batch_size=2").refused("--data.batch_size", "at least 3")


def test_a_loader_without_the_unlabelled_recordings_is_warned_of(root, caplog):
    data = SkeletonDataModule(root=root, frames=8)
    trainer = Trainer(max_steps=1, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(SkeletonClassifier(self_training=True), data.train_dataloader())
    assert "leaves out the unlabelled recordings" in caplog.text


@pytest.mark.slow
def test_every_checkpoint_leads_to_the_same_end(cli, command, tmp_path, monkeypatch):
    """A round lasts for more than a step, so some runs continue with stored guesses."""
    command, save, copies = [*command, "--trainer.max_epochs=12"], LastCheckpoint.save, {}

    def copying(self, trainer, again=False):
        save(self, trainer, again)
        if (step := trainer.global_step) in (5, 6, 7, 17) and step not in copies:
            folder, copy = self.path.parent, tmp_path / f"step{step}"
            copies[step] = shutil.copytree(folder, copy, ignore=lambda *_: [".lock"])

    with monkeypatch.context() as patch:
        patch.setattr(LastCheckpoint, "save", copying)
        assert cli(*command, "--checkpoint_seconds=0", "--run_dir", tmp_path / "whole").status == 0
    assert len(copies) == 4
    for step, copy in copies.items():
        assert f"Continuing from step {step}" in cli(*command, "--run_dir", copy).err
        assert_same_run(copy, tmp_path / "whole")


@pytest.mark.slow
def test_two_ranks_guess_and_train_as_one_does(command, finished, tmp_path):
    on_ranks(2, *command, *EXACT, "--run_dir", tmp_path)
    assert_same_run(finished[0], tmp_path, 1e-10)


@pytest.mark.slow
def test_two_ranks_do_so_on_depth_with_batch_statistics(cli, small_yaml, tmp_path):
    root = write_own(tmp_path / "data", "depth")
    command = ["fit", "-c", "depth-folder.yaml", "-c", small_yaml, "--data.root", root, *EXACT]
    command += ["--model.self_training=true", "--data.batch_size=5", "--trainer.max_epochs=3"]
    command += ["--model.encoder.kernels=plain"]
    result, _ = on_ranks(2, *command, "--run_dir", tmp_path / "two")
    assert result["self_training"]["unlabelled"] == 1
    assert cli(*command, "--run_dir", tmp_path / "one").status == 0
    assert_same_weights(tmp_path / "one", tmp_path / "two", 1e-9)
