import contextlib
import gc
import io
import json
import os
import re
from dataclasses import dataclass

import pytest
import torch
from recordings import write_msr
from runs import RUN, Forked

from lightning_app.main import main

if torch.cuda.is_available():
    with contextlib.suppress(RuntimeError):
        torch.cuda.init()  # before a run on the CPU hides the cards from this process
else:
    os.environ["TRITON_INTERPRET"] = "1"

SMALL = """
data: {frames: 4, points: 64, batch_size: 4, clips_per_recording: 1}
model:
  encoder: {centres: [16, 8, 4], neighbours: [8, 8, 4], widths: [[8], [8, 16], [16, 32]]}
  solver_heads: 2
trainer: {max_epochs: 2, accelerator: cpu}
"""


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through all that the libraries hold


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports its objects as leaked


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *phrases):
        """Assert a failure whose message holds every phrase, and return that message."""
        assert self.status == 1, self.out + self.err
        message = self.err[self.err.index("error: ") :]
        for phrase in phrases:
            assert str(phrase) in message
        return message


@pytest.fixture(scope="session")
def cli():
    """Runs a `motion-pde` command line in this process."""

    def run(*arguments):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main([str(argument) for argument in arguments])
        return Outcome(status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keeps the tests from the user's data, cache and working folder."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MOTION_PDE_DATA", raising=False)
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.chdir(home)
        yield


@pytest.fixture(scope="session", autouse=True)
def forked_jobs():
    """The runs of tables and sweeps skip their imports, unless a test undoes this."""

    def launch(arguments, environment, log):
        return Forked(RUN, arguments, environment, log)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lightning_app.study.driver.launch", launch)
        yield


@pytest.fixture(autouse=True)
def seeded():
    os.environ.pop("PL_GLOBAL_SEED", None)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def msr_root(tmp_path_factory):
    """9 training and 6 test recordings. Tests that change a root write their own."""
    return write_msr(tmp_path_factory.mktemp("msr"))


@pytest.fixture(scope="session")
def small_yaml(tmp_path_factory):
    path = tmp_path_factory.mktemp("configs") / "small.yaml"
    path.write_text(SMALL)
    return path


@pytest.fixture(scope="session")
def small(msr_root, small_yaml):
    """The arguments of a two-epoch run of a narrow model."""
    return ["--config", "msr.yaml", "--config", small_yaml, "--data.root", msr_root]


@pytest.fixture(scope="session")
def unshaped(msr_root, tmp_path_factory):
    """The same as `small`, but leaving the encoder to a backbone."""
    path = tmp_path_factory.mktemp("configs") / "unshaped.yaml"
    path.write_text(re.sub(r"  encoder: .*\n", "", SMALL))
    return ["--config", "msr.yaml", "--config", path, "--data.root", msr_root]


@pytest.fixture(scope="session")
def trained(cli, small, tmp_path_factory):
    """The folder of a finished end-to-end run."""
    folder = tmp_path_factory.mktemp("runs") / "trained"
    outcome = cli("fit", *small, "--run_dir", folder, "--trainer.max_epochs", 6)
    assert outcome.status == 0, outcome.err
    return folder
