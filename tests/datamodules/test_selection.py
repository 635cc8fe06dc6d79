"""What a task's needs select from the data."""

import numpy as np
import pytest
import torch
from lightning import LightningModule, Trainer
from own import joints_of, write_own

from datamodules import SkeletonDataModule
from datamodules.selection import Needs


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Four training recordings, two test ones and one without a label."""
    return SkeletonDataModule(root=write_own(tmp_path_factory.mktemp("own"), "table"), frames=4)


@pytest.fixture(scope="module")
def long_root(tmp_path_factory):
    """Recordings of 60 frames, with action a in frames 5 to 20 and action b in 30 to 45."""
    root, rows = tmp_path_factory.mktemp("long"), ["path,label,start,end,split"]
    for subject, split in enumerate(("train", "test"), 1):
        np.save(root / f"{subject}.npy", joints_of(1, subject, frames=60))
        rows += [f"{subject}.npy,a,5,20,{split}", f"{subject}.npy,b,30,45,{split}"]
    (root / "labels.csv").write_text("\n".join(rows))
    return root


def test_only_a_task_without_labels_trains_on_unlabelled_recordings(data):
    assert len(data.select(Needs(labels=False)).trained_on()) == 5
    assert len(data.select(Needs()).trained_on()) == 4


def test_a_task_without_labels_is_scored_after_its_references(data):
    splits = [batch["split"] for batch in data.scoring_dataloader("test", Needs(labels=False))]
    assert splits == ["train", "test"]
    assert [batch["split"] for batch in data.test_dataloader()] == ["test"]


def test_the_loaders_serve_the_needs_of_the_trainers_task_and_keep_to_them_afterwards(data):
    class Unsupervised(LightningModule):
        needs = Needs(labels=False)

        def __init__(self):
            super().__init__()
            self.weight, self.labels = torch.nn.Parameter(torch.ones(1)), []

        def training_step(self, batch):
            self.labels += batch["labels"].tolist()
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    task, fresh = Unsupervised(), SkeletonDataModule.from_settings(data.settings)
    Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(task, fresh)
    assert sorted(task.labels) == [-1, 0, 0, 1, 1]
    assert fresh.selection.needs == task.needs


def test_equal_needs_share_a_selection(data):
    assert data.select(Needs(labels=False)) is data.select(Needs(labels=False))


def test_there_is_a_sample_of_each_class_up_to_a_limit(data):
    samples = data.select().class_samples(12)
    assert [sample.label for sample in samples] == [-1, 0, 1]
    assert {sample.clip.shape for sample in samples} == {(1, 4, 5, 3)}
    assert len(data.select().class_samples(2)) == 2


def test_durations_are_the_users_or_the_weights_or_the_labels(long_root):
    data, trained = SkeletonDataModule(root=long_root, untrimmed=True), Needs(durations=(1, 2, 3))
    assert data.select(trained).settings.durations == [1, 2, 3]
    assert data.select().settings.durations == [0.5, 0.5, 0.5]
    assert data.durations is None

    data.durations = [4, 5, 6]
    assert data.select(trained).settings.durations == [4, 5, 6]


def test_a_detector_trains_on_each_action_and_on_no_action(long_root):
    data = SkeletonDataModule(root=long_root, untrimmed=True, frames=8)
    [recording] = data.select().recordings("train")
    assert data.select().labels_in(recording) == [0, 1]
    assert set(next(iter(data.train_dataloader()))["labels"].tolist()) == {0, 1, 2}


def test_a_detector_is_scored_at_every_hop(long_root):
    data = SkeletonDataModule(root=long_root, untrimmed=True, frames=8)
    positions = [frame for batch in data.test_dataloader() for frame in batch["positions"].tolist()]
    assert positions == list(range(0, 60, data.select().preprocessor.hop))
