"""The guide to adding a data set, a backbone and a loss, followed word for word."""

import json
from pathlib import Path

import guides
import h5py
import numpy as np
import pytest
import torch
from recordings import moving_block
from runs import rows, weights
from skeletons import person, write_set

from lightning_app.study.driver import launch

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with the guide's files in it."""
    monkeypatch.chdir(tmp_path)
    guides.write_files("extending.md", tmp_path)


@pytest.fixture
def own():
    return ["--import", "my_net.py", "--model.backbone", "my_net.Slices"]


def write_h5(path, depth):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("depth", data=depth, compression="lzf")


def test_a_data_set(cli, small_yaml):
    for sign in (1, 2, 3):
        for who in (1, 2, 3, 4):
            write_h5(f"data/gestures/person{who}_sign{sign}_take1.h5", moving_block(sign, who) * 4)
    fit, predict = guides.commands("extending.md", "A data set")
    assert cli(*fit, "--config", small_yaml, "--json").json["recordings"] == 3
    predicted = [json.loads(line) for line in cli(*predict, "--json").out.splitlines()]
    assert len(predicted) == 12
    for row, line in zip(rows(Path("runs/gestures/probabilities.csv")), predicted[9:], strict=True):
        assert line["probability"] == pytest.approx(float(row[row["predicted"]]), abs=1e-5)

    prepare = ["prepare", *fit[1:5], "--json"]
    cli(*prepare[:3]).refused("my_set.read needs --import")
    assert cli(*prepare).json["left_out"] == []
    reader = Path("my_set.py")
    reader.write_text(reader.read_text().replace('"depth"', '"colour"'))
    assert "colour" in json.loads(cli(*prepare).out)["left_out"][11]["reason"]


def test_a_reader_of_skeletons_in_folders(cli):
    for split, name in (("train", "wave"), ("train", "clap"), ("test", "wave")):
        write_h5(f"recordings/{split}/{name}/anna.h5", person(len(split) + ord(name[0])))
    flags = ["-c", "skeleton-folder.yaml", "--data.root=recordings", "--import=my_set.py", "--json"]
    found = cli("prepare", *flags, "--data.dataset.readers={.h5: my_set.read}").json
    assert (found["train"], found["test"], found["left_out"]) == (2, 1, [])


def test_a_loss_term(cli, small):
    fit, test = guides.commands("extending.md", "A loss term")
    assert cli(*fit, *small).status == cli(*test).status == 0
    last = rows(Path("runs/smooth/metrics.csv"))[-1]
    terms = [float(last[f"train/{name}"]) for name in ("cross_entropy", "pde", "loss_term")]
    assert float(last["train/loss"]) == pytest.approx(np.dot(terms, [1, 0.1, 0.5]), rel=1e-5)

    assert cli(*fit, *small, "--model.loss_term_weight=0", "--run_dir=without").status == 0
    name = "encoder.layers.0.linears.0.weight"
    assert not weights(Path("without"))[name].equal(weights(Path("runs/smooth"))[name])
    cli("fit", *small, "--config=my_loss.yaml").refused("my_loss.Smoothness needs --import")


def test_an_objective(cli, small):
    chain, test = guides.commands("extending.md", "An objective")
    assert cli(*chain, *small).status == cli(*test).status == 0
    first = Path("runs/masked/1-pretrain")
    last = {name: float(value) for name, value in rows(first / "metrics.csv")[-1].items()}
    assert last["train/loss"] == pytest.approx(last["train/centre"] + last["train/spread"])
    assert {name.partition(".")[0] for name in weights(first)} == {"encoder", "user_objective"}
    assert "train/centre" not in rows(Path("runs/masked/2-finetune/metrics.csv"))[0]
    cli(*chain, *small, "--model.mask_ratio=0.5").refused("--model.mask_ratio has no effect")


