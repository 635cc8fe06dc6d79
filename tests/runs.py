"""Starting real processes, and reading what they leave in a run folder."""

import csv
import gc
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest
import torch
from torch.testing import assert_close

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
RUN = "from lightning_app.main import run\nrun()"

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    [
        "lightning_app.run.fit",
        "lightning_app.main",
        "torch._dynamo",
        "numba.np.arraymath",
        "pytest",
    ]
)


class Forked:
    """A process like `Popen`'s that runs `script`. It is forked with the libraries imported."""

    def __init__(self, script, arguments, env, log=None):
        pipes = [SERVER.Pipe(duplex=False) for _ in range(2)]
        ends = [end for _, end in pipes]
        self.process = SERVER.Process(
            target=_become, args=(script, arguments, dict(env), log and str(log), ends)
        )
        self.process.start()
        self.pid, self.terminate, self.kill = (
            getattr(self.process, name) for name in ("pid", "terminate", "kill")
        )
        self.stdout, self.stderr = (os.fdopen(os.dup(end.fileno())) for end, _ in pipes)
        for end in (end for pipe in pipes for end in pipe):
            end.close()

    def poll(self):
        return self.process.exitcode

    returncode = property(poll)

    def wait(self):
        self.process.join()

    def communicate(self, timeout):
        with ThreadPoolExecutor() as pool:
            texts = [pool.submit(file.read) for file in (self.stdout, self.stderr)]
            self.process.join(timeout)
            self.process.kill()
            return [text.result() for text in texts]


def _become(script, arguments, env, log, ends):
    gc.freeze()  # or a collection would copy every page of the parent's
    if log:
        ends = [open(log, "ab")] * 2  # noqa: PTH123, SIM115
    else:
        os.setpgid(0, 0)
    for number, end in enumerate(ends, 1):
        os.dup2(end.fileno(), number)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.set_start_method("fork", force=True)
    exec(script, {"__name__": "script"})


@contextmanager
def started(*arguments, before="", fresh=False, **variables):
    """A `motion-pde` process, after it has run the code `before`. Nothing outlives the block.

    Only a `fresh` one imports everything itself, and can have Lightning start others like it.
    """
    arguments, env = [*map(str, arguments)], os.environ | LOOPBACK | variables
    env["OMP_NUM_THREADS"] = str(torch.get_num_threads())
    if fresh:
        process = subprocess.Popen(
            [sys.executable, *(["-m", "lightning_app"] if fresh is True else [fresh]), *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=env,
            process_group=0,
        )
    else:
        process = Forked(f"{before}\n{RUN}", arguments, env)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def slurm_task(rank, count):
    """The variables that `srun` gives one of so many tasks on a node."""
    job = {"JOB_NAME": "job", "JOB_ID": 7, "NODEID": 0, "NNODES": 1}
    own = {"NTASKS": count, "NTASKS_PER_NODE": count, "PROCID": rank, "LOCALID": rank}
    return {f"SLURM_{name}": str(value) for name, value in (job | own).items()}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@contextmanager
def started_ranks(count, *arguments, before=""):
    """So many processes, as `torchrun` would start them."""
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": str(count)}
    job |= {"TORCHELASTIC_RUN_ID": "test", "GROUP_RANK": "0", "LOCAL_WORLD_SIZE": str(count)}
    with ExitStack() as stack:
        yield [
            stack.enter_context(
                started(*arguments, before=before, RANK=str(rank), LOCAL_RANK=str(rank), **job)
            )
            for rank in range(count)
        ]


def on_ranks(count, *arguments):
    """The result and the messages of a command that succeeds on so many ranks."""
    with started_ranks(count, *arguments, f"--trainer.devices={count}", "--json") as ranks:
        statuses, outs, errs = zip(*map(ended, ranks), strict=True)
    assert not any(statuses) and not any(outs[1:]), errs
    return json.loads(outs[0]), "".join(errs)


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
    state = torch.load(folder / "last.ckpt", weights_only=True)["state_dict"]
    return {name.removeprefix("network."): tensor for name, tensor in state.items()}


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
