"""`report.html`: one page that needs no other file, no script and no network."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from datamodules.files import write_whole
from lightning_app.report.style import figure_bytes, save_figure

MAX_FILE_NAME = 120  # characters


@dataclass(frozen=True)
class Section:
    """A titled part of a report. The first row of its `table` is the header."""

    title: str
    text: str = ""
    figure: Figure | None = None
    table: Sequence[Sequence[str]] = ()


Chapters = Mapping[str, Sequence[Section]]
"""A report's sections under their headings. A report of one chapter has the heading ""."""


def write_report(folder: Path, chapters: Chapters, figure_format: str) -> Path:
    """Write `report.html` into the folder and return its path.

    Each figure is also written to `figures/`, as a `pdf` or `svg` file for a paper.
    """
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    templates.filters["embedded"] = _base64_svg
    html = templates.get_template("page.html").render(name=folder.resolve().name, chapters=chapters)

    page = folder / "report.html"
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(page, html.encode(errors="backslashreplace"))

    for heading, sections in chapters.items():
        for section in sections:
            if section.figure:
                name = _file_name(f"{heading} {section.title}")
                (folder / "figures").mkdir(exist_ok=True)
                save_figure(section.figure, folder / "figures" / f"{name}.{figure_format}")
    return page


def _base64_svg(figure: Figure) -> str:
    return b64encode(figure_bytes(figure, "svg")).decode()


def _file_name(title: str) -> str:
    """Return the words of a title in lower case, joined by hyphens."""
    return "-".join(re.findall(r"\w+", title.lower()))[:MAX_FILE_NAME]
