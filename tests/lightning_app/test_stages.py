import csv
import json

import pytest
import torch
from recordings import moving_block, write
from runs import weights

from datamodules import PointCloudDataModule
from lightning_app import PDEPretraining


def checkpoint(folder):
    return torch.load(folder / "last.ckpt", weights_only=True)


def encoder(folder):
    return {k: v for k, v in weights(folder).items() if k.startswith("encoder.")}


@pytest.fixture(scope="module")
def chain(cli, small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    flags = ["--model.mask_ratio", 0.5, "--model.dropout=0", "--run_dir", folder, "--json"]
    result = cli("chain", "pretrain.yaml", "probe.yaml", "finetune.yaml", *small, *flags).json
    assert result["stage"] == "finetune"
    return folder


def test_the_last_result_stands_at_the_top(chain):
    top, last = (json.loads((f / "result.json").read_text()) for f in (chain, chain / "3-finetune"))
    assert top == last


def test_a_flag_goes_to_every_stage_that_has_it(chain):
    models = [checkpoint(f)["hyper_parameters"] for f in sorted(chain.glob("?-*"))]
    assert [m.get("dropout") for m in models] == [None, 0, 0] and models[0]["mask_ratio"] == 0.5


def test_a_probe_freezes_weights_and_statistics_and_finetuning_does_not(chain):
    pretrained, probed, finetuned = map(encoder, sorted(chain.glob("?-*")))
    assert all(torch.equal(pretrained[name], probed[name]) for name in pretrained)
    assert not any(torch.equal(pretrained[name], finetuned[name]) for name in pretrained)
    assert weights(chain / "2-probe")["heads.max.linear.weight"].any()


def test_finetuning_starts_from_the_given_weights(cli, small, chain, tmp_path):
    flags = [
        "--model.weights",
        chain / "1-pretrain/last.ckpt",
        "--model.lr",
        0,
        "--run_dir",
        tmp_path,
    ]
    assert cli("fit", *small, "--config", "finetune.yaml", *flags).status == 0
    name = "encoder.layers.0.linears.0.weight"
    assert torch.equal(encoder(tmp_path)[name], encoder(chain / "1-pretrain")[name])


def test_weights_bring_their_encoders_shape(cli, chain, msr_root, tmp_path):
    flags = ["--model.weights", chain / "1-pretrain/last.ckpt", "--data.root", msr_root]
    flags += ["--data.frames=4", "--data.points=64", "--trainer.max_epochs=1"]
    outcome = cli("fit", "-c", "msr.yaml", "-c", "probe.yaml", *flags, "--run_dir", tmp_path)
    assert outcome.status == 0, outcome.err
    torch.testing.assert_close(encoder(tmp_path), encoder(chain / "1-pretrain"))


def test_the_untrained_control_has_statistics_fitted_to_the_data(cli, small, tmp_path):
    assert cli("fit", *small, "--config", "probe.yaml", "--run_dir", tmp_path).status == 0
    state = encoder(tmp_path)
    assert state["encoder.layers.0.norms.0.running_mean"].all()
    assert (state["encoder.layers.0.norms.0.weight"] == 1).all()


def test_pretraining_logs_alignment_uniformity_and_nearest_neighbours(chain):
    with (chain / "1-pretrain/metrics.csv").open() as file:
        last = {name: float(value) for name, value in [*csv.DictReader(file)][-1].items()}
    for split in ("train", "test"):
        assert 0 < last[f"{split}/alignment"] < 4 and -8 < last[f"{split}/uniformity"] < 0
    result = json.loads((chain / "1-pretrain/result.json").read_text())
    assert result["recordings"] == 6 and last["test/accuracy"] == pytest.approx(result["accuracy"])


def test_a_recording_is_labelled_by_its_nearest_training_recording(cli, chain, tmp_path):
    for action, twin in ((1, 1), (2, 2), (3, 1)):
        write(tmp_path / f"a{action}_s1_e1.mat", moving_block(action, 1))
        write(tmp_path / f"a{action}_s6_e1.mat", moving_block(twin, 6, trial=10 + action))
    flags = ["--ckpt_path", chain / "1-pretrain/last.ckpt", "--data.root", tmp_path, "--json"]
    result = cli("test", *flags).json
    assert (result["correct"], result["recordings"]) == (2, 3)


def test_scoring_subjects_that_pretraining_saw_is_refused(cli, small, chain):
    flags = ["--model.weights", chain / "1-pretrain/last.ckpt", "--data.val_subjects", "[2]"]
    cli("fit", *small, "--config", "probe.yaml", *flags).refused("trained on 3", "subjects 2")


def test_a_chain_checks_every_stage_before_it_trains(cli, small, tmp_path):
    flags = ["--model.dropout", 2, "--run_dir", tmp_path / "run"]
    cli("chain", "pretrain.yaml", "finetune.yaml", *small, *flags).refused("dropout")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ([], None),
        (["--data.clips_per_recording=1"], "no other view"),
        (["--data.batch_size=1"], "no recordings to tell apart"),
    ],
)
def test_what_weakens_pretraining_is_told_once(cli, small, flags, warning):
    command = ["fit", *small, "-c", "pretrain.yaml", "--trainer.max_epochs=1"]
    outcome = cli(*command, "--data.clips_per_recording=2", *flags)
    told = [line for line in outcome.err.splitlines() if line.startswith("Warning")]
    assert outcome.status == 0 and [warning in line for line in told] == [True] * bool(warning)


def test_one_frame_has_no_motion_to_pretrain_on(cli, small):
    cli("fit", *small, "-c", "pretrain.yaml", "--data.frames=1").refused("--data.frames", "motion")


def test_the_loss_knows_a_recordings_views_and_finds_a_body_that_is_not_centred(msr_root):
    shape = {"frames": 4, "points": 64, "batch_size": 3, "clips_per_recording": 2}
    data = PointCloudDataModule("msr", root=msr_root, normalisation="fixed", **shape)
    task = PDEPretraining(encoder={"centres": [16, 8, 4]})
    task.objective.prepare_for(data.settings)
    data.prepare_data()
    data.setup("fit")
    batch, features = next(iter(data.train_dataloader())), torch.randn(6, 4, 4, 1024)
    centred = batch["clips"] - batch["clips"].mean((1, 2), keepdim=True)
    found = task.objective.of_features(features, batch | {"clips": batch["clips"] + 5})
    expected = task.solver.losses(centred, features, views=2)
    torch.testing.assert_close(found["extremes"], expected["extremes"], atol=1e-4, rtol=0)
