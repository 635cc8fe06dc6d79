"""What training gains on generated recordings, beside its controls."""

import numpy as np
import pytest
from hands import write_hands
from scipy.spatial.transform import Rotation

from datamodules.demo import write_demo

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hands(tmp_path_factory):
    root = write_hands(tmp_path_factory.mktemp("hands"), subjects=6, trials=2)
    return ["-c", "skeleton-folder.yaml", "--data.root", root, "--data.frames=16", "--json"]


def test_the_default_tells_hand_gestures_by_their_paths_and_by_their_fingers(cli, hands):
    result = cli("fit", *hands, "-c", "finetune.yaml", "--trainer.max_epochs=40").json
    assert result["accuracy"] > 0.85 and min(c["recall"] for c in result["classes"].values()) >= 0.5


def write_dances(root):
    """Eight smooth dances of six joints, each at many paces and from many sides."""
    rng = np.random.default_rng(0)
    pose = rng.normal(size=(6, 3))
    for name, waves in enumerate(rng.normal(0, 0.15, (8, 3, 6, 3))):
        for take in range(14):
            times = np.linspace(0, 1, 24) ** rng.uniform(0.6, 1.6)
            moved = np.tensordot(np.sin(np.pi * np.outer(times, (1, 2, 3))), waves, 1)
            moved += rng.normal(0, 0.03, moved.shape)
            turn = Rotation.from_euler("y", rng.uniform(-0.8, 0.8)).as_matrix()
            folder = root / ("train" if take < 3 else "test") / f"dance{name}"
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{take}.npy", (pose + moved) @ turn)
    return root


def test_pretraining_on_skeletons_beats_the_untrained_control(cli, tmp_path):
    flags = ["-c", "skeleton-folder.yaml", "--data.root", write_dances(tmp_path / "dances")]
    flags += ["--data.frames=16", "--model.backbone_args.width=32", "--json"]
    untrained, pretrained = (
        cli("fit", *flags, f"--trainer.max_epochs={epochs}").json for epochs in (0, 60)
    )
    assert pretrained["accuracy"] > untrained["accuracy"] + 0.05


def test_pretraining_on_point_clouds_beats_the_untrained_control(cli, small_yaml, tmp_path):
    write_demo(root := tmp_path / "demo.zip")
    flags = ["-c", "demo.yaml", "-c", small_yaml, "-c", "pretrain.yaml", "--data.root", root]
    flags += ["--data.frame_stride=4", "--data.batch_size=10", "--data.points=128"]
    flags += ["--data.clips_per_recording=2", "--data.labels_per_class=1", "--model.lr=0.01"]
    untrained, pretrained = (
        cli("fit", *flags, f"--trainer.max_epochs={epochs}", "--json").json for epochs in (0, 40)
    )
    assert pretrained["accuracy"] > untrained["accuracy"] + 0.05
