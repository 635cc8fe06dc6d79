"""The configs, tables, sweeps and models that ship with the package, and are found by name."""

from pathlib import Path
from typing import NamedTuple

from datamodules.errors import InputError


class BundledFiles(NamedTuple):
    """The shipped files of one kind.

    Attributes:
        kind: What a message calls one of the files.
        folder: Their folder in the package.
        suffix: Their suffix, which a user may leave out.
    """

    kind: str
    folder: Path
    suffix: str = ".yaml"

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob(f"*{self.suffix}"))

    def path(self, name: str | Path) -> Path:
        """Return the user's file of this name or, if there is none, the shipped file."""
        if Path(name).is_file():
            return Path(name)
        shipped = (path for path in self.files if str(name) in (path.name, path.stem))
        return next(shipped, Path(name))

    def find(self, name: str) -> Path:
        """Return `path(name)`, and refuse a name that leads to no file."""
        path = self.path(name)
        if not path.exists():
            names = ", ".join(file.name for file in self.files)
            raise InputError(f"{name}: no such {self.kind}. Shipped: {names}")
        return path


CONFIGS = BundledFiles("config", Path(__file__).with_name("configs"))
TABLES = BundledFiles("table", Path(__file__).with_name("tables"))
SWEEPS = BundledFiles("sweep file", Path(__file__).with_name("sweeps"))
MODELS = BundledFiles("model", Path(__file__).with_name("models"), ".ckpt")
