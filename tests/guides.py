"""The files and the commands that the manual shows."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def write_files(page, folder):
    """Save each block of code that begins with its file's name."""
    for name, text in re.findall(
        r"```\w+\n# (\S+)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL
    ):
        (folder / name).write_text(text)


def commands(page, heading):
    """The arguments of each `motion-pde` command in a section."""
    section = (DOCS / page).read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [shlex.split(line) for line in re.findall(r"^motion-pde (.*)", section, re.MULTILINE)]
