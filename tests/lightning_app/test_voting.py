"""Several clips of a recording under one loss, and the vote by mean logit."""

from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose
from runs import numbers, rows
from torch.nn.functional import cross_entropy

from datamodules import PointCloudDataModule
from datamodules.batches import BatchKey
from datamodules.formats.source import file_source
from lightning_app import Model, PointClassifier

ENCODER = {"centres": [8, 4], "radii": [0.3, 0.6], "neighbours": [8, 4], "widths": [[8], [8]]}


@pytest.fixture(scope="module")
def batches(msr_root):
    sizes = {"frames": 4, "points": 64, "batch_size": 3, "clips_per_recording": 3}
    return PointCloudDataModule("msr", root=str(msr_root), **sizes).train_dataloader()


def test_the_loss_is_that_of_each_recordings_mean_logits(batches):
    batch = next(iter(batches))
    assert len(batches) == 3 and batch["clips"].shape == (9, 4, 64, 3)
    assert batch["recordings"].unique_consecutive(return_counts=True)[1].tolist() == [3, 3, 3]
    task = PointClassifier(num_classes=20, encoder=ENCODER, dropout=0, label_smoothing=0)
    torch.nn.init.normal_(task.network.heads["max"].linear.weight)
    means = torch.stack([logits.mean(0) for logits in task(batch["clips"]).split(3)])
    expected = cross_entropy(means, batch["labels"][::3])
    torch.testing.assert_close(task.losses(batch)["loss"], expected)


def test_ranks_share_a_batch_by_whole_recordings(batches):
    whole, *parts = (
        batches.dataset[BatchKey(0, [4, 0, 7], *at)] for at in ((0, 1), (0, 2), (1, 2))
    )
    assert torch.cat([part["clips"] for part in parts]).equal(whole["clips"])
    assert [part["local_labels"] for part in parts] == [(0, 3, 9), (3, 9, 9)]


def test_a_checkpoint_keeps_its_vote_and_the_literature_keeps_its_own(cli, small, tmp_path):
    flags = ["--model.vote=logit", "--data.clips_per_recording=2", "--data.as_published=true"]
    result = cli("fit", *small, *flags, "--model.lr=0.05", "--run_dir", tmp_path, "--json").json
    model, literatures = Model.load(tmp_path / "last.ckpt"), []
    preprocessor = model.preprocessor
    table = tmp_path / "probabilities.csv"
    for row, stored in zip(rows(table), numbers(table), strict=True):
        windows = preprocessor.scoring_inputs(preprocessor.read(file_source(Path(), row["path"])))
        logits = torch.cat([*map(model.network.classify, windows)])
        expected = (logits.mean(0) / model.calibration.temperature).softmax(0)
        assert_allclose([stored[name] for name in model.classes], expected, atol=1e-5)
        assert_allclose(model.predict(row["path"]).probabilities, expected, atol=1e-5)
        literatures.append(model.classes[logits.softmax(1).mean(0).argmax()] == row["label"])
    assert result["vote"] == "logit"
    assert result["as_published"]["accuracy"] == pytest.approx(sum(literatures) / len(literatures))


@pytest.mark.parametrize(("frames", "clips"), [(4, 8), (12, 3), (24, 2)])
def test_shorter_clips_come_in_greater_numbers(msr_root, frames, clips):
    sizes = {"frames": frames, "points": 8, "batch_size": 3, "clips_per_recording": "auto"}
    batch = next(iter(PointCloudDataModule("msr", root=str(msr_root), **sizes).train_dataloader()))
    assert len(batch["clips"]) == 3 * clips
