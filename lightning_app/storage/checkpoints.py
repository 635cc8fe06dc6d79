"""Checkpoints that explain themselves, and are read without running any code.

Beside Lightning's own keys, `motion_pde` holds the format version, the config, the data's
fingerprint, the subjects that the weights have been trained on, a digest of the weights that the
run started from, the range of the training recordings' shapes, the metrics and the seconds so far,
and the sums of an unfinished epoch.
"""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, get_type_hints

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor

from datamodules.atomic import write_whole
from datamodules.errors import InputError
from datamodules.outline import Profile
from lightning_app.configuration import Layer, read_layer
from lightning_app.modalities import MODALITIES
from lightning_app.processes import team
from lightning_app.shipped import CONFIGS, MODELS
from lightning_app.storage.versions import require_format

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
    profile: Profile

    @property
    def dataset(self) -> dict[str, Any]:
        return self.config["data"]["dataset"]

    def digest(self) -> str:
        """Names the weights, wherever their file is kept."""
        digest = hashlib.sha256()
        for tensor in self.state.values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()[:16]

    def overlays(self, names: Sequence[str]) -> list[Layer]:
        """These config files, less a shipped folder config whose defaults would undo its own."""
        layers, generic = [], [path for path in CONFIGS.files if path.stem.endswith("-folder")]
        for name in names:
            if CONFIGS.path(name) in generic and not self.dataset["pattern"]:
                log.info("%s is not applied: the model keeps the sensor that it learned on.", name)
            else:
                layers.append(read_layer(name))
        return layers

    def layer(self) -> Layer:
        """The settings needed to use the model.

        `trainer` is not among them: it can name classes, which a checkpoint must never import.
        Folders that this machine does not have give way to the defaults.
        """
        layer = {key: self.config[key] for key in ("modality", "stage", "seed_everything", "model")}
        modality = MODALITIES[layer["modality"]]
        self._require_plain(layer["model"], modality.stages[layer["stage"]].settings)
        self._require_plain(self.config["data"], modality.settings)
        layer["data"] = dict(self.config["data"], workers=None)
        layer["data"].pop("corruption", None)  # damage is done only when it is asked for
        for key in ("root", "cache_dir"):
            if not (layer["data"][key] and Path(layer["data"][key]).exists()):
                layer["data"][key] = None
        return str(self.path), layer

    def _require_plain(self, values: dict[str, Any], settings: type) -> None:
        """In place of a group of settings, the parser would import a class path or read a file."""
        kinds = get_type_hints(settings)
        for name, value in values.items():
            if name not in kinds:
                cause = "it is from a newer motion-pde, or is not a motion-pde checkpoint"
                raise InputError(f"{self.path} has the unknown setting {name}: {cause}")
            if isinstance(kind := kinds[name], type) and is_dataclass(kind):
                self._require_plain(value, kind)


def read_checkpoint(path: Path) -> Checkpoint:
    if not (path := MODELS.path(path)).is_file():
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
        require_format(path, own["format"], FORMAT)
        facts = [own[key] for key in ("config", "fingerprint", "trained_subjects", "started_from")]
        facts.append({k: [float(a), float(b)] for k, (a, b) in own.get("profile", {}).items()})
        checkpoint = Checkpoint(path, content["state_dict"], content["global_step"], *facts)
        checkpoint.layer()  # fails here, if at all, on a config of the wrong shape
        return checkpoint
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a motion-pde checkpoint") from error


class HeldCheckpoint(TorchCheckpointIO):
    """Keeps what Lightning would write, for `write_checkpoint`."""

    content: dict[str, Any] | None = None

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        self.content = checkpoint


def write_checkpoint(trainer: Trainer, path: Path) -> None:
    """Replace `path` in one step.

    Lightning's own save may copy across file systems, and if it fails, it leaves the other
    processes waiting.
    """
    held = trainer.strategy.checkpoint_io
    assert isinstance(held, HeldCheckpoint)

    def write() -> None:
        # Given a file, torch.save would garble a full disk's error.
        torch.save(held.content, buffer := BytesIO())
        write_whole(path, buffer.getbuffer())

    trainer.save_checkpoint(path, weights_only=False)
    team.on_first(write)
