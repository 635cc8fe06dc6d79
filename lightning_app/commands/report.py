"""`motion-pde report`: one page about a run or a study, or a comparison of several runs."""

import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from datamodules.errors import InputError
from lightning_app.commands.parsing import Command
from lightning_app.terminal import aligned, say

DATA_HELP = "If a run's recordings or its cache have moved, give --data.root or --data.cache_dir."

log = logging.getLogger(__name__)


def _add_report_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="several runs or repeats are compared with the first",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="for report.html and figures/: by default DIR or, for several, comparison",
    )
    parser.add_argument("--format", choices=("pdf", "svg"), default="pdf", help="of the figures")


def report(options: Namespace) -> int:
    """Write `report.html` about one folder, or about how several compare."""
    if len(options.folders) > 1:
        return _compare(options)
    from lightning_app.report.page import folder_chapters, write_report

    [folder] = options.folders
    chapters = folder_chapters(folder, options.flags)
    page = write_report(options.out or folder, chapters, options.format)
    say(json.dumps({"report": str(page)}) if options.json else str(page))
    return 0


def _compare(options: Namespace) -> int:
    """Compare runs or repeats with the first, on the terminal and on a page."""
    if options.flags:
        key, _ = options.flags[0]
        raise InputError(f"--{key} is not a flag of a comparison")
    from lightning_app.report.page import write_report
    from lightning_app.report.studies import comparison_section

    section = comparison_section(options.folders)
    log.info("%s\n%s", section.text, aligned(section.table))
    page = write_report(options.out or Path("comparison"), {"": [section]}, options.format)

    header, *rows = section.table
    runs = [dict(zip(header, row, strict=True)) for row in rows]
    say(json.dumps({"report": str(page), "runs": runs}) if options.json else str(page))
    return 0


COMMANDS = [
    Command(
        "report",
        "write one page about a run, repeats, a sweep or tables, or compare several runs",
        _add_report_flags,
        report,
        DATA_HELP,
    )
]
