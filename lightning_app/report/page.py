"""`report.html`: which sections a folder gets, and the page that holds them.

The page needs no other file, no script and no network.
"""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from datamodules.errors import InputError
from datamodules.files import write_whole
from lightning_app.checkpoint import Checkpoint
from lightning_app.records import read_metrics, read_records
from lightning_app.report import results, studies
from lightning_app.report.features import Flags, RestoredRun, feature_sections
from lightning_app.report.figures import Section, figure_bytes, save_figure
from lightning_app.run.folder import RunFolder
from lightning_app.study.ranking import RANKING_FILE
from lightning_app.study.results_table import TABLE_SUFFIX, ResultsTable
from lightning_app.study.summary import REPEATS_FILE, Repeats

MAX_FILE_NAME = 120  # characters


Chapters = Mapping[str, Sequence[Section]]
"""A report's sections under their headings. A report of one chapter has the heading ""."""


def folder_chapters(folder: Path, flags: Flags = ()) -> Chapters:
    """Return the report on a run, a chain, repeats, a sweep or some tables.

    A chain has a chapter for each stage, and any other folder has one.

    Args:
        flags: Settings to lay over a checkpoint's, such as where its recordings are now.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    run = RunFolder(folder)
    if flags and not any(_has_features(RunFolder(path)) for path in [folder, *run.stages]):
        key, _ = flags[0]
        raise InputError(f"--{key} is not a flag of this command")

    try:
        if run.stages:
            return {stage.name: run_sections(RunFolder(stage), flags) for stage in run.stages}
        if run.config.exists() or run.result.exists():
            return {"": run_sections(run, flags)}
        return {"": _study_sections(folder)}
    except InputError:  # a refused setting is a ValueError too
        raise
    except (KeyError, IndexError, ValueError) as error:
        raise InputError(f"{folder} holds a damaged or edited file: {error!r}") from error


def run_sections(folder: RunFolder, flags: Flags = ()) -> list[Section]:
    """Return the sections on one run, as far as it has got."""
    result = folder.read_result() if folder.result.exists() else None
    sections = [results.result_section(result)]
    metrics = read_metrics(folder.metrics) if folder.metrics.exists() else []
    if curves := results.curves_section(metrics):
        sections.append(curves)

    run, gap = None, []
    if _has_features(folder):
        try:
            run = RestoredRun.load(folder.checkpoint, flags)
        except InputError as error:
            # Missing recordings only leave a gap in the report, but a mistyped flag stops it.
            if any(str(error).startswith(f"--{key}") for key, _ in flags):
                raise
            text = f"These figures, and any pictures of mistakes, were left out, because {error}"
            gap = [Section("Features", text)]

    if result and result["stage"] == "detect":
        sections.append(results.timelines_section(*folder.read_timelines()))
    elif result and result["recordings"]:
        predictions = folder.read_predictions()
        sections += results.score_sections(predictions)
        sections.append(results.mistakes_section(predictions, run))
    return sections + (feature_sections(run) if run else gap)


def _has_features(folder: RunFolder) -> bool:
    """Return whether a run has a model that gives each recording a feature, as no detector does."""
    return folder.checkpoint.exists() and not Checkpoint.read(folder.checkpoint).is_detector


def _study_sections(folder: Path) -> Sequence[Section]:
    """Return the sections on a folder of repeats, of a sweep or of tables."""
    if (folder / REPEATS_FILE).exists():
        return studies.repeats_sections(Repeats.read(folder))
    if (folder / RANKING_FILE).exists():
        return studies.sweep_sections(read_records(folder / RANKING_FILE))

    # Shorter names come first, so that table2 stands before table10.
    tables = sorted(folder.glob(f"*{TABLE_SUFFIX}"), key=lambda path: (len(path.name), path))
    if not tables:
        raise InputError(
            f"{folder} holds no run, no sweep and no table. Name the folder that a command wrote, "
            "such as the --run_dir of `fit`"
        )
    return [studies.table_section(ResultsTable.read(path)) for path in tables]


def render_page(name: str, chapters: Chapters) -> bytes:
    """Return the HTML of a page that has this name as its heading."""
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    templates.filters["svg"] = lambda figure: figure_bytes(figure, "svg")
    templates.filters["base64"] = lambda content: b64encode(content).decode()
    html = templates.get_template("page.html").render(name=name, chapters=chapters)
    return html.encode(errors="backslashreplace")


def write_report(folder: Path, chapters: Chapters, figure_format: str) -> Path:
    """Write `report.html` into the folder and return its path.

    Each figure is also written to `figures/`, as a `pdf` or `svg` file for a paper.
    """
    html = render_page(folder.resolve().name, chapters)
    page = folder / "report.html"
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(page, html)

    for heading, sections in chapters.items():
        for section in sections:
            if section.figure:
                name = _file_name(f"{heading} {section.title}")
                (folder / "figures").mkdir(exist_ok=True)
                save_figure(section.figure, folder / "figures" / f"{name}.{figure_format}")
    return page


def _file_name(title: str) -> str:
    """Return the words of a title in lower case, joined by hyphens."""
    return "-".join(re.findall(r"\w+", title.lower()))[:MAX_FILE_NAME]
