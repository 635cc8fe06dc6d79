"""A point cloud network that looks at a clip and at its mirror image."""

import shutil

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from recordings import write
from torch.nn.functional import cross_entropy

from datamodules.demo import perform
from datamodules.local_batch import LocalBatch
from lightning_app import Model, PointClassifier
from lightning_app.followers import WindowPreview

MIRROR = torch.tensor([-1, 1, 1])
TINY = {"centres": [16, 8], "radii": [0.4, 0.8], "neighbours": [8, 8], "widths": [[16], [32]]}


def takes_of(subject):
    """The two arms are a mirror pair, and only one leg is ever recorded."""
    takes = {"arm": perform(1, subject, 1), "leg": perform(5, subject, 1)}
    takes["other arm"] = perform(1, subject, 2)[..., ::-1]
    return {label: depth[::2] * np.uint16(5) for label, depth in takes.items()}


@pytest.fixture(scope="module")
def run(cli, tmp_path_factory):
    root, run = tmp_path_factory.mktemp("limbs"), tmp_path_factory.mktemp("run")
    for subject in (1, 2, 3, 4):
        for label, depth in takes_of(subject).items():
            write(root / ("test" if subject == 4 else "train") / label / f"{subject}.mat", depth)

    flags = ["--data.frames=4", "--data.frame_stride=1", "--data.points=256"]
    flags += [
        "--data.clips_per_recording=2",
        "--trainer.max_epochs=30",
        "--data.root",
        root,
        "--run_dir",
        run,
    ]
    outcome = cli("fit", "-c", "depth-folder.yaml", *flags)
    assert outcome.status == 0, outcome.err
    assert "keep their side: arm and other arm." in outcome.err
    return run


def test_finetuning_the_shipped_model_takes_either_leg_and_tells_the_arms_apart(run):
    model, takes = Model.load(run / "last.ckpt"), takes_of(5).values()
    assert model.classes == ["arm", "leg", "other arm"]
    assert [np.argmax(model.predict(depth).probabilities) for depth in takes] == [0, 1, 2]
    mirrored = [model.predict(depth[..., ::-1]).probabilities for depth in takes]
    assert np.argmax(mirrored, 1).tolist() == [2, 1, 0]


@torch.no_grad()
def test_a_stream_and_the_task_both_take_the_surer_image(run):
    model = Model.load(run / "last.ckpt")
    task, plain = (PointClassifier.load_from_checkpoint(run / "last.ckpt").eval() for _ in "ab")
    plain.network.look_at_both_images(False)

    chosen, leg = [], takes_of(5)["leg"]
    for depth in (leg, leg[..., ::-1]):
        observer = model.preprocessor.observer(model.checkpoint.profile)
        watcher = observer.watcher(memory=10)
        preview = WindowPreview(model.network, watcher.live_window())
        for frame in depth:
            watcher.push(observer.clean(frame))
            watcher.judge()
            assert preview.update() == ""

        clip = preview.window.clouds(preview.window.window())[None]
        both = plain(torch.cat([clip, clip * MIRROR]))
        chosen.append(int(both[:, 1].argmax()))
        assert_allclose(task(clip)[0], both[chosen[-1]], atol=1e-4)
        assert_allclose(preview.assess(0).probabilities, both[chosen[-1]].softmax(0), atol=1e-5)
    assert sorted(chosen) == [0, 1]


def test_a_run_from_the_model_that_was_shipped_before_continues(cli, run, tmp_path):
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)
    (tmp_path / "result.json").unlink()
    command = ["fit", "-c", run / "config.yaml", "--run_dir", tmp_path]
    content = torch.load(run / "last.ckpt")

    def started_from(digest):
        content["motion_pde"]["provenance"]["started_from"] = digest
        torch.save(content, tmp_path / "last.ckpt")
        return cli(*command)

    started_from("0" * 16).refused("other --model.weights")
    outcome = started_from("65c2d76ff255190a")
    assert outcome.status == 0 and "Continuing" in outcome.err, outcome.err


def test_the_loss_is_the_cross_entropy_among_the_classes_of_both_images():
    task = PointClassifier(4, encoder=TINY, label_smoothing=0).eval()
    torch.nn.init.normal_(task.network.heads["max"].linear.weight)
    clips, labels, local = torch.randn(3, 2, 32, 3), torch.tensor([0, 1, 3]), LocalBatch(0, 3, 3)
    both = torch.cat([task(clips), task(clips * MIRROR)], 1)
    for row, allowed in enumerate([[0], [1, 3], [1, 3]]):
        both[row, [4 + label for label in allowed]] = -torch.inf

    task.network.look_at_both_images(True, {1, 3})
    loss = task.losses({"clips": clips, "labels": labels, "local_labels": local})["loss"]
    assert loss.item() == pytest.approx(cross_entropy(both, labels).item(), rel=1e-5)
