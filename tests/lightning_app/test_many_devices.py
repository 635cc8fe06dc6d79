"""Real processes over gloo. They use SGD, because Adam would hide a gradient of the wrong scale."""

import os
import signal

import pytest
from lightning.pytorch import Trainer
from recordings import moving_block, write
from runs import (
    assert_same_run,
    ended,
    free_port,
    numbers,
    on_ranks,
    slurm_task,
    started,
    started_ranks,
    wait_for,
)
from skeletons import person, write_set
from skeletons import write as write_skeleton

pytestmark = pytest.mark.slow

EXACT = ["--trainer.precision=64-true", "--model.optimiser=sgd", "--model.lr=0.02"]
DDP_OBJECT = ["--trainer.devices=2", "--trainer.strategy=DDPStrategy"]
DDP_OBJECT += ["--trainer.strategy.find_unused_parameters=true"]
STAGES = ["1-pretrain", "2-probe", "3-finetune"]
CHAIN = ["chain", "pretrain.yaml", "probe.yaml", "finetune.yaml"]
TERM = """
from torch import nn
class Spread(nn.Linear):
    def __init__(self):
        super().__init__(32, 1, bias=False)
    def forward(self, features, labels):
        return (super().forward(features.mean((1, 2)))[:, 0] - labels).var()
"""


@pytest.mark.parametrize("kernels", ["auto", "plain"])
def test_two_ranks_train_point_clouds_as_one_does(cli, small, tmp_path, kernels):
    """An uneven split of 5 clips, with dropout, masking, validation and a fresh cache."""
    flags = ["--data.batch_size=5", "--model.mask_ratio=0.5", "--model.pde_weight=1"]
    flags += ["--model.temporal_head=8"] * (kernels == "auto")
    flags += ["--data.val_subjects=[3]", "--trainer.check_val_every_n_epoch=1", *EXACT]
    flags += ["--model.encoder.kernels", kernels, "--data.cache_dir", tmp_path / "cache"]
    command = ["fit", *small, *flags, "--trainer.max_epochs=3", "--run_dir"]
    result, err = on_ranks(2, *command, tmp_path / "two")
    assert (result["hardware"]["devices"], result["recordings"], result["steps"]) == (2, 3, 3)
    assert err.count("epoch 1/3") == 1 and err.count("Converting:   0%") == 1
    assert cli(*command, tmp_path / "one").status == 0
    assert_same_run(tmp_path / "one", tmp_path / "two", 1e-10)


def test_two_ranks_run_the_point_cloud_stages_as_one_does(cli, small, tmp_path):
    """With a user's loss term that has weights, and that compares clips across the ranks."""
    (tmp_path / "term.py").write_text(TERM)
    flags = [*small, *EXACT, "--import", tmp_path / "term.py", "--model.loss_term=term.Spread"]
    flags += ["--data.clips_per_recording=2"]
    on_ranks(2, *CHAIN, *flags, "--run_dir", tmp_path / "two")
    assert cli(*CHAIN, *flags, "--run_dir", tmp_path / "one").status == 0
    for stage in STAGES:
        assert_same_run(tmp_path / "one" / stage, tmp_path / "two" / stage, 1e-9)


@pytest.mark.parametrize("small_data", [False, True])
def test_two_ranks_run_the_skeleton_stages_as_one_does(cli, tmp_path, small_data):
    """Some clips show two people, and the idempotency terms begin half way."""
    write_set(tmp_path, "S001C001P00{1}R001A00{0}.skeleton", subjects=(1, 2, 3, 4, 6))
    for subject in (1, 2, 3):
        name = f"S001C001P00{subject}R001A050.skeleton"
        write_skeleton(tmp_path / name, person(1), person(subject + 1, x=1))
    flags = ["--config", "ntu60-skeleton.yaml", "--data.root", tmp_path, "--data.frames=12"]
    flags += ["--data.batch_size=5", "--trainer.max_epochs=2", "--trainer.accelerator=cpu", *EXACT]
    flags += ["--model.idempotency_start=0.6", "--model.weight_decay=0.1"]
    if small_data:
        flags += ["--model.backbone=skeleton_idem.baselines.TemporalConvNet"]
        flags += ["--model.backbone_args.width=16", "--model.mask_ratio=0"]
        flags += ["--model.across_views=true", "--model.transformations", "{warp: 0.1, yaw: 0.5}"]
    else:
        flags += ["--model.encoder", "{width: 16, depth: 1, heads: 2}", "--model.mask_ratio=0.5"]
    on_ranks(2, *CHAIN, *flags, "--run_dir", tmp_path / "two")
    assert cli(*CHAIN, *flags, "--run_dir", tmp_path / "one").status == 0
    for stage in STAGES:
        assert_same_run(tmp_path / "one" / stage, tmp_path / "two" / stage, 1e-10)
    last = numbers(tmp_path / "two/1-pretrain/metrics.csv")[-1]
    assert min(last[f"train/{term}"] for term in ("feature", "distribution", "coding")) > 0


