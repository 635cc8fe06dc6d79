"""W&B stays offline here, and its address is a closed port on this machine."""

import json
import os
import signal
import struct
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import wandb
import yaml
from runs import ended, rows, started
from wandb import wandb_agent
from wandb.proto.wandb_internal_pb2 import Record

from lightning_app.bundled import SWEEPS
from lightning_app.callbacks import MetricsFile
from lightning_app.study.runs import Arguments
from lightning_app.study.sweep import read_sweep, trial_arguments

pytestmark = pytest.mark.slow

BLOCK, HEADER = 32_768, 7


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {name: value for name, value in os.environ.items() if "WANDB" not in name}
    variables |= {f"WANDB_{kind}_DIR": str(tmp_path) for kind in ("CONFIG", "CACHE", "DATA")}
    variables |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    variables |= {"WANDB_BASE_URL": "http://127.0.0.1:9", "NETRC": str(tmp_path / "netrc")}
    with mock.patch.dict(os.environ, variables, clear=True):
        yield
        wandb.teardown()


def records(path):
    """An offline run is a LevelDB log of protocol buffers."""
    content, at, parts = path.read_bytes(), HEADER, b""
    while at < len(content):
        if (left := BLOCK - at % BLOCK) < HEADER:
            at += left
            continue
        _, size, kind = struct.unpack_from("<IHB", content, at)
        parts, at = parts + content[at + HEADER : at + HEADER + size], at + HEADER + size
        if kind in (1, 4):  # whole, or the last piece
            yield Record.FromString(parts)
            parts = b""


def logged(folder):
    """Each sitting's run id, config and history."""

    def values(items):
        return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}

    sittings = []
    for path in sorted(Path(folder).rglob("*.wandb")):
        found = [*records(path)]
        [run] = {record.run.run_id for record in found if record.HasField("run")}
        config = values(item for record in found for item in record.config.update)
        history = [values(record.history.item) for record in found if record.HasField("history")]
        sittings.append(SimpleNamespace(id=run, config=config, history=history))
    return sittings


def test_it_gets_the_config_the_curves_and_the_figures_and_a_resumed_run_continues(cli, small):
    command = ["fit", *small, "--wandb", "--run_dir=run", "--trainer.callbacks=spies.Interrupter"]
    cli(*command).refused("interrupted")
    result = cli(*command, "--json").json
    first, second = logged("run")
    assert first.id == second.id
    assert second.config["trainer"]["max_epochs"] == 2 and second.config["data"]["points"] == 64
    losses = [row["train/loss"] for row in first.history + second.history if "train/loss" in row]
    assert losses == [float(row["train/loss"]) for row in rows(Path("run/metrics.csv"))]
    last = second.history[-2] | second.history[-1]
    assert last["test/accuracy"] == pytest.approx(result["accuracy"])
    assert {"confusion_table", "figures/Confusion matrix", "figures/Feature spectrum"} <= {*last}


def test_without_a_login_it_goes_offline_and_a_chain_is_one_run(cli, small):
    del os.environ["WANDB_MODE"]
    outcome = cli("chain", "pretrain.yaml", "probe.yaml", *small, "--wandb", "--run_dir=run")
    assert outcome.status == 0 and "Not logged in" in outcome.err
    [run] = logged("run")
    assert {"1-pretrain/train/loss", "train/loss"} <= {key for row in run.history for key in row}
    assert (run.config["1-pretrain"]["stage"], run.config["stage"]) == ("pretrain", "probe")


def test_it_is_off_unless_asked_for(trained):
    assert (trained / "metrics.csv").exists() and not [*trained.rglob("*wandb*")]


def from_the_agent(name, values):
    """The command line that `wandb agent` builds for a trial. It also sets the environment."""
    command = yaml.safe_load((SWEEPS.folder / name).read_text())["command"]
    agent = mock.Mock(_in_jupyter=False, _function=None, _sweep_command=command, _run_processes={})
    os.environ["WANDB_SWEEP_ID"] = "sweep1"
    order = {
        "run_id": "trial1",
        "program": "",
        "args": {k: {"value": v} for k, v in values.items()},
    }
    with mock.patch.object(wandb_agent, "AgentProcess") as process:
        wandb_agent.Agent._command_run(agent, order)
    assert process.call_args.kwargs["env"] == dict(os.environ)
    program, *arguments = process.call_args.kwargs["command"]
    assert program == "motion-pde"
    shared = read_sweep(name).command
    flags = shared.flags + trial_arguments(values).flags
    assert Arguments.parse(arguments) == replace(shared, flags=flags)
    return arguments


def test_an_agents_values_reach_every_rank_and_make_one_run_with_the_metric(small):
    arguments = from_the_agent(
        "sweep-msr.yaml", {"model.mask_ratio": 0.25, "model.spectral_order": 4}
    )
    flags = [
        "--data.val_subjects=[3]",
        "--trainer.devices=2",
        "--trainer.callbacks=spies.SolverSpy",
    ]
    tests = str(Path(__file__).parent.parent)
    with started(*arguments, *small[2:], *flags, "--json", fresh=True, PYTHONPATH=tests) as process:
        status, out, err = ended(process)
    assert status == 0, err
    assert [path.read_text() for path in Path().glob("rank?")] == ["0.25 4", "0.25 4"]
    [run] = logged("runs")
    assert run.id == "trial1"
    assert run.history[-2]["val/accuracy"] == pytest.approx(json.loads(out)["accuracy"])
    assert not any(key.startswith("test/") for row in run.history for key in row)


def test_the_metric_of_a_swept_chain_is_its_last_stages(cli, small):
    values = {"model.mask_ratio": 0.25, "model.spectral_order": 24}
    arguments = from_the_agent("sweep-msr-chain.yaml", values)
    result = cli(*arguments, *small[2:], "--data.val_subjects=[3]", "--json").json
    [run] = logged("runs")
    metric = [row["val/accuracy"] for row in run.history if "val/accuracy" in row]
    assert metric == [pytest.approx(result["accuracy"])]
    assert run.config["1-pretrain"]["model"]["spectral_order"] == 24


def test_an_agent_may_not_score_the_test_split(cli, small):
    os.environ["WANDB_SWEEP_ID"] = "sweep1"
    cli("fit", *small).refused("never scores the test split")


@pytest.mark.parametrize(("number", "preempted"), [(signal.SIGTERM, True), (signal.SIGINT, False)])
def test_a_run_that_a_scheduler_stops_is_preempted(cli, small, monkeypatch, number, preempted):
    monkeypatch.setattr(MetricsFile, "on_train_batch_end", lambda *_: signal.raise_signal(number))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert cli("fit", *small, "--wandb", "--run_dir=run").status == 128 + number
    finally:
        signal.signal(signal.SIGINT, before)
    wandb.teardown()
    [path] = Path("run").glob("wandb/offline-*/*.wandb")
    kinds = [record.WhichOneof("record_type") for record in records(path)]
    assert ("preempting" in kinds) == preempted and "exit" in kinds


def test_an_agents_null_is_null(cli, small):
    *_, flag = from_the_agent("sweep-msr.yaml", {"trainer.gradient_clip_val": None})
    assert flag.endswith("=None")
    outcome = cli("fit", *small, flag, "--data.val_subjects=[3]", "--print_config")
    assert "gradient_clip_val: null" in outcome.out
