"""What people type, and how they name things."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from configs import config_of
from matplotlib.figure import Figure
from own import joints_of, write_own

from lightning_app.pictures import style
from lightning_app.report.run import accuracies, class_scores, confusion
from lightning_app.storage.run_folder import Predictions
from lightning_app.tasks.metrics import by_class, macro_means


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("trainer.accumulate_grad_batches", 0),
        ("trainer.check_val_every_n_epoch", 0),
        ("model.spectral_order", 10**9),
    ],
)
def test_an_absurd_number_is_refused(cli, small, flag, value):
    cli("fit", *small, "--data.val_subjects=[1]", f"--{flag}={value}").refused(flag.split(".")[1])


def test_a_recording_with_absurd_coordinates_is_named(cli):
    write_own(Path("own"), "points")
    np.save("own/train/right/far.npy", np.random.default_rng(0).random((4, 80, 3)) * 1e30)
    cli("fit", "-c", "points-folder.yaml", "--data.root=own").refused(
        "far.npy: its coordinates reach"
    )


@pytest.mark.slow
def test_any_name_stays_text(cli):
    names = ["\x1b[2Jwave", "挥手", os.fsdecode(b"caf\xe9")]
    for action, name in enumerate(names):
        for subject, split in enumerate(("train", "test")):
            Path("own", split, name).mkdir(parents=True)
            np.save(Path("own", split, name, f"{names[2]}.npy"), joints_of(action, subject))
    data = ["-c", "skeleton-folder.yaml", "--data.root=own"]
    outcomes = [
        cli("prepare", *data),
        cli("fit", *data, "-c", "finetune.yaml", "--trainer.max_epochs=1", "--run_dir=run"),
        cli("predict", "--ckpt_path=run/last.ckpt", "own/test", "--top=3"),
        cli("report", "run"),
    ]
    said = "".join(outcome.out + outcome.err for outcome in outcomes).encode().decode()
    assert not any(outcome.status for outcome in outcomes), said
    assert "\x1b" not in said and outcomes[2].out.count(r"\x1b[2Jwave (") == 3 and "挥手" in said
    assert json.loads(Path("run/result.json").read_text())["classes"].keys() == {*names}
    assert cli("prepare", *data, "--json").json["class_counts"]["train"] == [1, 1, 1]


def test_a_character_that_no_font_has_is_not_drawn_as_a_box(monkeypatch):
    monkeypatch.setattr(style, "_drawable", lambda: frozenset(range(128)))
    with style.styled():
        axes = (figure := Figure()).add_subplot(title="手")
        axes.set_yticks([0], ["a挥"])
        assert "挥" in style.saved(figure, "svg").decode()
        style.saved(figure, "png")
    assert [axes.get_title(), axes.get_yticklabels()[0].get_text()] == ["U+624B ", "aU+6325 "]


def test_precision_recall_and_f1():
    counts = torch.tensor([[3, 1, 0], [0, 0, 0], [2, 0, 0]])
    assert by_class(counts, "abc") == {
        "a": {"precision": 0.6, "recall": 0.75, "f1": pytest.approx(2 / 3), "recordings": 4},
        "c": {"precision": 0, "recall": 0, "f1": 0, "recordings": 2},
    }
    assert macro_means(counts)["macro_f1"] == pytest.approx(1 / 3)


def test_a_report_on_200_classes_shows_the_worst_first():
    labels, probabilities = np.arange(200), np.eye(200)
    probabilities[150] = probabilities[7]
    scored = Predictions(
        [f"c{n}" for n in labels], [""] * 200, np.full(200, ""), labels, probabilities
    )
    assert [row[0] for row in class_scores(scored).table[1:4]] == ["mean", "c150", "c7"]
    for section in (confusion(scored), accuracies(scored)):
        names = [label.get_text() for label in section.figure.axes[0].get_yticklabels()]
        assert len(names) == 30 and "c150" in names[:2]


def test_a_folder_config_starts_from_the_shipped_model_unless_asked_for_something_else():
    def settings(*names, flags=()):
        config = config_of("depth-folder.yaml", *names, flags=["--data.root=own", *flags])
        return config.model["weights"], config.data["frame_stride"], config.data["resample_to"]

    write_own(Path("own"), "depth")
    assert settings() == ("msr", 2, 15)
    assert settings(flags=["--data.frame_stride=25"]) == ("msr", 25, 30)
    for other in ("finetune.yaml", "pstnet.yaml", "five-layer.yaml"):
        assert settings(other) == (None, 4, 30)
    assert settings(flags=["--model.weights=null"]) == (None, 4, 30)


@pytest.mark.parametrize(
    "flags",
    [
        ["--model.encoder.depth=6", "--model.lr=1e-5"],
        ["--model.encoder.depth=6", "--model.lr=1e-5", "--model.weights=null"],
        ["--model={'encoder': {'depth': 6}, 'lr': 1e-05, 'weights': None}"],  # from `wandb agent`
    ],
)
def test_shaping_the_transformer_chooses_it(flags):
    model = config_of("utd-skeleton.yaml", flags=flags).model
    assert (model["backbone"], model["lr"]) == (None, 1e-5)
    assert (model["encoder"]["depth"], model["encoder"]["width"]) == (6, 64)


def test_a_section_in_one_flag_keeps_its_text():
    data = config_of("msr.yaml", flags=["--data={root: 2024-13-45, val_subjects: [1, 2]}"]).data
    assert (Path(data["root"]).name, data["val_subjects"]) == ("2024-13-45", [1, 2])


def test_weights_bring_their_clips(msr_root):
    flags = ["--model.weights=msr", f"--data.root={msr_root}", "--data.points=99"]
    data = config_of("msr.yaml", "finetune.yaml", flags=flags).data
    assert (data["frames"], data["frame_stride"], data["points"]) == (16, 2, 99)
