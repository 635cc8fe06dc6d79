"""Lightning's Trainer, set up as every run needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer

from datamodules.errors import InputError
from lightning_app.configuration import Config, one_line
from lightning_app.processes.team import SharedError, minding_peers
from lightning_app.storage.checkpoints import HeldCheckpoint
from motion_pde.ops.gpu import KernelError


def make_trainer(config: Config, folder: Path | None = None, *callbacks: Callback) -> Trainer:
    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value] if value else []

    options: dict[str, Any] = config.trainer | {
        "callbacks": [*listed(config.trainer["callbacks"]), *callbacks],
        "plugins": [*listed(config.trainer["plugins"]), HeldCheckpoint()],
        "default_root_dir": folder,
        "enable_checkpointing": False,
        "num_sanity_val_steps": 0,
        "sync_batchnorm": False,  # the encoder and the loaders see to these themselves
        "use_distributed_sampler": False,
    }
    try:
        trainer = Trainer(**options)
    except (MisconfigurationException, ValueError, RuntimeError, ImportError) as error:
        raise InputError(f"--trainer: {one_line(error)}") from error
    if trainer.precision in ("16-true", "bf16-true"):
        raise InputError("--trainer.precision: coordinates need 32 bits. Use bf16-mixed")
    if config.trainer["overfit_batches"]:
        raise InputError("--trainer.overfit_batches is not supported. Use limit_train_batches")
    if not isinstance(config.trainer["val_check_interval"], int | float | None):
        raise InputError("--trainer.val_check_interval must count batches, not time")
    strategy = trainer.strategy
    if strategy.launcher and getattr(strategy, "_start_method", None) != "popen":
        raise InputError("--trainer.strategy: only auto and ddp are supported")
    _leave_signals_to_us(trainer)
    return trainer


def _leave_signals_to_us(trainer: Trainer) -> None:
    """Lightning's handlers run a collective that can deadlock, and under DDP its poll for SIGTERM
    waits for the GPU at every step. It has no public switch for either."""
    for owner, method in (
        (trainer._signal_connector, "register_signal_handlers"),
        (trainer.fit_loop.epoch_loop, "_broadcast_sigterm_tensor"),
    ):
        setattr(owner, method, lambda: None)


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Some settings turn out to be wrong only once the trainer runs."""
    try:
        with minding_peers():
            yield
    except KernelError as error:
        advice = "Pass --model.encoder.kernels plain to do without it"
        raise InputError(f"{one_line(error)}. {advice}") from error
    except (MisconfigurationException, ValueError) as error:
        if isinstance(error, ValueError) and "val_check_interval" not in str(error):
            raise
        raise SharedError(f"--trainer: {one_line(error)}") from error
