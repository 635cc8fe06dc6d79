"""Callbacks that tests name on the command line."""

from pathlib import Path

from lightning.pytorch import Callback


class SolverSpy(Callback):
    """Writes each process's hidden slots and frequencies into the working folder."""

    def on_train_start(self, trainer, task):
        seen = f"{task.solver.hidden} {len(task.solver.spectral.sine)}"
        Path(f"rank{trainer.global_rank}").write_text(seen)


class Interrupter(Callback):
    """Ends a fresh run at its second epoch."""

    def on_train_epoch_start(self, trainer, task):
        if trainer.current_epoch == 1 and not trainer.ckpt_path:
            raise OSError(0, "interrupted", "here")
