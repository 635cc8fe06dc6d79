"""Training on from a classifier, with classes that it does not know."""

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from runs import weights
from skeletons import person

from datamodules import SkeletonDataModule
from lightning_app import SkeletonClassifier
from lightning_app.network.classifier import Head

FIT = ["fit", "-c", "skeleton-folder.yaml", "-c", "finetune.yaml", "--data.mirror=false"]
SMALL = ["--data.frames=8", "--model.backbone_args.width=16", "--trainer.accelerator=cpu"]


def write_classes(root, **actions):
    for name, action in actions.items():
        for subject, split in enumerate(("train", "train", "train", "test")):
            (root / split / name).mkdir(parents=True, exist_ok=True)
            np.save(root / split / name / f"{subject}.npy", person(action, subject))
    return root


@pytest.fixture(scope="module")
def first(cli, tmp_path_factory):
    """A run that knows the classes left and right."""
    folder = tmp_path_factory.mktemp("first")
    root = write_classes(folder / "data", right=1, left=2)
    flags = ["--data.root", root, "--trainer.max_epochs=20", "--run_dir", folder / "run"]
    assert cli(*FIT, *SMALL, *flags).status == 0
    return folder / "run"


def untrained_from(cli, first, folder, **actions):
    flags = ["--data.root", write_classes(folder / "data", **actions), "--trainer.max_epochs=0"]
    flags += ["--model.weights", first / "last.ckpt", "--run_dir", folder / "run", "--json"]
    return cli(*FIT, *SMALL, *flags)


def test_the_rows_follow_their_names_and_a_new_class_is_known_at_once(cli, first, tmp_path):
    outcome = untrained_from(cli, first, tmp_path, right=1, Left=2, kick=3)
    assert "New classes: kick." in outcome.err and outcome.json["correct"] == 3

    before, after = weights(first), weights(tmp_path / "run")
    classes = SkeletonDataModule(root=tmp_path / "data").classes
    kept = [classes.index("Left"), classes.index("right")]
    assert kept != [0, 1]
    for name in (name for name in before if ".linear." in name):
        assert torch.equal(after[name][kept], before[name])


def test_with_no_name_in_common_the_head_starts_afresh(cli, first, tmp_path):
    outcome = untrained_from(cli, first, tmp_path, one=1, two=2)
    assert outcome.status == 0 and "New classes" not in outcome.err
    assert not weights(tmp_path / "run")["heads.tokens.linear.weight"].any()


def test_a_task_that_is_built_before_it_meets_the_data_does_the_same(cli, first, tmp_path):
    """As many classes as before, but one has gone, one has moved and one is new."""
    assert untrained_from(cli, first, tmp_path, left=2, kick=3).json["correct"] == 2
    task = SkeletonClassifier(2, clip_shape=(8, 25), weights=str(first / "last.ckpt"), lr=0)
    trainer = Trainer(max_steps=1, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(task, SkeletonDataModule(root=tmp_path / "data", frames=8, mirror=False))

    expected = weights(tmp_path / "run")["heads.mean.linear.weight"]
    assert torch.equal(expected[1], weights(first)["heads.mean.linear.weight"][0])
    torch.testing.assert_close(task.network.heads["mean"].linear.weight, expected)


def test_a_new_row_points_from_the_mean_class_to_its_own():
    head = Head(width=2, tokens=1, classes=3, dropout=0)
    head.linear.weight.data = torch.tensor([[3.0, 4], [9, 9], [-1, 0]])
    head.linear.bias.data = torch.tensor([1.0, 9, 0])
    vectors = torch.tensor([[1.0, 0], [0, 2], [0, 4], [-1, 0]])
    head.add_classes([1], vectors, torch.tensor([0, 1, 1, 2]))
    assert head.linear.weight.tolist() == [[3, 4], [0, 3], [-1, 0]]
    assert head.linear.bias.tolist() == [1, -0.5, 0]
