"""The processes of one command, which Lightning may run once for each device.

Only the first process prints and writes the run folder. A signal or an error ends them all.
"""

import logging
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import distributed

from datamodules.description import Modality
from datamodules.errors import InputError, explain
from lightning_app.callbacks import SkipSigtermPoll, StopOnSignal
from lightning_app.errors import AllRanksError
from lightning_app.run.trainer import make_trainer
from lightning_app.signals import Signals, Stopped, stopping_on_signals

log = logging.getLogger(__name__)


@dataclass
class Processes:
    """The maker of a command's Trainers. The first Trainer to run starts the other processes."""

    signals: Signals = field(default_factory=Signals)
    trainers: list[Trainer] = field(default_factory=list)

    @property
    def is_first(self) -> bool:
        """Whether this is the process that writes the run folder and prints the result."""
        return all(trainer.is_global_zero for trainer in self.trainers)

    def trainer(
        self,
        settings: Mapping[str, Any],
        modality: Modality,
        folder: Path | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> Trainer:
        """Return a new Trainer that stops on the command's signals."""
        stopping = StopOnSignal(self.signals), SkipSigtermPoll()
        trainer = make_trainer(settings, modality, folder, [*stopping, *callbacks])
        self.trainers.append(trainer)
        if trainer.world_size != self.trainers[0].world_size:
            raise InputError("--trainer.devices must be the same for all stages")
        if not trainer.is_global_zero:
            for name in ("lightning_app", "datamodules"):
                logging.getLogger(name).setLevel(logging.ERROR)
        return trainer


def once_ready(trainer: Trainer, check: Callable[[], None]) -> None:
    """Run a `check` of the data, which may take long as it builds the cache.

    A process that is still alone runs it now, so that an error is told once and starts nothing.
    Processes that a scheduler has started run it once they have met, or meeting would time out.
    """
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if environment and environment.creates_processes_externally:
        once = cache(check)  # `setup` comes again before scoring
        trainer.callbacks.insert(0, LambdaCallback(setup=lambda *_, **__: once()))  # type: ignore[attr-defined]
    else:
        check()


@contextmanager
def command_processes(resumable: bool) -> Iterator[Processes]:
    """Run a command's Trainers within this, so that all its processes end together.

    Args:
        resumable: Whether the same command would continue the run, so that SLURM may requeue it.
    """
    processes = Processes()
    try:
        with stopping_on_signals(resumable) as processes.signals:
            yield processes
    except (InputError, OSError, Stopped) as reason:
        _end_together(processes.trainers, reason)
        raise
    if distributed.is_available() and distributed.is_initialized():
        distributed.destroy_process_group()


def _end_together(trainers: Sequence[Trainer], reason: BaseException) -> None:
    """End a child process, or have the parent stop its children."""
    for trainer in trainers:
        environment = getattr(trainer.strategy, "cluster_environment", None)
        if isinstance(environment, LightningEnvironment) and trainer.local_rank:
            _end_child(trainer.global_rank, reason)
        if trainer.strategy.launcher and not isinstance(reason, AllRanksError):
            trainer.strategy.launcher.kill(signal.SIGTERM)


def _end_child(rank: int, reason: BaseException) -> NoReturn:
    """End a process that Lightning has started.

    Lightning kills the parent of a child that exits with a failure. So a child exits with 0 if the
    parent will learn of the end anyway, and can then report it and exit with its own status.
    """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if isinstance(reason, AllRanksError) or not isinstance(reason, InputError | OSError):
        raise SystemExit(0) from None

    log.error("error on rank %d: %s", rank, explain(reason))
    # gloo reports a peer that has gone. NCCL would wait for it until its timeout of 30 minutes.
    is_noticed = distributed.is_initialized() and distributed.get_backend() == "gloo"
    raise SystemExit(0 if is_noticed else 1) from None
