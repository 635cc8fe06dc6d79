"""`Model`, `predict` and `embed` on whole recordings."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from own import depth_of, joints_of, write_clouds, write_pngs, write_table
from recordings import clouds_of, write
from scipy.io import savemat

from datamodules.demo import perform
from lightning_app import InputError, Model
from lightning_app.bundled import MODELS
from lightning_app.checkpoint import Checkpoint
from lightning_app.compact import compact

GUIDE = (Path(__file__).parents[2] / "docs/models.md").read_text()
FIGURE = perform(1, 1, 1)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def msr():
    return Model.load("msr", {"frame_rate": 15})


def lines(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_the_guide(cli, capsys):
    write(Path("wave.bin"), FIGURE)
    write_pngs(Path("recordings/one"), FIGURE * 5)
    np.save("wave.npy", FIGURE * 5)
    Path("msr").mkdir()  # a folder of that name does not hide the model
    outcomes = [
        cli(*shlex.split(line)) for line in re.findall(r"^motion-pde ([pe][rm].*)", GUIDE, re.M)
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0]
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], names := {})
    assert len(capsys.readouterr().out.splitlines()) == 1
    assert all(f": {names['prediction'].label} (" in outcome.out for outcome in outcomes[:2])
    assert_allclose(np.load("features.npz")["features"][0], names["feature"], atol=1e-5)


def test_the_vote_of_a_recordings_clips_is_its_prediction(msr):
    depth = FIGURE.repeat(2, 0)
    clips = msr.clips(depth)
    assert len(clips) > 1 and clips.shape[1:] == (16, 512, 3)
    with torch.no_grad():
        votes = msr.network.vote(msr.network(torch.from_numpy(clips)))
    voted = msr.network.outcome(votes.mean(0))
    assert_allclose(msr.calibration.calibrated(voted), msr.predict(depth).probabilities, atol=1e-5)


def test_the_shipped_model_is_small_and_holds_no_paths(msr):
    checkpoint = Checkpoint.read(Path("msr"))
    assert checkpoint.path.stat().st_size < 4e6 and len(msr.classes) == 20
    assert {tensor.dtype for tensor in checkpoint.state.values()} == {torch.float16, torch.int64}
    assert not re.search("['\"]/", repr([checkpoint.model, vars(checkpoint.provenance)]))
    assert checkpoint.provenance.seen[0]["subjects"] == [*"12345"]
    assert all(checkpoint.provenance.seen[0]["frame_signatures"])
    assert checkpoint.digest() in MODELS.path("msr").with_suffix(".md").read_text()


def test_an_exported_model_answers_as_its_run_does(trained):
    compact(trained / "last.ckpt", Path("small.ckpt"))
    answers = [
        Model.load(path).predict(depth_of() // 4) for path in (trained / "last.ckpt", "small.ckpt")
    ]
    assert_allclose(answers[0].probabilities, answers[1].probabilities, atol=1e-3)


def test_every_form_of_a_recording_gets_one_answer_and_a_bad_one_stops_no_other(cli, msr):
    write(Path("all/a.bin"), FIGURE)
    write_pngs(Path("all/deeper/b"), FIGURE)
    write_clouds(Path("all/c"), clouds_of(FIGURE))
    Path("all/broken.npy").write_bytes(b"\x93NUMPY")
    outcome = cli("predict", "--ckpt_path=msr", "all", "absent.bin", "all/c", "--json")
    outcome.refused("all/broken.npy: truncated", "absent.bin: no such file")
    labelled = [line for line in lines(outcome) if line["label"]]
    assert [line["path"] for line in labelled] == ["all/a.bin", "all/c", "all/deeper/b", "all/c"]
    alone = msr.predict(FIGURE)
    for line in labelled:
        assert line["label"] == alone.label
        assert line["probability"] == pytest.approx(alone.probability, abs=1e-4)

    cli("embed", "--ckpt_path=msr", "--out=f.npz", "all").refused("broken.npy")
    with np.load("f.npz") as saved:
        assert_allclose(saved["features"], [msr.embed(FIGURE)] * 3, atol=1e-3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["embed", "--out=f.npz", "f.npz"], "must not be one of the recordings"),
        (["embed", "--out=f.csv", "a.bin"], "--out f.csv must end in .npz"),
        (["detect", "--out=a.txt", "a.bin"], "--out a.txt must end in .csv"),
        (["detect", "--picture=a.gif", "a.bin"], "--picture a.gif must end in .png or .pdf"),
        (["export", "--out=a.pt"], "--out a.pt must end in .onnx"),
        (["export", "--out=a.onnx", "--data.frames=4"], "--data.frames"),
    ],
)
def test_an_output_that_cannot_be_meant_is_refused_before_any_work(cli, words, message):
    cli(*words, "--ckpt_path=msr").refused(message)
    assert not list(Path().iterdir())


def test_another_camera_gives_the_answer_of_the_same_points(cli, msr):
    wider = np.pad(FIGURE, [(0, 0), (0, 40), (20, 60)])
    write_pngs(Path("take"), np.where(wider, wider * 4, 6000).astype(np.uint16))
    sensor = {"camera": {"fx": 280, "cx": 180, "cy": 120}, "depth_range": [1, 4]}
    sensor |= {"unit": 0.001, "whole_scene": True}
    Path("camera.yaml").write_text(json.dumps({"data": {"dataset": sensor, "frames": 2}}))
    outcome = cli("predict", "--ckpt_path=msr", "take", "-c", "camera.yaml", "--json")
    assert outcome.json["probability"] == pytest.approx(msr.predict(FIGURE).probability, abs=1e-4)


def test_top_gives_the_likeliest_labels_in_order(cli, msr):
    write(Path("wave.bin"), FIGURE)
    top = cli("predict", "--ckpt_path=msr", "wave.bin", "--top=3", "--json").json["top"]

    probabilities = msr.predict("wave.bin").probabilities
    likeliest = np.argsort(-probabilities)[:3]
    assert [each["label"] for each in top] == [msr.classes[label] for label in likeliest]
    assert_allclose([each["probability"] for each in top], probabilities[likeliest])


def test_a_skeleton_is_explained_to_a_point_cloud_model(msr):
    with pytest.raises(InputError, match="format of skeletons, and the model takes depth maps"):
        msr.predict(write_table(Path("a.csv"), joints_of()))
    with pytest.raises(InputError, match="20 points a frame, like a skeleton"):
        msr.predict(joints_of(joints=20))


def test_a_key_that_no_sensor_has_is_refused():
    with pytest.raises(InputError, match="and no fx"):
        Model.load("msr", {"fx": 280})


@pytest.mark.parametrize("form", [lambda: FIGURE * 5, lambda: [c / 200 for c in clouds_of(FIGURE)]])
def test_the_shipped_model_takes_depth_in_millimetres_and_clouds_in_metres(msr, form):
    near, far = (Model.load("msr", {"depth_range": limits}) for limits in ([1, 4], [4, 20]))
    assert_allclose(near.predict(form()).probabilities, msr.predict(form()).probabilities)
    assert near.stream().push(form()[0]).state == "no action"
    with pytest.raises(InputError, match=r"unit of (0\.001|1) m"):
        far.predict(form())


def test_the_shipped_model_takes_15_frames_a_second_only_in_its_data_sets_formats(cli):
    depth = np.concatenate([FIGURE, FIGURE[::-1]])
    for name in ("a.bin", "b.mat", "c.npz"):
        write(Path("msr", name), depth)
    write_pngs(Path("other/a"), depth)
    np.save("other/b.npy", depth)
    savemat("other/c.mat", {"d_depth": depth.transpose(1, 2, 0)})
    copy = shutil.copy(MODELS.path("msr.ckpt"), "copy.ckpt")

    expected = {}
    for folder, rate in (("msr", 15), ("other", 30)):
        expected[rate] = Model.load("msr", {"frame_rate": rate}).predict(depth).probability
        outcome = cli("predict", "--ckpt_path", copy, folder, "--json")
        assert_allclose(
            [line["probability"] for line in lines(outcome)], [expected[rate]] * 3, 1e-4
        )
        assert outcome.err.count("taken to come at 30 a second") == (folder == "other")
    assert abs(expected[15] - expected[30]) > 1e-3

    stated = cli("predict", "--ckpt_path=msr", "other/b.npy", "--data.dataset.frame_rate=15")
    assert f"{expected[15]:.1%}" in stated.out and not stated.err


def test_predict_imports_no_lightning():
    write(Path("wave.bin"), FIGURE[:4])
    command = [sys.executable, "-X", "importtime", "-m", "lightning_app", "predict"]
    done = subprocess.run([*command, "--ckpt_path=msr", "wave.bin"], capture_output=True, text=True)
    modules = {line.split()[-1] for line in done.stderr.splitlines()}
    assert done.stdout.startswith("wave.bin: ") and "torch" in modules
    assert not {"lightning", "torchmetrics", "matplotlib"} & modules
