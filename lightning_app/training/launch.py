"""What `fit` and `chain` both do before they train."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from lightning_app.configuration import (
    Config,
)
from lightning_app.processes import team
from lightning_app.processes.signals import Signals, stopping_on_signals
from lightning_app.training.stages import require_validation
from lightning_app.training.tracking import in_sweep
from lightning_app.training.trainers import make_trainer


@contextmanager
def assembled(config: Config, options: Namespace) -> Iterator[Signals]:
    """Listen for signals, and assemble the processes."""
    if in_sweep():
        require_validation(config)
    with (
        stopping_on_signals(resumable=bool(options.run_dir)) as signals,
        team.assembled(make_trainer(config)),
    ):
        yield signals


def new_run_dir(configs: Sequence[str]) -> Path:
    """A name under `runs/`, fine enough in time that jobs started together differ."""
    names = "-".join(Path(name).stem for name in configs)
    return team.on_first(lambda: Path("runs", f"{names}-{datetime.now():%Y%m%d-%H%M%S-%f}"))
