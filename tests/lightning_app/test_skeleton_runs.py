"""Skeletons through every stage and command."""

import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image
from runs import weights
from skeletons import UTD, person, write, write_set

from lightning_app import IdempotentPretraining

pytestmark = pytest.mark.slow

SMALL = """
data: {frames: 12, batch_size: 4, workers: 0}
model:
  encoder: {width: 16, depth: 1, heads: 2, expansion: 2, patch: 4}
  readout: joints
trainer: {max_epochs: 4, accelerator: cpu}
"""


@pytest.fixture(scope="module")
def on(tmp_path_factory):
    """The arguments of a short run of a narrow model, on 9 training and 6 test recordings."""
    folder = tmp_path_factory.mktemp("skeletons")
    (folder / "small.yaml").write_text(SMALL)
    write_set(folder, "a{}_s{}_t1_skeleton.mat")
    write_set(folder, "a0{}_s0{}_e01_skeleton3D.txt")
    write_set(folder, "S001C001P00{1}R001A00{0}.skeleton", subjects=(1, 2, 3, 4, 6))
    write(folder / "S001C001P001R001A050.skeleton", person(1), person(3, x=1))
    small = ["--config", folder / "small.yaml", "--data.root", folder]
    return lambda name: ["--config", f"{name}-skeleton.yaml", *small]


