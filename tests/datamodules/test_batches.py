"""The order of the training batches, and each rank's part of them."""

import pickle

import pytest
import torch
from skeletons import person, write

from datamodules import PointCloudDataModule, SkeletonDataModule
from datamodules.batches import BatchKey, Position, ShuffledBatches


def epoch(batches_done, count=7, size=3):
    order = ShuffledBatches(count, size, 0, lambda: Position(batches_done=batches_done))
    return [key.examples for key in order]


def test_each_epoch_is_shuffled_afresh():
    first, second = ([index for batch in epoch(done) for index in batch] for done in (0, 2))
    assert len(set(first)) == len(set(second)) == 6
    assert first != second


def test_the_order_continues_from_any_step():
    assert epoch(1) == [epoch(0)[1], epoch(2)[0]]


def test_fewer_examples_than_a_batch_make_one_batch():
    assert [len(batch) for batch in epoch(0, count=2, size=16)] == [2]


def test_without_a_trainer_each_pass_is_the_next_epoch():
    order = ShuffledBatches(7, 3, 0, Position)
    assert [[key.examples for key in order] for _ in range(2)] == [epoch(0), epoch(2)]


@pytest.fixture(params=["two views of each recording", "one or two people"])
def batches(request, msr_root, tmp_path):
    if request.param == "two views of each recording":
        data = PointCloudDataModule("msr", root=msr_root, frames=2, points=8, clips_per_recording=2)
    else:
        write(tmp_path / "S001C001P001R001A001.skeleton", person(1))
        write(tmp_path / "S001C001P001R001A002.skeleton", person(2), person(3, x=1))
        write(tmp_path / "S001C001P001R001A003.skeleton", person(3))
        data = SkeletonDataModule("ntu60", root=tmp_path, frames=4)
    return data.train_dataloader().dataset


def test_the_uneven_parts_of_two_ranks_make_up_the_whole_batch(batches):
    whole = batches[BatchKey(0, [1, 2, 0], 0, 1)]
    for rank in (0, 1):
        part = batches[BatchKey(0, [1, 2, 0], rank, 2)]
        assert torch.equal(part["clips"], whole["clips"][part["local"].rows])
        assert torch.equal(part["labels"], whole["labels"][part["local_labels"].rows])
        assert part["local"].total == len(whole["clips"])


def test_a_spawned_worker_loads_the_same_batch(batches):
    key = BatchKey(3, [0, 1], 0, 1)
    assert torch.equal(pickle.loads(pickle.dumps(batches))[key]["clips"], batches[key]["clips"])