def test_one_recording_is_counted_once_by_three_ranks(cli, trained, tmp_path):
    write(tmp_path / "a01_s06_e01.mat", moving_block(frames=80))  # two groups of windows
    command = ["test", "--ckpt_path", trained / "last.ckpt", "--data.root", tmp_path, "--run_dir"]
    assert (
        on_ranks(3, *command, tmp_path / "three", "--trainer.accelerator=cpu")[0]["recordings"] == 1
    )
    assert cli(*command, tmp_path / "one").status == 0
    [one], [three] = (numbers(tmp_path / name / "probabilities.csv") for name in ("one", "three"))
    assert three == pytest.approx(one, abs=1e-6)


def test_two_slurm_nodes_with_their_own_caches_train_as_one_process(cli, small, tmp_path):
    job = {"SLURM_NTASKS": "2", "SLURM_JOB_NAME": "test", "SLURM_JOB_ID": "7", "SLURM_LOCALID": "0"}
    job |= {"SLURM_NTASKS_PER_NODE": "1", "SLURM_NNODES": "2"}
    job |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}

    def node(rank):
        flags = ["--trainer.num_nodes=2", "--data.cache_dir", tmp_path / rank, "--json"]
        place = {"SLURM_PROCID": rank, "SLURM_NODEID": rank}
        return started("fit", *small, *EXACT, *flags, "--run_dir", tmp_path / "two", **job, **place)

    with node("0") as first, node("1") as second:
        outcomes = ended(first), ended(second)
    assert [(status, bool(out)) for status, out, _ in outcomes] == [(0, True), (0, False)], outcomes
    assert cli("fit", *small, *EXACT, "--run_dir", tmp_path / "one").status == 0
    assert_same_run(tmp_path / "one", tmp_path / "two", 1e-10)


def test_one_slurm_task_starts_two_ranks_whose_stopped_run_goes_on_with_one(cli, small, tmp_path):
    command = ["fit", *small, *EXACT, "--trainer.max_epochs=8", "--run_dir"]
    with started(
        *command, tmp_path / "two", *DDP_OBJECT, fresh=True, **slurm_task(0, 1)
    ) as process:
        wait_for(process, "On 2 x CPU")
        wait_for(process, "epoch 1/")
        os.kill(process.pid, signal.SIGTERM)
        assert ended(process)[0] == 143
    assert "Continuing from step" in cli(*command, tmp_path / "two").err
    assert cli(*command, tmp_path / "one").status == 0
    assert_same_run(tmp_path / "one", tmp_path / "two", 1e-8)


def test_an_error_of_all_ranks_is_told_once(small):
    with started("fit", *small, "--trainer.devices=2", "--data.batch_size=1") as process:
        status, _, err = ended(process)
    assert status == 1 and err.startswith("On 2 x CPU")
    assert err.splitlines()[1:] == ["error: --data.batch_size: 2 devices cannot share 1 clips"]


def test_a_rank_whose_peer_is_killed_ends_without_a_traceback(small):
    with started_ranks(
        2, "fit", *small, "--trainer.devices=2", "--trainer.max_epochs=999"
    ) as ranks:
        wait_for(ranks[0], "epoch 1/")
        ranks[0].kill()
        assert ended(ranks[1]) == (1, "", "error: another process of this run has stopped\n")


@pytest.mark.parametrize(
    "flag", ["strategy=ddp_spawn", "overfit_batches=1", "val_check_interval=00:00:00:10"]
)
def test_what_cannot_be_resumed_exactly_is_refused(cli, small, flag):
    cli("fit", *small, f"--trainer.{flag}").refused(f"--trainer.{flag.partition('=')[0]}")


def test_torchrun_is_refused_unless_the_devices_match(cli, small, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("WORLD_SIZE", "2")
    cli("fit", *small).refused("torchrun started 2", "--trainer.devices")


def test_lightning_still_has_the_hook_that_is_turned_off():
    trainer = Trainer(accelerator="cpu", logger=False)
    assert callable(trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor)