@pytest.fixture(scope="module")
def chain(cli, on, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    flags = ["--model.diffusion.steps", 50, "--run_dir", folder]
    outcome = cli("chain", "pretrain.yaml", "probe.yaml", "finetune.yaml", *on("utd"), *flags)
    assert outcome.status == 0, outcome.err
    return folder


@pytest.fixture(scope="module")
def pretrained(chain):
    return chain / "1-pretrain/last.ckpt"


def result(folder):
    return json.loads((folder / "result.json").read_text())


def encoder(folder):
    return {name: tensor for name, tensor in weights(folder).items() if name.startswith("encoder.")}


def test_pretraining_logs_each_term_and_the_spectrum(chain):
    with (chain / "1-pretrain/metrics.csv").open() as file:
        first, *_, last = csv.DictReader(file)
    assert float(last["train/generation"]) < 0.95 * float(first["train/generation"])
    for name in ("generation", "feature", "distribution", "coding", "singular_value_8"):
        assert float(last[f"train/{name}"]) > 0
    assert 1 < float(last["train/effective_rank"]) <= 8
    values = np.array(result(chain / "1-pretrain")["singular_values"])
    shares = values / values.sum()
    assert (values**2).sum() == pytest.approx(1, abs=1e-4)
    rank = np.exp(-shares @ np.log(shares))
    assert result(chain / "1-pretrain")["effective_rank"] == pytest.approx(rank, rel=1e-3)


def test_every_stage_labels_the_recordings(chain):
    scored = [result(folder) for folder in chain.glob("?-*")]
    assert [(s["correct"], s["recordings"], s["readout"]) for s in scored] == [(6, 6, "joints")] * 3


def test_the_mean_read_out_is_scored_by_a_head_of_its_own(cli, chain, tmp_path):
    """That head is made to name the first class, which two of the six recordings have."""
    content = torch.load(chain / "3-finetune/last.ckpt", weights_only=True)
    content["state_dict"]["network.heads.mean.linear.bias"][0] = 1e6
    torch.save(content, tmp_path / "biased.ckpt")
    scored = cli("test", "--ckpt_path", tmp_path / "biased.ckpt", "--json").json
    assert (scored["accuracy"], scored["mean_readout_accuracy"]) == (1, pytest.approx(2 / 6))


def test_the_report_of_a_chain_has_each_stage_and_the_generation_strips(cli, chain):
    assert cli("report", chain, "--format=svg").status == 0
    figures = {path.stem for path in chain.glob("figures/*.svg")}
    strips = {f"1-pretrain-generation-{mode}" for mode in ("denoise", "vary", "complete", "repair")}
    assert {name for name in figures if "generation" in name} == strips
    assert {"1-pretrain-feature-spectrum", "2-probe-confusion-matrix"} <= figures


def test_a_probe_freezes_the_encoder_and_finetuning_does_not(chain):
    pretrained, probed, finetuned = map(encoder, sorted(chain.glob("?-*")))
    torch.testing.assert_close(pretrained, probed, rtol=0, atol=0)
    assert not torch.equal(pretrained["encoder.norm.weight"], finetuned["encoder.norm.weight"])


def test_collapse_is_warned_of_and_the_coding_term_prevents_it(cli, on):
    command = ["fit", *on("utd"), "--trainer.max_epochs=30", "--model.lr=0.02", "--json"]
    command += [
        "--model.generation_weight=0",
        "--model.feature_weight=1",
        "--model.idempotency_start=0",
    ]
    collapsed, spread = (cli(*command, "--model.coding_weight", w) for w in (0, 10))
    assert "collapsed" in collapsed.err and "collapsed" not in spread.err
    assert collapsed.json["effective_rank"] < spread.json["effective_rank"]


def test_the_controls_need_no_training(cli, on, tmp_path):
    untrained = cli("fit", *on("utd"), "--trainer.max_epochs=0", "--run_dir", tmp_path, "--json")
    assert untrained.json["steps"] == 0 and encoder(tmp_path)["encoder.mean_pose"].any()
    flags = ["--config=probe.yaml", "--model.readout=raw", "--trainer.max_epochs=40", "--json"]
    raw = cli("fit", *on("utd"), *flags).json
    assert (raw["readout"], raw["accuracy"]) == ("raw", 1)


def test_a_resumed_run_ends_like_an_unbroken_one(cli, on, chain, tmp_path, monkeypatch):
    def interrupt(self):
        if self.current_epoch == 2:
            raise OSError("stopped")

    command = ["fit", *on("utd"), "--model.diffusion.steps", 50, "--run_dir", tmp_path]
    with monkeypatch.context() as patch:
        patch.setattr(IdempotentPretraining, "on_train_epoch_start", interrupt)
        cli(*command).refused("stopped")
    assert "Continuing from step 4" in cli(*command).err
    torch.testing.assert_close(encoder(tmp_path), encoder(chain / "1-pretrain"), rtol=0, atol=0)


@pytest.mark.parametrize("target", ["msr", "ntu60"])
def test_weights_transfer_to_other_joint_layouts(cli, on, chain, pretrained, tmp_path, target):
    flags = ["--config=probe.yaml", "--model.weights", pretrained, "--run_dir", tmp_path, "--json"]
    assert cli("fit", *on(target), *flags).json["accuracy"] == 1
    before, after = (encoder(f)["encoder.embedding.joint"] for f in (pretrained.parent, tmp_path))
    assert torch.equal(after, before if target == "msr" else before[[*range(20), 2, 7, 7, 11, 11]])
    assert cli("test", "--ckpt_path", pretrained, *on(target), "--json").json["accuracy"] == 1


def test_the_default_convolution_moves_to_other_joints_and_gives_way_to_weights(
    cli, on, pretrained, tmp_path
):
    short = [*on("utd")[-2:], "--data.workers=0", "--trainer.max_epochs=1"]
    command = ["fit", "-c", "utd-skeleton.yaml", *short, "--data.frames=10"]  # no whole patches
    assert cli(*command, "--run_dir", tmp_path / "a").status == 0
    command = ["test", "--ckpt_path", tmp_path / "a/last.ckpt", "--json"]
    own, reordered = cli(*command).json, cli(*command, "--data.dataset.layout=msr").json
    assert own["singular_values"] == pytest.approx(reordered["singular_values"], abs=1e-5)
    more = cli(*command, "-c", "ntu60-skeleton.yaml", *short[:2])
    assert more.json["accuracy"] == 1 and "afresh" not in more.err

    command = ["fit", "-c", "utd-skeleton.yaml", "-c", "probe.yaml", *short]
    said = cli(*command, "--model.weights", pretrained, "--run_dir", tmp_path / "b").err
    assert "The encoder is the skeleton transformer" in said
    assert ["encoder.norm.weight" in encoder(tmp_path / run) for run in "ab"] == [False, True]


def test_completing_at_random_hides_something_from_a_model_that_had_no_mask(
    cli, pretrained, tmp_path
):
    take = write(tmp_path / "take.mat", person(frames=12))
    cli("generate", "--ckpt_path", pretrained, take, "--mode=complete", "--out", tmp_path)
    assert np.isnan(np.load(tmp_path / "complete.npz")["masked"]).mean() == 0.5


def test_the_encoders_shape_travels_with_its_weights(cli, on, pretrained):
    shipped = ["--config=ntu60-skeleton.yaml", *on("ntu60")[-2:], "--data.workers=0", "--json"]
    assert cli("test", "--ckpt_path", pretrained, *shipped).json["frames"] == 12
    flags = ["--model.weights", pretrained, "--trainer.max_epochs=1"]
    assert cli("chain", "probe.yaml", "finetune.yaml", *shipped, *flags).json["frames"] == 12


def test_another_data_set_is_not_looked_for_in_the_checkpoints_root(cli, pretrained, tmp_path):
    (tmp_path / "other.yaml").write_text("data: {dataset: {name: Other, folder: other}}")
    cli("test", "--ckpt_path", pretrained, "-c", tmp_path / "other.yaml").refused("data/other")


def test_a_checkpoint_does_not_pass_on_its_corruption(cli, on, tmp_path):
    flags = ["--data.corruption=arm", "--trainer.max_epochs=0", "--run_dir", tmp_path, "--json"]
    assert cli("fit", *on("utd"), *flags).json["corruption"] == "arm"
    outcome = cli(
        "test", "--ckpt_path", tmp_path / "last.ckpt", "--model.encoder.heads=4", "--json"
    )
    assert outcome.json["corruption"] == "none" and "heads 2, not 4" in outcome.err


def test_the_order_of_the_joints_does_not_change_a_model(cli, pretrained):
    spectra = [
        cli("test", "--ckpt_path", pretrained, "--data.dataset.layout", layout, "--json").json[
            "singular_values"
        ]
        for layout in ("kinect_v1", "msr")
    ]
    assert spectra[0] == pytest.approx(spectra[1], abs=1e-5)


def test_two_people_pretrain_in_bfloat16_with_workers_and_the_series(cli, on):
    flags = ["--trainer.precision=bf16-mixed", "--data.workers=1", "--data.batch_size=10"]
    flags += ["--model.coding_order=4", "--model.distortion=20", "--json"]
    assert cli("fit", *on("ntu60"), *flags).json["accuracy"] == 1


@pytest.mark.parametrize("corruption", ["noise", "arm"])
def test_adaptation_stands_beside_the_same_model_without_it(cli, pretrained, corruption):
    command = ["test", "--ckpt_path", pretrained, "--json"]
    clean, damaged = cli(*command).json, cli(*command, "--data.corruption", corruption).json
    adapted = cli(*command, "--data.corruption", corruption, "--model.adapt=true").json
    assert adapted["unadapted_accuracy"] == damaged["accuracy"]
    assert len({run["effective_rank"] for run in (clean, damaged, adapted)}) == 3


def test_predict_agrees_with_test_in_any_format(cli, chain, tmp_path):
    with (chain / "3-finetune/probabilities.csv").open() as file:
        row = next(row for row in csv.reader(file) if row[0].endswith("a2_s4_t1_skeleton.mat"))
    files = [write(tmp_path / f"x{s}", person(2, 4, 18)) for s in (".mat", ".txt", ".skeleton")]
    lines = cli("predict", "--ckpt_path", chain / "3-finetune/last.ckpt", *files, "--json").out
    expected = row[4], pytest.approx(max(map(float, row[5:])), abs=1e-5)
    answers = [json.loads(line) for line in lines.splitlines()]
    assert [(answer["label"], answer["probability"]) for answer in answers] == [expected] * 3


def test_generate_writes_arrays_strips_and_animations(cli, pretrained, tmp_path):
    body = 1000 * person(frames=12)
    command = ["generate", "--ckpt_path", pretrained, write(tmp_path / "take.mat", body), "--json"]
    lines = cli(*command, "--out", tmp_path, "--hide=end", "--corruption=arm", "--hops=3").out
    made = {entry["mode"]: entry for entry in map(json.loads, lines.splitlines())}
    assert [*made] == ["denoise", "vary", "complete", "repair"]
    for files in made.values():
        recording, _, last = np.load(files["npz"]).values()
        np.testing.assert_allclose(recording[0], body[:, UTD], atol=0.01)
        assert last.shape == recording.shape and 0 < abs(last - recording).mean() < 1000
        with Image.open(files["gif"]) as animation, Image.open(files["png"]) as strip:
            assert animation.n_frames == 12 and (np.array(strip) < 200).any(2).mean() > 0.01
    recording, masked, completed = np.load(made["complete"]["npz"]).values()
    assert np.isnan(masked[:, 4:]).all()
    np.testing.assert_allclose(completed[:, :4], recording[:, :4], atol=0.01)


def test_mistakes_get_one_line(cli, on, chain, pretrained, trained, small, tmp_path):
    take, generate = write(tmp_path / "take.mat", person()), ["generate", "--ckpt_path"]
    (stray := tmp_path / "stray.yaml").write_text("model: {backbone_args: {width: 8}}")
    for arguments, phrase in [
        ([*generate, chain / "2-probe/last.ckpt", take], "no generator"),
        ([*generate, pretrained, write(tmp_path / "no.txt", 0 * person())], "no.txt: no frame has"),
        ([*generate, pretrained, take, "--level=2"], "--level"),
        (["predict", "--ckpt_path", trained / "last.ckpt", take], "not depth maps"),
        (["fit", *small, "--model.weights", pretrained], "is a skeleton model"),
        (["test", "--ckpt_path", pretrained, "--config=msr.yaml"], "is a skeleton model"),
        (["fit", *on("utd"), "--model.mask_ratio=1"], "mask_ratio"),
        (["fit", *on("utd"), "--data.frames=10"], "does not divide 10 frames"),
        (["fit", *on("utd"), "--model.backbone_args.width=8"], "there is no backbone"),
        (
            ["fit", *on("utd"), "--config", stray],
            "stray.yaml: model.backbone_args.width has no effect",
        ),
        (["fit", *on("utd"), "--model.coding_order=4"], "diverges"),
    ]:
        assert cli(*arguments).refused(phrase).count("\n") == 1


@pytest.mark.parametrize(
    ("first", "second", "precisions"),
    [
        ("avx512_bf16", "avx512_f", ("bf16-mixed", "32-true")),
        ("amx_bf16", "avx512_bf16", ("bf16-mixed", "bf16-mixed")),
        ("avx512_f", "avx512_bf16", ("32-true", "32-true")),
    ],
)
def test_a_run_is_finished_on_another_processor(
    cli, on, tmp_path, monkeypatch, first, second, precisions
):
    def fit_with(instructions):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {instructions: True})
        flags = ["--trainer.callbacks=spies.Interrupter", "--run_dir", tmp_path, "--json"]
        return cli("fit", *on("utd"), *flags)

    begun, finished = fit_with(first), fit_with(second)
    assert begun.status == 1 and precisions[0] in begun.err
    assert "Continuing from step" in finished.err and finished.json["precision"] == precisions[1]