def test_a_backbone_and_an_objective_for_skeletons(cli, own):
    write_set(Path("skeletons"), "a{}_s{}_t1_skeleton.mat")
    flags = ["-c", "utd-skeleton.yaml", "--data.root=skeletons", "--data.frames=8", *own]
    flags += ["--trainer.max_epochs=2", "--model.backbone_args={width: 12, places: 5}", "--json"]
    assert cli("chain", "pretrain", "probe", "finetune", *flags, "--run_dir=run").json["correct"]
    assert float(rows(Path("run/1-pretrain/metrics.csv"))[-1]["train/feature"]) > 0
    assert weights(Path("run/3-finetune"))["heads.tokens.linear.weight"].shape == (27, 8 * 5 * 12)
    last = ["--ckpt_path=run/3-finetune/last.ckpt", *own[:2]]
    assert cli("predict", *last, "skeletons").status == 0
    flags += ["--import=my_objective.py", "--model.objective=my_objective.MaskedReconstruction"]
    assert cli("fit", *flags).json["recordings"] == 6


def test_without_its_weight_there_is_no_solver(cli, small):
    assert cli("fit", *small, "--model.pde_weight=0", "--run_dir=run").status == 0
    assert {name.partition(".")[0] for name in weights(Path("run"))} == {"encoder", "heads"}


def test_a_backbone(cli, unshaped, msr_root):
    chain, test = guides.commands("extending.md", "A backbone")
    assert cli(*chain, *unshaped).status == cli(*test).status == 0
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


def test_a_backbone_in_a_table(cli, unshaped, own, monkeypatch):
    monkeypatch.setattr("lightning_app.study.driver.launch", launch)
    Path("mine.yaml").write_text("{title: Mine, runs: {one: -c probe.yaml}, rows: {mine: [one]}}")
    [cell] = cli("reproduce", "mine.yaml", *unshaped, *own, "--out", "out", "--json").json
    result = json.loads(Path("out/seed0/one/result.json").read_text())
    assert cell["final"] == pytest.approx(100 * result["accuracy"], abs=1e-3)
    assert "encoder.network.mlp.0.weight" in weights(Path("out/seed0/one"))


def test_a_class_path_in_a_checkpoint_is_not_imported(cli, trained, msr_root, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("marker.py").write_text("open('imported', 'w').close()\nclass Marker: ...")
    marker = {"class_path": "marker.Marker"}
    recording = msr_root / "a01_s06_e01_sdepth.mat"
    assert cli("predict", "--ckpt_path", trained / "last.ckpt", recording).status == 0
    for section, key, value, words in (
        ("model", "backbone", "marker.Marker", "marker.Marker needs --import"),
        ("model", "backbone_args", {"x": marker}, "other.ckpt: model.backbone_args"),
        ("model", "encoder", marker, "unknown setting model.encoder.class_path"),
        ("model", "encoder", "marker.Marker", "model.encoder must map settings"),
        ("model", "encoder", json.dumps(marker), "model.encoder must map settings"),
        ("data", "dataset", marker, "not a motion-pde checkpoint"),
        ("data", "augmentation", marker, "unknown setting data.augmentation.class_path"),
        ("data", "class_path", "marker.Marker", "unknown setting data.class_path"),
    ):
        content = torch.load(trained / "last.ckpt", weights_only=True)
        data = content["motion_pde"]["provenance"]["data"]
        (content["hyper_parameters"] if section == "model" else data)[key] = value
        torch.save(content, "other.ckpt")
        cli("test", "--ckpt_path", "other.ckpt").refused(words)
        cli("predict", "--ckpt_path", "other.ckpt", recording).refused(words)
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--import", "absent.py"], "--import absent.py"),
        (["--import", "absent"], "--import absent"),
        (["--model.backbone", "my_net.Other"], "no class or function called Other"),
        (["--model.backbone_args.depth", 1], "depth"),
        (["--model.backbone_args.width", 5, "--model.pde_loss=paper"], "heads (2) must divide"),
        (["--model.loss_term", "my_net.Slices.forward"], "needs --import"),
        (["--import", "my_set.py", "--model.loss_term", "my_set.read"], "it is no nn.Module"),
    ],
)
def test_mistakes_are_named(cli, unshaped, own, flags, words):
    cli("fit", *unshaped, *own, *flags).refused(words)
