"""The configs, tables, sweeps and models that come with the package, and are found by name."""

from pathlib import Path
from typing import NamedTuple

from datamodules.errors import InputError


class Shelf(NamedTuple):
    """The files of one `kind` in a `folder` of the package. A name may leave out the `suffix`."""

    kind: str
    folder: Path
    suffix: str = ".yaml"

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob(f"*{self.suffix}"))

    def path(self, name: str | Path) -> Path:
        """The user's file of this name or, failing that, the shipped one if there is one."""
        shipped = (path for path in self.files if str(name) in (path.name, path.stem))
        return Path(name) if Path(name).is_file() else next(shipped, Path(name))

    def find(self, name: str) -> Path:
        """`path`, which must exist."""
        if not (path := self.path(name)).exists():
            names = ", ".join(path.name for path in self.files)
            raise InputError(f"{name}: no such {self.kind}. Shipped: {names}")
        return path


CONFIGS = Shelf("config", Path(__file__).with_name("configs"))
TABLES = Shelf("table", Path(__file__).with_name("tables"))
SWEEPS = Shelf("sweep file", Path(__file__).with_name("sweeps"))
MODELS = Shelf("model", Path(__file__).with_name("models"), ".ckpt")
