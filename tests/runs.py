"""Starting real processes, and reading what they leave in a run folder."""

import csv
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
import torch
from torch.testing import assert_close

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


@contextmanager
def started(*arguments, before="", **variables):
    """A `motion-pde` process, after it has run the code `before`. Nothing outlives the block."""
    script = f"{before}\nfrom lightning_app.main import run\nrun()"
    program = ["-c", script] if before else ["-m", "lightning_app"]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(
        [sys.executable, *program, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | LOOPBACK | threads | variables,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(process, words):
    """Read its messages up to the first that begins with `words`."""
    seen = []
    for line in process.stderr:
        if line.startswith(words):
            return
        seen.append(line)
    raise AssertionError(f"it ended before {words!r}:\n{''.join(seen)}")


def ended(process):
    """Its status, output and messages, once it and its children have ended."""
    out, err = process.communicate(timeout=300)
    assert "Traceback" not in err, err
    return process.returncode, out, err


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def weights(folder):
    return torch.load(folder / "last.ckpt", weights_only=True)["state_dict"]


def numbers(path):
    """A table's cells, less the time taken, with numbers as numbers."""

    def parsed(cell):
        with suppress(ValueError):
            return float(cell)
        return cell

    return [{k: parsed(cell) for k, cell in row.items() if k != "seconds"} for row in rows(path)]


def assert_same_weights(a, b, tolerance=0):
    assert_close(weights(a), weights(b), rtol=0, atol=tolerance)


def assert_same_run(a, b, tolerance=0):
    """The same weights, metrics and probabilities."""
    assert_same_weights(a, b, tolerance)
    for name in ("metrics.csv", "probabilities.csv"):
        for one, other in zip(numbers(a / name), numbers(b / name), strict=True):
            assert one == (pytest.approx(other, abs=1e-5) if tolerance else other)
