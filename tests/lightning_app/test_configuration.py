import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from configs import config_of, task_of

from datamodules.validation import to_plain

pytestmark = pytest.mark.slow

SKELETON_CONFIGS = [f"{name}-skeleton.yaml" for name in ("msr", "utd", "ntu60", "ntu120", "pku")]


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_encoders_have_the_size_that_table_6_gives():
    assert parameters(task_of("msr.yaml").network) == 723_092
    five_layers = task_of("msr.yaml", "five-layer.yaml").network.encoder
    assert round((parameters(five_layers) + 1025 * 60) / 1e6, 2) == 1.64  # with NTU 60's head
    for name in ("ntu60.yaml", "ntu120.yaml"):
        assert config_of(name)["model"]["encoder"] == to_plain(five_layers.settings)


def test_msr_trains_a_solver_on_the_papers_clips_and_with_the_papers_head():
    task = task_of("msr.yaml")
    assert task.clip_shape == (24, 2048) and parameters(task.solver) and task.network.neck is None
    assert list(task.network.encoder.settings.radii) == [0.3, 0.6, 0.6]


def test_the_best_recipes_differ_only_in_their_data_and_are_small():
    msr, utd = config_of("msr-best.yaml"), config_of("utd-best.yaml")
    assert msr | {"data": None} == utd | {"data": None}
    assert parameters(task_of("msr-best.yaml")) < 2e6


@pytest.mark.parametrize("data", ["msr.yaml", "utd.yaml", "demo.yaml", *SKELETON_CONFIGS])
@pytest.mark.parametrize("stage", ["pretrain", "finetune", "probe"])
def test_each_stage_lies_over_each_data_config(data, stage):
    config = config_of(data, f"{stage}.yaml")
    assert config == config_of(f"{stage}.yaml", data) and config["trainer"]["max_epochs"] > 0
    assert task_of(data, f"{stage}.yaml").stage_name == stage


def test_a_flag_may_name_the_data_set():
    named = config_of("msr.yaml", flags=["--data.dataset.unit=0.002", "--data.dataset=utd"])
    assert named["data"]["dataset"] == config_of("utd.yaml")["data"]["dataset"] | {"unit": 0.002}


def test_a_section_in_one_flag_keeps_its_text():
    data = config_of("msr.yaml", flags=["--data={root: 2024-13-45, val_subjects: [1, 2]}"])["data"]
    assert (Path(data["root"]).name, data["val_subjects"]) == ("2024-13-45", [1, 2])


