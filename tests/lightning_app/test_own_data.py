"""The guides' commands, on recordings that are fewer than a batch."""

import json
import re
import shutil
from pathlib import Path

import guides
import numpy as np
import pytest
from own import joints_of, write_own
from runs import rows, weights

pytestmark = pytest.mark.slow

QUICK = ["--trainer.max_epochs=2", "--data.frames=4"]


def follow(cli, heading, *flags):
    """Run a guide's commands with a short schedule, and return the last one's outcome."""
    for command in guides.commands("own-data.md", heading):
        outcome = cli(*command, *([*QUICK, *flags] if command[0] in ("fit", "chain") else []))
        assert outcome.status == 0, outcome.err
    return outcome


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_guide_for_depth_maps(cli):
    write_own(Path("recordings"), "depth")
    outcome = follow(cli, "Depth maps", "--data.points=128", "--trainer.max_epochs=40")
    assert Path("sheet.png").read_bytes().startswith(b"\x89PNG")
    assert re.findall(r"test/(\w+)/take3: (\w+)", outcome.out) == [("Left",) * 2, ("right",) * 2]
    assert "Warning" not in outcome.err

    shutil.rmtree("recordings/test/Left")  # the classes keep their numbers
    flags = ["-c", "depth-folder.yaml", "--data.root=recordings", "--json"]
    shutil.rmtree("recordings/train")
    assert cli("test", "--ckpt_path=runs/depth/last.ckpt", *flags).json["accuracy"] == 1


def test_the_guide_for_point_clouds_replaces_the_shipped_head(cli):
    write_own(Path("recordings"), "points")
    follow(cli, "Point clouds", "--model.lr=0")
    state, name = weights(Path("runs/points")), "encoder.layers.1.linears.0.weight"
    assert state["heads.max.linear.weight"].shape == (2, 512)
    assert state[name].equal(state[name].half().float())  # as the shipped weights are
    again = ["--ckpt_path=runs/points/last.ckpt", "-c", "points-folder.yaml", "recordings"]
    assert cli("embed", "--out=again.npz", *again).status == 0  # z is still up
    with np.load("features.npz") as saved, np.load("again.npz") as second:
        assert np.array_equal(saved["features"], second["features"])
        assert saved["features"].shape == (7, 256) and saved["paths"][-1].endswith("street")


def test_the_guide_for_skeletons_pretrains_on_the_unlabelled_too(cli):
    write_own(Path("recordings"), "skeleton")
    outcome = follow(cli, "Skeletons")
    scored = rows(Path("runs/skeleton/probabilities.csv"))
    assert re.findall(r": (\w+) \(", outcome.out) == [row["predicted"] for row in scored]
    said = cli(
        "chain",
        "pretrain.yaml",
        "finetune.yaml",
        "-c",
        "skeleton-folder.yaml",
        *QUICK,
        "--data.root=recordings",
    ).err
    assert "pretrain on 5 recordings" in said and "finetune on 5 recordings" in said


def test_as_many_joints_of_other_names_are_not_taken_in_order(cli):
    parts = "root", "upper", "middle", "lower", "tip"
    for limb in ("arm", "leg"):
        for table in write_own(Path(limb), "skeleton").rglob("*.csv"):
            for number, part in enumerate(parts):
                table.write_text(table.read_text().replace(f"joint{number}", f"{limb}_{part}"))
    command = ["fit", "-c", "skeleton-folder.yaml", *QUICK]
    assert cli(*command, "--data.root=arm", "--run_dir=first").status == 0
    command += ["-c", "probe.yaml", "--model.weights=first/last.ckpt", "--run_dir=second"]
    assert "first layer starts afresh" in cli(*command, "--data.root=leg").err
    before, after = weights(Path("first")), weights(Path("second"))
    layer = "encoder.backbone.network.layers.{}.weight".format
    assert [before[layer(at)].equal(after[layer(at)]) for at in (0, 3)] == [False, True]
    legs = "--data.root=leg", f"--data.dataset.layout={[f'leg_{part}' for part in parts]}"
    cli("test", "--ckpt_path=first/last.ckpt", *legs).refused("do not match")


def test_recordings_with_no_labels_pretrain_and_the_weights_move_to_other_joints(cli):
    Path("loose").mkdir()
    for trial in range(3):
        np.save(f"loose/{trial}.npy", joints_of(trial=trial, joints=7))
    command = ["fit", "-c", "skeleton-folder.yaml", *QUICK, "--json"]
    result = cli(*command, "--data.root=loose", "--run_dir=run").json
    assert (result["accuracy"], result["recordings"], result["steps"]) == (None, 0, 2)
    cli(*command, "--data.root=loose", "-c", "finetune.yaml").refused("two classes")
    assert cli("report", "run").status == 0
    assert cli("generate", "--ckpt_path=run/last.ckpt", "loose/0.npy", "--mode=denoise").status == 0

    flags = ["--data.root", write_own(Path("recordings"), "skeleton"), "--run_dir=tuned"]
    outcome = cli(*command, "-c", "finetune.yaml", "--model.weights=run/last.ckpt", *flags)
    assert outcome.json["recordings"] == 2 and "other joints" in outcome.err
    assert weights(Path("tuned"))["encoder.mean_pose"].all()

    shutil.rmtree("loose")
    np.save("new.npy", joints_of(joints=7))
    outcome = cli("embed", "--ckpt_path=run/last.ckpt", "--out=f.npz", "new.npy", "--json")
    assert json.loads(outcome.out)["recordings"] == 1
    cli("predict", "--ckpt_path=tuned/last.ckpt", "new.npy").refused("7 joints", "has 5")
    write_own(Path("depth"), "depth")
    cli("predict", "--ckpt_path=tuned/last.ckpt", "depth/unlabelled/street").refused(
        "takes skeletons"
    )
