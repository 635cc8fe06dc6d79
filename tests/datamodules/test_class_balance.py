"""Few labels, and classes of unequal size."""

from collections import Counter

import numpy as np
import pytest
from lightning import seed_everything
from own import joints_of

from datamodules import SkeletonDataModule
from datamodules.selection import Needs

SIZES = [31, 24, 16, 8, 5, 3]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("unequal")
    for label, size in enumerate(SIZES):
        for trial, split in enumerate(["test", *["train"] * size]):
            (root / split / str(label)).mkdir(parents=True, exist_ok=True)
            np.save(root / split / f"{label}/{trial}.npy", joints_of(label, 1, trial, frames=4))
    return str(root)


def epoch(root, labels=True, **settings):
    data = SkeletonDataModule("skeleton-folder", root=root, frames=4, batch_size=1, **settings)
    loader = data.train_dataloader(Needs(labels))
    return [(int(b["labels"]), int(b["recordings"])) for b in loader]


def test_small_classes_are_repeated_by_default(root):
    assert sorted(Counter(label for label, _ in epoch(root)).values()) == [16, 24, 24, 30, 30, 31]
    assert len(epoch(root, balance=False)) == sum(SIZES)


def test_few_labels_are_a_seeded_choice_and_an_epoch_keeps_its_length(root):
    two, four = (epoch(root, labels_per_class=count) for count in (2, 4))
    assert len(two) == sum(SIZES)
    assert Counter(label for label, _ in {*two}) == dict.fromkeys(range(6), 2)
    assert {*two} < {*four} and len({*four}) == 23
    seed_everything(1)
    assert {*epoch(root, labels_per_class=2)} != {*two}


def test_pretraining_sees_all_recordings_and_only_the_kept_labels(root):
    seen = epoch(root, labels=False, labels_per_class=2)
    assert len({*seen}) == sum(SIZES)
    assert {each for each in seen if each[0] >= 0} == {*epoch(root, labels_per_class=2)}
