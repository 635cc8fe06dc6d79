"""The commands that show things: `report` for runs, `review` for labels, `view` for a recording."""

import json
import logging
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from datamodules.errors import InputError
from datamodules.files import is_writable, write_whole
from lightning_app.commands.parsing import Command, add_config_flag, positive_int
from lightning_app.commands.use import SENSOR_HELP
from lightning_app.terminal import aligned, say

DATA_HELP = "If a run's recordings or its cache have moved, give --data.root or --data.cache_dir."
REVIEW_HELP = (
    f"{DATA_HELP} To check the labels it trains three networks briefly, on one device. "
    "--trainer.accelerator, --data.workers and --model.weights replace the run's own for that."
)

log = logging.getLogger(__name__)


def _add_report_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="the folder of a run, repeats, a sweep or tables; several are compared with the first",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder to write into (default: DIR, or comparison/ if there are several)",
    )
    parser.add_argument(
        "--format", choices=("pdf", "svg"), default="pdf", help="the file format of the figures"
    )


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


def _add_review_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the folder of a finished run or chain")
    text = "how many recordings to suggest for labelling (default: 30)"
    add("--count", type=positive_int, default=30, help=text)
    text = "the folder to write review.html and review.csv into (default: RUN)"
    add("--out", type=Path, metavar="DIR", help=text)


def review(options: Namespace) -> int:
    """Write a page and a table of the labels that look wrong, and of what to label next."""
    from lightning_app.review.findings import review_run, trained_folder
    from lightning_app.review.output import write_review

    folder, out = trained_folder(options.run), options.out or options.run
    if out.is_file() or not is_writable(out):
        raise InputError(f"{out} is no folder that can be written in. Choose another as --out")
    findings = review_run(folder, options.count, options.flags)
    written = write_review(findings, out, options.run.resolve().name)

    for caveat in findings.caveats:
        log.warning("%s", caveat)
    facts = {
        "page": str(written.page),
        "table": str(written.table),
        "checked": findings.checked,
        "unlabelled": len(findings.guesses),
        "look_wrong": [opinion.recording.path for opinion in findings.doubts],
        "label_next": [opinion.recording.path for opinion in findings.suggestions],
    }
    lines = [
        f"Labels that look wrong: {len(findings.doubts)} of {findings.checked} checked",
        f"To label next: {len(findings.suggestions)} of {len(findings.guesses)} unlabelled",
        *map(str, (written.page, written.table)),
    ]
    say(json.dumps(facts) if options.json else "\n".join(lines))
    return 0


def _add_view_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("recording", type=Path, metavar="RECORDING", help="a raw file, or a folder of frames")
    add(
        "--ckpt_path",
        metavar="FILE",
        help="also show this checkpoint's labels; msr is the shipped model",
    )
    add("--out", type=Path, metavar="OUT.gif", help="the file to write (default: NAME-view.gif)")
    add(
        "--start",
        type=float,
        default=0,
        metavar="SECONDS",
        help="the second at which to begin; up to 30 seconds are shown",
    )
    add_config_flag(parser, help="a data config that describes the sensor of this recording")


def view(options: Namespace) -> int:
    """Write an animation of one recording. One that would be refused gets it too, and a warning."""
    recording = options.recording.resolve()
    name = recording.name if recording.is_dir() else recording.stem
    out = options.out or Path(f"{name}-view.gif")
    if out.suffix != ".gif" or out.resolve() == recording:
        raise InputError(f"--out {out} must end in .gif, and must not be the recording")
    if not 0 <= options.start < math.inf:
        raise InputError(f"--start must be a number of seconds from 0, not {options.start:g}")
    from lightning_app.checkpoint import Checkpoint
    from lightning_app.model import Model
    from lightning_app.report.viewing import view_recording

    model = None
    if options.ckpt_path is not None:
        model = Model(Checkpoint.read(options.ckpt_path), options.sources)
        model.require_head()
    shown = view_recording(options.recording, options.sources, model, options.start)

    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, shown.gif)
    if shown.excerpt:
        log.info("%s", shown.excerpt)
    if shown.reason:
        log.warning("Warning: %s would be refused: %s.", options.recording, shown.reason)
    facts = {"path": str(options.recording), "out": str(out), "reason": shown.reason}
    say(json.dumps(facts) if options.json else str(out))
    return 0


COMMANDS = [
    Command(
        "report",
        "write one page about a run, repeats, a sweep or tables, or compare several runs",
        _add_report_flags,
        report,
        DATA_HELP,
    ),
    Command(
        "review",
        "list the labels that look wrong, and the unlabelled recordings most worth labelling",
        _add_review_flags,
        review,
        REVIEW_HELP,
    ),
    Command(
        "view",
        "play one recording as the model sees it, with its people and their labels",
        _add_view_flags,
        view,
        SENSOR_HELP,
    ),
]
