"""One page that needs no other file, no script and no network."""

import re
import warnings
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import matplotlib
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from datamodules.atomic import write_whole

STYLE = {
    "text.parse_math": False,  # a dollar sign in a name stays one
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 150,
}


@dataclass
class Section:
    """The first row of a `table` is its header."""

    title: str
    text: str = ""
    figure: Figure | None = None
    table: Sequence[Sequence[str]] = ()


@contextmanager
def styled() -> Iterator[None]:
    """Figures are both made and saved within this."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        yield


def write_page(folder: Path, chapters: dict[str, list[Section]], suffix: str) -> Path:
    """Write `report.html`, and each figure once more under `figures`, as a `suffix` file."""
    for chapter, sections in chapters.items():
        for section in sections:
            if section.figure:
                name = "-".join(re.findall(r"\w+", f"{chapter} {section.title}".lower()))[:120]
                (folder / "figures").mkdir(exist_ok=True)
                write_whole(folder / "figures" / f"{name}.{suffix}", saved(section.figure, suffix))
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    templates.filters["embedded"] = lambda figure: b64encode(saved(figure, "svg")).decode()
    text = templates.get_template("page.html").render(name=folder.resolve().name, chapters=chapters)
    write_whole(path := folder / "report.html", text.encode())
    return path


def saved(figure: Figure, suffix: str) -> bytes:
    figure.savefig(file := BytesIO(), format=suffix)
    return file.getvalue()
