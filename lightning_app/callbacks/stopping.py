"""Ending a run on a signal, once all its ranks have finished the step and saved it."""

import logging
from contextlib import ExitStack
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from lightning_app.callbacks.checkpointing import LastCheckpoint
from lightning_app.callbacks.ranks import highest
from lightning_app.signals import Signals, Stopped, listening

GRACE_SECONDS = 20  # that a signal waits for validation to end, which is when the run can save

log = logging.getLogger(__name__)


class StopOnSignal(Callback):
    """On SIGINT, SIGTERM or SIGUSR1, has `LastCheckpoint` save and exits with 128 plus its number.

    Its handlers take the place of Lightning's, which save nothing and exit with 0.
    """

    def __init__(self, signals: Signals | None = None) -> None:
        self.signals, self._handlers = signals or Signals(), ExitStack()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._handlers.enter_context(listening(self.signals))

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: Any) -> None:
        self.signals.deferring = False
        self._handlers.close()

    on_exception = teardown  # type: ignore[assignment]

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.signals.install()  # Lightning has put in its own since `setup`

    on_test_start = on_predict_start = on_validation_start

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.signals.deferring = True
        self.signals.install()

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if not batch_idx % trainer.accumulate_grad_batches:
            self._stop_on(self.signals.number, trainer, save=True)

    def on_validation_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self.signals.deferring:
            is_overdue = self.signals.waited > GRACE_SECONDS
            self._stop_on(self.signals.number if is_overdue else 0, trainer, save=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_on(self.signals.number, trainer, save=True)
        self.signals.deferring = False

    def _stop_on(self, number: int, trainer: Trainer, save: bool) -> None:
        """Stop all ranks if any of them has the `number` of a signal, and not 0."""
        number = highest(trainer, number)
        if not number:
            return
        for callback in trainer.checkpoint_callbacks:
            if isinstance(callback, LastCheckpoint):
                if save:
                    callback.save(trainer)
                log.info("%s", callback.kept)
        raise Stopped(number)


class SkipSigtermPoll(Callback):
    """Turns off Lightning's poll for SIGTERM, which waits for the GPU at every step under DDP.

    Lightning has no switch for it, so this is a patch. Use it only beside `StopOnSignal`.
    """

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]
