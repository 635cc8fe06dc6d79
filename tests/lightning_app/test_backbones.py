import json
import re
import shlex
from pathlib import Path

import pytest
import torch
from runs import rows, weights

GUIDE = (Path(__file__).parents[2] / "docs/backbones.md").read_text().partition("## Your own")[2]
TRANSFORMER = {"width": 16, "depth": 1, "heads": 2, "hidden": 16, "anchors": 4, "neighbours": 4}
NARROW = {
    "p4transformer.yaml": TRANSFORMER,
    "pst-transformer.yaml": TRANSFORMER,
    "pst-transformer-small.yaml": {"depth": 1, "anchors": 4},
    "pstnet.yaml": {"narrowing": 32},
    "meteornet.yaml": {"centres": [16, 8, 4], "narrowing": 8},
    "pointnet2.yaml": {"centres": [8, 4], "narrowing": 32},
}


def narrow(overlay):
    return ["-c", overlay, *(f"--model.backbone_args.{k}={v}" for k, v in NARROW[overlay].items())]


@pytest.mark.parametrize("overlay", NARROW)
def test_a_baseline_is_one_overlay_away_and_takes_the_solver(cli, small, tmp_path, overlay):
    fitted = cli("fit", *small, *narrow(overlay), "--run_dir", tmp_path, "--json").json
    assert float(rows(tmp_path / "metrics.csv")[-1]["train/pde"]) > 0
    assert not any(name.startswith("encoder.layers") for name in weights(tmp_path))
    scored = cli("test", "--ckpt_path", tmp_path / "last.ckpt", "--json").json
    assert scored["uniformity_logits"] == pytest.approx(fitted["uniformity_logits"], abs=1e-5)


def test_flags_add_to_an_overlays_arguments(cli, small):
    shown = cli("fit", *small, *narrow("pst-transformer-small.yaml"), "--print_config").out
    assert all(line in shown for line in ("width: 80", "depth: 1", "radius: 0.3"))


def test_a_probe_leaves_the_neck_out(cli, small, tmp_path):
    stages = "pretrain.yaml", "probe.yaml", "finetune.yaml"
    flags = [*narrow("p4transformer.yaml"), "--run_dir", tmp_path]
    assert cli("chain", *stages, *small, *flags).status == 0
    necks = [any(k.startswith("neck.") for k in weights(f)) for f in sorted(tmp_path.glob("?-*"))]
    assert necks == [False, False, True]


def test_the_weights_of_another_backbone_are_refused(cli, small, trained):
    flags = [*narrow("pstnet.yaml"), "--model.weights", trained / "last.ckpt"]
    cli("fit", *small, *flags).refused("Motion PointNet", "PSTNet")


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A working folder with the guide's file in it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_net.py").write_text(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1])
    return ["--import", "my_net.py", "--model.backbone", "my_net.Slices"]


def test_the_guide_from_start_to_finish(cli, small, msr_root, own):
    chain, test = (shlex.split(line) for line in re.findall(r"^motion-pde (.*)", GUIDE, re.M))
    assert cli(*chain, *small).status == cli(*test).status == 0
    last = Path("runs/mine/2-finetune")
    assert weights(last)["encoder.network.mlp.0.weight"].shape == (32, 4)
    recording = msr_root / "a01_s06_e01_sdepth.mat"
    predicted = cli("predict", *test[1:], recording, "--json").json
    assert predicted["label"] == rows(last / "probabilities.csv")[0]["predicted"]

    with Path("my_net.py").open("a") as file:
        file.write("\nopen('imported', 'w').close()\n")
    cli(*test[:3]).refused("my_net.Slices needs --import")
    assert cli("report", last).status == 0
    assert "needs --import" in (last / "report.html").read_text()
    assert not Path("imported").exists()


def test_it_works_in_a_table(cli, small, own):
    Path("mine.yaml").write_text("{title: Mine, runs: {one: -c probe.yaml}, rows: {mine: [one]}}")
    [cell] = cli("reproduce", "mine.yaml", *small, *own, "--out", "out", "--json").json
    result = json.loads(Path("out/seed0/one/result.json").read_text())
    assert cell["final"] == pytest.approx(100 * result["accuracy"], abs=1e-3)
    assert "encoder.network.mlp.0.weight" in weights(Path("out/seed0/one"))


def test_a_class_path_among_a_checkpoints_arguments_is_not_imported(cli, trained, own, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("marker.py").write_text("open('imported', 'w').close()\nclass Marker: ...")
    marker = {"class_path": "marker.Marker"}
    for section, key, value in (
        ("model", "backbone", "marker.Marker"),
        ("model", "backbone_args", {"x": marker}),
        ("model", "encoder", marker),
        ("model", "encoder", "marker.Marker"),
        ("model", "encoder", json.dumps(marker)),
        ("data", "dataset", marker),
        ("data", "augmentation", marker),
        ("data", "class_path", "marker.Marker"),
    ):
        content = torch.load(trained / "last.ckpt", weights_only=True)
        content["motion_pde"]["config"][section][key] = value
        torch.save(content, "other.ckpt")
        cli("test", "--ckpt_path", "other.ckpt").refused()
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--import", "absent.py"], "--import absent.py"),
        (["--import", "absent"], "--import absent"),
        (["--model.backbone", "my_net.Other"], "no nn.Module called Other"),
        (["--model.backbone_args.depth", 1], "depth"),
        (["--model.backbone_args.width", 5], "heads (2) must divide"),
    ],
)
def test_mistakes_are_named(cli, small, own, flags, words):
    cli("fit", *small, *own, *flags).refused(words)
