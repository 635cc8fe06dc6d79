"""The software and hardware behind a result."""

import platform
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

LIBRARIES = ("motion-pde", "lightning", "numba", "numpy", "h5py")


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
