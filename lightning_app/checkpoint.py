"""Checkpoints that explain themselves, and are read without running any code.

Lightning's `hyper_parameters` are the task's arguments. Beside them, the key `motion_pde` holds the
format version, the modality, the stage, the task's name and the `Provenance` of the weights.
"""

import filecmp
import hashlib
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import IO, Any, Self
from zipfile import ZipFile

import torch
from torch import Tensor

from datamodules.errors import InputError
from datamodules.shapes import Profile
from lightning_app.bundled import MODELS
from lightning_app.errors import DamagedError
from lightning_app.migrate import KEY, migrate_checkpoint


@dataclass
class Provenance:
    """What some weights have been trained on.

    Attributes:
        data: The settings of the latest DataModule, or None after plain loaders alone.
        fingerprint: The fingerprint of that DataModule's recordings.
        profile: The range of those recordings' shapes.
        groups: Whether a label in those recordings was that of several people together.
        seen: For each stage so far, a `leaks.Seen` of its training recordings, as plain values.
        started_from: The digest of the starting weights, if there were any.
        seed: The seed of the latest training.
        calibration: A classifier's `Calibration`, as it is stored, once its training has ended.
    """

    data: dict[str, Any] | None = None
    fingerprint: str | None = None
    profile: Profile = field(default_factory=dict)
    seen: list[dict[str, Any]] = field(default_factory=list)
    started_from: str | None = None
    seed: int = 0
    groups: bool = False
    calibration: dict[str, Any] | None = None

    @property
    def dataset(self) -> dict[str, Any]:
        """The description of the data set. It is empty after plain loaders alone."""
        return self.data["dataset"] if self.data else {}


class Checkpoint:
    """The `content` of the file at `path`, in today's format.

    Attributes:
        state: The task's state dict.
        model: The settings under `model`, as plain values.
        stage: The name of the stage that it was trained in.
        task: The name of the class that wrote it.
        precision: Lightning's name for the precision that it was trained in, if that is known.
    """

    def __init__(self, path: Path, content: dict[str, Any]) -> None:
        self.path, self.content = path, content
        self.state: dict[str, Tensor] = content["state_dict"]
        self.steps: int = content["global_step"]

        self.model: dict[str, Any] = dict(content["hyper_parameters"])
        self.num_classes: int | None = self.model.pop("num_classes")
        self.clip_shape: list[int] | None = self.model.pop("clip_shape")

        ours = content[KEY]
        self.modality, self.stage, self.task = ours["modality"], ours["stage"], ours["task"]
        self.precision: str | None = ours["precision"]
        self.provenance = Provenance(**ours["provenance"])
        if self.provenance.data and not {"name", "classes", "pattern"} <= {*self.data["dataset"]}:
            raise ValueError("the data set is not described")

    @classmethod
    def read(cls, source: str | PathLike[str] | IO[bytes]) -> Self:
        """Read a checkpoint of any release, given its path, a shipped model's name or a file."""
        if not isinstance(source, str | PathLike):
            return cls._decode(source, Path(str(getattr(source, "name", "the checkpoint"))))

        path = MODELS.path(Path(source).expanduser())
        if not path.is_file():
            hint = f" Did you mean {path / 'last.ckpt'}?" if (path / "last.ckpt").exists() else ""
            raise InputError(f"{path}: no such checkpoint file.{hint}")
        with path.open("rb") as file:
            return cls._decode(file, path)

    @property
    def data(self) -> dict[str, Any]:
        """The settings of the DataModule that it was trained with, as plain values."""
        if self.provenance.data is None:
            raise InputError(
                f"{self.path} was trained on plain loaders, so it does not say how a recording "
                f"becomes clips. Open it with {self.task}.load_from_checkpoint"
            )
        return self.provenance.data

    @property
    def profile(self) -> Profile:
        """The range of the shapes of its training recordings."""
        return self.provenance.profile

    @property
    def is_shipped(self) -> bool:
        """Whether its file is a shipped model's, or a copy of one."""
        return self.path.is_file() and any(
            filecmp.cmp(self.path, path, shallow=False) for path in MODELS.files
        )

    @property
    def has_head(self) -> bool:
        """Whether it can label recordings, which a pretrained encoder cannot."""
        return self.stage != "pretrain"

    @property
    def is_detector(self) -> bool:
        return self.stage == "detect"

    @property
    def has_generator(self) -> bool:
        """Whether it holds the diffusion learner of skeleton pretraining."""
        return any(name.startswith("learner.") for name in self.state)

    def require_modality(self, modality: str) -> None:
        if self.modality != modality:
            raise InputError(f"{self.path} is a {self.modality} model, not a {modality} one")

    def digest(self) -> str:
        """Return a name for the weights that does not depend on where their file is kept."""
        digest = hashlib.sha256()
        for tensor in self.state.values():
            digest.update(tensor.numpy().tobytes())
        return self.content[KEY].get("digest") or digest.hexdigest()[:16]

    @classmethod
    def _decode(cls, file: IO[bytes], path: Path) -> Self:
        require_intact(file, path)
        file.seek(0)
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:
            cause = "not a checkpoint, or holds more than tensors and plain values"
            raise InputError(f"{path} cannot be loaded: it is {cause}") from error

        try:
            migrate_checkpoint(content, path)
            return cls(path, content)
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise InputError(f"{path} is not a motion-pde checkpoint") from error


def require_intact(file: IO[bytes] | Path, path: Path) -> None:
    """Check the checksums in a checkpoint's archive, which `torch.load` does not."""
    try:
        with ZipFile(file) as archive:
            broken = archive.testzip()
    except Exception as error:  # a damaged zip raises nearly anything
        cause = "it is truncated, damaged or not a checkpoint"
        raise DamagedError(f"{path} cannot be loaded: {cause}") from error
    if broken:
        raise DamagedError(f"{path} is damaged: its checksums do not match. Restore it from a copy")
