"""Checkpoints that explain themselves, and are read without running any code.

Beside Lightning's own keys, `motion_pde` holds the format version, the config, the data's
fingerprint, the subjects that the weights have been trained on, a digest of the weights that the
run started from, and the metrics so far.
"""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor

from datamodules.atomic import replacing
from datamodules.errors import InputError
from lightning_app.configuration import Config, Layer
from lightning_app.tasks import Probe, Task

KEY, FORMAT = "motion_pde", 1

log = logging.getLogger(__name__)


@dataclass
class Checkpoint:
    path: Path
    state: dict[str, Tensor]
    steps: int
    config: dict[str, Any]
    fingerprint: str
    trained_subjects: list[int]
    started_from: str | None

    @property
    def dataset(self) -> dict[str, Any]:
        return self.config["data"]["dataset"]

    def digest(self) -> str:
        """Names the weights, wherever their file is kept."""
        digest = hashlib.sha256()
        for tensor in self.state.values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()[:16]

    def layer(self) -> Layer:
        """The settings needed to use the model.

        `trainer` is not among them: it can name classes, which a checkpoint must never import.
        Folders that this machine does not have give way to the defaults.
        """
        layer = {key: self.config[key] for key in ("stage", "seed_everything", "model")}
        layer["data"] = dict(self.config["data"], workers=0)
        for key in ("root", "cache_dir"):
            if not (layer["data"][key] and Path(layer["data"][key]).exists()):
                layer["data"][key] = None
        return str(self.path), layer


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        hint = f" Did you mean {path / 'last.ckpt'}?" if (path / "last.ckpt").exists() else ""
        raise InputError(f"{path}: no such checkpoint file.{hint}")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except PermissionError:
        raise
    except Exception as error:  # a damaged zip or pickle raises nearly anything
        cause = "truncated, not a checkpoint, or holding more than tensors and plain values"
        raise InputError(f"{path} cannot be loaded: it is {cause}") from error
    try:
        own = content[KEY] if isinstance(content, dict) else {}
        if own["format"] > FORMAT:
            raise InputError(f"{path} has format {own['format']}, and needs a newer motion-pde")
        facts = (own[key] for key in ("config", "fingerprint", "trained_subjects", "started_from"))
        checkpoint = Checkpoint(path, content["state_dict"], content["global_step"], *facts)
        checkpoint.layer()  # fails here, if at all, on a config of the wrong shape
        return checkpoint
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a motion-pde checkpoint") from error


def load_part(task: Task, checkpoint: Checkpoint, part: str) -> None:
    """Load one of the task's modules, or name the first tensor that does not fit."""
    module, prefix = task.get_submodule(part), f"{part}."
    given = {k.removeprefix(prefix): v for k, v in checkpoint.state.items() if k.startswith(prefix)}
    wanted = module.state_dict()
    for name in (*wanted, *given):
        there, here = (tuple(s[name].shape) if name in s else "absent" for s in (given, wanted))
        if there != here:
            raise InputError(
                f"the weights in {checkpoint.path} do not fit the model: "
                f"{prefix}{name} is {there} there and {here} here"
            )
    module.load_state_dict(given)


def load_model(task: Task, checkpoint: Checkpoint) -> None:
    """Load what scoring needs, which is never the solver."""
    for part in ("encoder", "head"):
        if hasattr(task, part):
            load_part(task, checkpoint, part)


def start_from(task: Task, checkpoint: Checkpoint, config: Config) -> None:
    """Take the encoder, and also the solver and the head where they can carry on."""
    load_part(task, checkpoint, "encoder")
    shared = {part for name in checkpoint.state if hasattr(task, part := name.partition(".")[0])}
    if "solver" in shared:
        load_part(task, checkpoint, "solver")
    same_classes = checkpoint.dataset["classes"] == config.data.dataset.classes
    if "head" in shared and same_classes and not isinstance(task, Probe):
        load_part(task, checkpoint, "head")
    for key in ("centres", "radii", "neighbours"):
        before, now = (c["model"]["encoder"][key] for c in (checkpoint.config, config.plain))
        if before != now:
            log.warning(
                "Warning: %s was trained with %s %s, not %s.", checkpoint.path, key, before, now
            )


class AtomicCheckpointIO(TorchCheckpointIO):
    """Renames within the run folder. Lightning's own save may copy across file systems."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)
            file.flush()
            os.fsync(file.fileno())
