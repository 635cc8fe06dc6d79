"""ONNX files, as ONNX Runtime runs them."""

import json
import runpy
from pathlib import Path

import guides
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from own import write_own

from datamodules.demo import perform
from lightning_app import Model

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same_logits(path, model, clips):
    graph = onnx.load(path)
    assert {node.domain for node in graph.graph.node} == {""} and not graph.functions
    session = onnxruntime.InferenceSession(path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes
    [logits] = session.run(["logits"], {"clips": clips.numpy()})
    assert abs(logits - model.network(clips).numpy()).max() < 1e-4


def test_the_manuals_example_gives_the_shipped_models_answer(cli):
    [command] = guides.commands("models.md", "ONNX")
    assert cli(*command).status == 0
    model, depth = Model.load("msr"), perform(1, 1, 1).repeat(4, 0)
    assert_same_logits(
        "msr.onnx", model, model.preprocessor.middle_input(model.preprocessor.read(depth))["clips"]
    )
    np.save("wave.npy", depth)
    guides.write_files("models.md", Path())
    answer, expected = runpy.run_path("onnx_example.py"), model.predict(depth)
    assert answer["label"] == expected.label
    assert abs(answer["probabilities"] - expected.probabilities).max() < 0.1  # from other points


@pytest.fixture
def skeletons():
    root = write_own(Path("own"), "skeleton")
    return [
        "-c",
        "skeleton-folder.yaml",
        "--data.root",
        root,
        "--trainer.max_epochs=3",
        "--run_dir=r",
    ]


def test_a_pretrained_and_finetuned_transformer(cli, skeletons):
    assert cli("chain", "pretrain", "finetune", *skeletons, "--model.encoder.depth=1").status == 0
    assert cli("export", "--ckpt_path=r/2-finetune/last.ckpt", "--out=s.onnx").status == 0
    assert_same_logits("s.onnx", Model.load("r/2-finetune/last.ckpt"), torch.randn(5, 32, 5, 3))
    cli("export", "--ckpt_path=r/1-pretrain/last.ckpt", "--out=p.onnx").refused("only pretrained")


def test_a_convolution_along_time_is_written_only_if_it_agrees(cli, skeletons, monkeypatch):
    assert cli("fit", *skeletons, "-c", "finetune.yaml").status == 0
    assert cli("export", "--ckpt_path=r/last.ckpt", "--out=s.onnx").status == 0
    assert_same_logits("s.onnx", Model.load("r/last.ckpt"), torch.randn(5, 32, 5, 3))
    run = onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *a: [run(*a)[0] + 1e-3])
    cli("export", "--ckpt_path=r/last.ckpt", "--out=m.onnx").refused("1.0e-03")
    assert not Path("m.onnx").exists()