def test_printing_a_config_needs_no_recordings(cli, tmp_path):
    for name in ("depth-folder.yaml", "skeleton-folder.yaml"):
        printed = cli("fit", "-c", name, "--data.root", tmp_path / "absent", "--print_config")
        assert yaml.safe_load(printed.out)["data"]["dataset"]["classes"] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_text("data:\n  frames: 5\n", encoding, newline="\r\n")
    assert config_of("msr.yaml", tmp_path / "mine.yaml")["data"]["frames"] == 5


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--model.mask_raito 0.5", "Did you mean --model.mask_ratio?"),
        ("--trainer.max_ep 1", "Did you mean --trainer.max_epochs?"),
        ("--model.mask_ratio 0", "mask_ratio must be above 0"),
        ("--model.spectral_order many", "spectral_order"),
        ("--model.solver_heads 3 --model.pde_loss paper", "heads (3) must divide"),
        ("--model.encoder.radii [1]", "one entry for each layer"),
        ("--data.frames true", "frames cannot be true"),
        ("--model.matching l2 --model.temperature 9", "temperature has no effect"),
        ("--model.spectral false --model.spectral_order 3", "spectral_order has no effect"),
        ("--model.loss_term_weight 2", "has no effect, because there is no loss_term"),
        ("--data.untrimmed true", "the stage decides it"),
        ("--data.frames 0", "frames must be from 1"),
        ("--data.points 100000000", "points must be from 1"),
        ("--data.val_subjects [6]", "some of the training subjects"),
        ("--data.val_subjects [4]", "no recording of the val subjects"),
        ("--config probe.yaml --model.mask_ratio 0.5", "does not apply to the probe stage"),
        ("--config nothing.yaml", "Shipped: "),
        ("--trainer.accelerator abacus", "abacus"),
        ("--trainer.precision bf16-true", "Use bf16-mixed"),
        ("--trainer.sync_batchnorm true", "always those of the whole batch"),
        ("--trainer.use_distributed_sampler false", "cannot be set"),
        ("--trainer.limit_test_batches 1", "always that of the whole split"),
        ("--model.pde_weight 0 --model.mask_ratio 0.5", "has no effect, because pde_weight is 0"),
        ("--data.dataset kinetics", "Built in: msr, utd"),
        ("--jsn", "--jsn is not a flag"),
        ("--lr 1", "Did you mean --model.lr?"),
        ("--ckpt_path last.ckpt", "--model.weights"),
    ],
)
def test_a_wrong_flag_gets_one_line(cli, small, tmp_path, flags, phrase):
    outcome = cli("fit", *small, *flags.split(), "--run_dir", tmp_path / "run")
    assert outcome.refused(phrase).count("\n") == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("data: [1", "not valid YAML"),
        ("- 1", "not a config"),
        ("data: 3", "must map settings"),
        ("data: {augmentation: null}", "data.augmentation must map settings"),
        ("data: {frames: 0x_}", "not valid YAML"),
        ("data: {frmes: 3}", "frmes"),
        ("trainer: {limit_test_batches: 1}", "whole split"),
        ("stage: polish", "no stage is called polish"),
        ("stage: !!python/name:os.getcwd", "not valid YAML"),
    ],
)
def test_a_wrong_config_is_named(cli, tmp_path, text, phrase):
    (tmp_path / "mine.yaml").write_text(text)
    cli("fit", "-c", "msr.yaml", "-c", tmp_path / "mine.yaml").refused("mine.yaml", phrase)


def test_settings_describes_the_flags_of_the_chosen_stage(cli):
    assert "--model.mask_ratio" in cli("fit", "--settings").out
    assert "--model.mask_ratio" not in cli("fit", "-c", "probe.yaml", "--settings").out


def test_settings_shows_the_values_that_the_configs_produce(cli):
    lines = cli("fit", "-c", "depth-folder.yaml", "--model.lr=0.5", "--settings").out.splitlines()
    shown = {
        "--data.frame_stride 2",
        "--data.batch_size 8",
        "--model.lr 0.5",
        "--data.balance true",
    }
    assert shown | {"--trainer.max_epochs 50"} <= set(lines)
    assert lines[lines.index("--model.lr 0.5") + 1].strip() == "The peak learning rate."


def test_help_does_not_wait_for_pytorch():
    command = [sys.executable, "-X", "importtime", "-m", "lightning_app", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout and not re.search("torch|numpy", done.stderr)


@pytest.mark.parametrize("flag", ["max_epochs=-1", "limit_train_batches=0.1"])
def test_a_schedule_that_cannot_be_run_gets_one_line(cli, small, flag):
    assert cli("fit", *small, f"--trainer.{flag}").refused(flag.partition("=")[0]).count("\n") == 1


def test_dotted_keys_and_leading_zeros_mean_what_was_typed(tmp_path):
    text = "data.val_subjects: [013, 004]\ndata: {augmentation.yaw: 0.5}\ndata.root: 2024-13-01\n"
    (path := tmp_path / "typed.yaml").write_text(text + "trainer.max_epochs: 1")
    config = config_of("ntu60.yaml", str(path))
    assert config["data"]["val_subjects"] == [13, 4] and config["data"]["root"].endswith(
        "2024-13-01"
    )
    assert (config["data"]["augmentation"]["yaw"], config["trainer"]["max_epochs"]) == (0.5, 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "data: {frames: 8}\nmodel: {}\ndata: {points: 64}",
            "data stands twice, the second time in line 3",
        ),
        ("data: {frames: 8}\ndata.frames: 4", "frames is given twice"),
        ("data.framez: 8", "framez"),
        ("dta.frames: 8", "dta"),
    ],
)
def test_no_key_of_a_config_is_dropped(cli, tmp_path, text, words):
    (path := tmp_path / "typed.yaml").write_text(text)
    cli("fit", "-c", "msr.yaml", "-c", path, "--print_config").refused(path, words)
