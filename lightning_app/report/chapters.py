"""Which sections a report has, by what its folder holds."""

from collections.abc import Sequence
from pathlib import Path

from datamodules.errors import InputError
from lightning_app.records import read_metrics, read_records
from lightning_app.report import classification, studies
from lightning_app.report.features import Flags, feature_sections
from lightning_app.report.page import Chapters, Section
from lightning_app.report.timelines import timelines_section
from lightning_app.report.training import curves_section, result_section
from lightning_app.run.folder import RunFolder
from lightning_app.study.ranking import RANKING_FILE
from lightning_app.study.repeats import REPEATS_FILE, Repeats
from lightning_app.study.results_table import TABLE_SUFFIX, ResultsTable


def folder_chapters(folder: Path, flags: Flags = ()) -> Chapters:
    """Return the report on a run, a chain, repeats, a sweep or some tables.

    A chain has a chapter for each stage, and any other folder has one.

    Args:
        flags: Settings to lay over a checkpoint's, such as where its recordings are now.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    run = RunFolder(folder)
    if flags and not run.stages and not run.checkpoint.exists():
        key, _ = flags[0]
        raise InputError(f"--{key} is not a flag of this command")

    try:
        if run.stages:
            return {stage.name: run_sections(RunFolder(stage), flags) for stage in run.stages}
        if run.config.exists() or run.result.exists():
            return {"": run_sections(run, flags)}
        return {"": _study_sections(folder)}
    except (KeyError, IndexError, ValueError) as error:
        raise InputError(f"{folder} holds a damaged or edited file: {error!r}") from error


def run_sections(folder: RunFolder, flags: Flags = ()) -> list[Section]:
    """Return the sections on one run, as far as it has got."""
    result = folder.read_result() if folder.result.exists() else None
    sections = [result_section(result)]
    if folder.metrics.exists() and (curves := curves_section(read_metrics(folder.metrics))):
        sections.append(curves)

    if folder.actions.exists():  # only a detector's run has this file
        if result:
            sections.append(timelines_section(*folder.read_timelines()))
        return sections

    if result and result["recordings"]:
        predictions = folder.read_predictions()
        sections += classification.score_sections(predictions)
        sections.append(classification.mistakes_section(predictions))
    if folder.checkpoint.exists():
        sections += feature_sections(folder.checkpoint, flags)
    return sections


def _study_sections(folder: Path) -> Sequence[Section]:
    """Return the sections on a folder of repeats, of a sweep or of tables."""
    if (folder / REPEATS_FILE).exists():
        return studies.repeats_sections(Repeats.read(folder))
    if (folder / RANKING_FILE).exists():
        return studies.sweep_sections(read_records(folder / RANKING_FILE))

    # Shorter names come first, so that table2 stands before table10.
    tables = sorted(folder.glob(f"*{TABLE_SUFFIX}"), key=lambda path: (len(path.name), path))
    if not tables:
        raise InputError(f"{folder} holds no run, no sweep and no table")
    return [studies.table_section(ResultsTable.read(path)) for path in tables]
