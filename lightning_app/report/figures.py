"""What every figure shares: its look, the section that holds it, and how it becomes a file."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure

from datamodules.files import write_whole
from datamodules.spacing import even_indices
from lightning_app.terminal import printable

# The widths of a paper's column and page, in inches.
COLUMN = 3.4
PAGE = 7.0

# Colours that stay apart for colour-blind readers.
BLUE = "#0072b2"
GREEN = "#009e73"
ORANGE = "#e69f00"
VERMILION = "#d55e00"

# Matplotlib takes each character from the first of these fonts that has it.
FONTS = (
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Source Han Sans",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "Droid Sans Fallback",
    "PingFang SC",
    "Microsoft YaHei",
    "Arial Unicode MS",
)
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a name stays one
    "svg.fonttype": "none",  # a browser draws the text, and has more fonts
    "pdf.fonttype": 42,
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 150,
}


class Animation(NamedTuple):
    """The content of a `gif` file, and the `caption` that stands below it."""

    gif: bytes
    caption: str


@dataclass(frozen=True)
class Section:
    """A titled part of a report. The first row of its `table` is the header."""

    title: str
    text: str = ""
    figure: Figure | None = None
    table: Sequence[Sequence[str]] = ()
    animations: Sequence[Animation] = ()


def installed_fonts() -> list[str]:
    """Return those of `FONTS` that are installed. The first comes with Matplotlib."""
    installed = font_manager.get_font_names()
    return [name for name in FONTS if name in installed]


@contextmanager
def styled() -> Iterator[None]:
    """Apply our style, and leave the user's own Matplotlib settings as they were.

    Every function that makes or renders a figure is decorated with `@styled()`.
    """
    # Matplotlib logs a warning for every text that asks for a font which is not installed.
    style: dict[Any, Any] = STYLE | {"font.family": installed_fonts()}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support .* natively")
        yield


@styled()
def figure_bytes(figure: Figure, file_format: str) -> bytes:
    """Return a figure as the content of a `png`, `pdf` or `svg` file."""
    file = BytesIO()
    figure.savefig(file, format=file_format)
    return file.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format that the path's suffix names."""
    write_whole(path, figure_bytes(figure, path.suffix.removeprefix(".")))


def shorten(name: str, max_length: int = 32) -> str:
    """Return a user's name for something as a label: printable, and cut with an ellipsis."""
    if len(name) > max_length:
        name = f"{name[: max_length - 1]}…"
    return printable(name)


def evenly_spaced(length: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` indices into a sequence, from its first item to its last."""
    return np.unique(even_indices(length, max_count))
