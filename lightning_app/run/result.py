"""What a result says of the machine that it was made on, and the result in words."""

import json
import platform
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from lightning_app.scores import MAY_SHARE_PEOPLE, SAME_PEOPLE
from lightning_app.terminal import say

Result = dict[str, Any]
"""The content of `result.json`."""

COMBINED = "combined"  # the `stage` of a result that several runs have voted on
LIBRARIES = ("motion-pde", "lightning", "numba", "numpy", "h5py")


def print_result(result: Result, as_json: bool) -> None:
    say(json.dumps(result) if as_json else describe_result(result))


def describe_result(result: Result) -> str:
    """Return the headline score on one line, and any remarks on further lines."""
    if not result["recordings"]:
        return f"{result['data']['name']}: pretrained. A score needs two classes, and both splits"
    lines = _detection_lines(result) if result["stage"] == "detect" else _accuracy_lines(result)
    if result.get(MAY_SHARE_PEOPLE):
        lines[0] += f". {SAME_PEOPLE}"  # tables and sweeps print the first line alone
    return "\n  ".join(lines)


def _accuracy_lines(result: Result) -> list[str]:
    data = result["data"]
    measure = "nearest-neighbour accuracy" if result["stage"] == "pretrain" else "accuracy"
    headline = (
        f"{data['name']}, {result['split']} {measure}: {result['accuracy']:.2%} "
        f"({result['correct']} of {result['recordings']} recordings)"
    )
    whole = data["recordings_in_whole"]
    if whole and data["recordings"] < whole:
        headline += f", with {data['recordings']} of the data set's {whole}"

    lines = [headline]
    if "accuracy_interval" in result:
        low, high = result["accuracy_interval"]
        lines.append(f"95% interval: {low:.1%} to {high:.1%}")
    if "calibration_error" in result:
        lines.append(f"calibration error: {result['calibration_error']:.1%}")
    if result["stage"] == "pretrain":
        lines.append("Pretraining makes no classifier, so `predict` needs a run of finetune.yaml")
    if "no_label" in result:
        lines.append(f"`predict` would give no label to {result['no_label']} of them")
    if "withheld_recordings" in result:
        lines[-1] += (
            f", and to {result['withheld_no_label']} of the {result['withheld_recordings']} "
            "recordings of withheld classes"
        )
    if result.get("notices_unknown") is False:
        lines.append(
            "This model cannot notice unknown actions: it is not calibrated, or has too few labels"
        )
    if result.get("corruption", "none") != "none":
        lines.append(f"corruption: {result['corruption']}")
    if "unadapted_accuracy" in result:
        lines.append(f"without adaptation: {result['unadapted_accuracy']:.2%}")
    if found := result.get("self_training"):
        guessed = sum(found["guessed"].values())
        lines.append(
            f"self-training: learned from guessed labels for {guessed} of {found['unlabelled']} "
            "unlabelled recordings, and left out the rest as unsure or unlike any class"
        )
    return lines


def _detection_lines(result: Result) -> list[str]:
    f1 = ", ".join(f"{result[f'f1_{overlap}']:.1%}" for overlap in (10, 25, 50))
    return [
        f"{result['data']['name']}, {result['split']} F1 at 10, 25 and 50% overlap: {f1} "
        f"({result['actions']} actions in {result['recordings']} recordings)",
        f"mAP: {result['map']:.1%}. Frame accuracy: {result['accuracy']:.1%}. "
        f"False alarms a minute: {result['false_alarms_per_minute']:.2f}",
    ]


def environment(device: torch.device, devices: int = 1) -> dict[str, Any]:
    """Return the `versions`, the `commit` and the `hardware` that a result states."""
    # Only PyTorch itself names its build, as in 2.13.0+cu130.
    versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
    return {
        "versions": versions | {name: version(name) for name in LIBRARIES},
        "commit": commit(),
        "hardware": hardware(device) | {"devices": devices},
    }


def commit() -> str | None:
    """Return the commit of the checkout that this code runs from, marked if it has been edited."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    described = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    return described.stdout.strip() or None


def hardware(device: torch.device) -> dict[str, Any]:
    """Return the processor's model, the number of threads and the name of the `device`."""
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return {
        "cpu": model[1] if model else platform.machine(),
        "threads": torch.get_num_threads(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
    }


def describe_hardware(facts: dict[str, Any]) -> str:
    """Return what `hardware` has found, in words."""
    if facts["device"] != "cpu":
        return facts["device"]
    threads = "1 thread" if facts["threads"] == 1 else f"{facts['threads']} threads"
    return f"{threads} of {facts['cpu']}"
