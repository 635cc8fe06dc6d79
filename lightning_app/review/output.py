"""What a review writes: `review.csv`, which can take the place of `labels.csv`, and its page.

A guess never stands in the column `label`. So until the user edits the table, it gives the labels
and the split that the run had.
"""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datamodules.errors import some
from datamodules.files import write_whole
from datamodules.listing.columns import NO_LABEL
from datamodules.listing.rows import Row, folded
from lightning_app.records import rows_as_bytes
from lightning_app.report.animation import thumbnail
from lightning_app.report.figures import Animation, Section
from lightning_app.report.page import render_page
from lightning_app.review.doubts import MIN_ODDS, Opinion
from lightning_app.review.findings import Findings

CHECK, LABEL_NEXT = "check the label", "label this next"
MAX_PICTURES = 200  # in a section
FIRST_ROW = 2  # as a spreadsheet counts, below the header

log = logging.getLogger(__name__)


class Written(NamedTuple):
    """The paths of a review's `table` and `page`."""

    table: Path
    page: Path


def write_review(findings: Findings, folder: Path, name: str) -> Written:
    """Write the table and the page into a folder. A table that differs is never written over.

    Args:
        name: What the page calls the run.
    """
    content = rows_as_bytes(table_of(findings))
    names = itertools.chain(["review"], (f"review-{number}" for number in itertools.count(2)))
    paths = (folder / f"{stem}.csv" for stem in names)
    table = next(path for path in paths if not path.exists() or path.read_bytes() == content)
    if table.stem != "review":
        log.info("Keeping %s, which differs from this review.", folder / "review.csv")

    folder.mkdir(parents=True, exist_ok=True)
    if not table.exists():
        write_whole(table, content)
    page = table.with_suffix(".html")
    write_whole(page, render_page(f"Review of {name}", {"": _sections(findings, table.name)}))
    return Written(table, page)


# The table


def table_of(findings: Findings) -> list[list[Any]]:
    """Return the header, and a row for each recording. Those that need the user come first."""
    selection = findings.selection
    catalogue, classes = selection.catalogue, selection.settings.dataset.classes

    records, unusable = {}, []
    for position, entry in enumerate(catalogue.cache.index.entries):
        if entry.bad:  # its span may not have been placed, and its row would then mean the file
            unusable.append(entry.row.name)
        else:
            records[position] = _record(entry.row, catalogue.sides.of_rows[position], classes)
    if unusable:
        log.warning("The table leaves out what cannot be used: %s.", some(unusable))
    if blanks := [name for name in classes if folded(name) in NO_LABEL]:
        log.warning("Warning: in a table, %s means no label. Rename that class.", blanks[0])

    for opinion in (*findings.doubts, *findings.guesses):
        record = records[opinion.recording.position]
        record["model_guess"] = classes[opinion.guess]
        record["guess_probability"] = round(float(opinion.probabilities[opinion.guess]), 3)
    for recording in selection.unlabelled():
        record = records[recording.position]
        if record["label"]:  # by --data.labels_per_class
            record["withheld_label"], record["label"] = record["label"], ""

    first = [
        records.pop(opinion.recording.position) | {"to_do": task}
        for task, opinions in ((CHECK, findings.doubts), (LABEL_NEXT, findings.suggestions))
        for opinion in opinions
    ]
    ordered = [*first, *records.values()]
    columns = ["path", "label", "model_guess", "guess_probability", "to_do", "subject", "split"]
    for optional in ("start_frame", "end_frame", "withheld_label"):
        if any(record.get(optional) is not None for record in ordered):
            columns.append(optional)
    return [columns, *([record.get(column) for column in columns] for record in ordered)]


def _record(row: Row, side: str | None, classes: Sequence[str]) -> dict[str, Any]:
    """Return the cells of a recording's row in a `labels.csv`.

    Its side is written out even if it was drawn at random. Otherwise a new label could move it into
    the test split, and the next run's score would be of other recordings.
    """
    names: dict[str | int, str] = dict(enumerate(classes, 1))  # a benchmark numbers its classes
    return {
        "path": row.path,
        "label": names.get(row.label, row.label or ""),
        "subject": row.subject,
        "split": side or row.split or "train",
        "start_frame": row.start,
        "end_frame": row.end,
    }


# The page


def _sections(findings: Findings, table_name: str) -> list[Section]:
    doubts, suggestions = findings.doubts, findings.suggestions
    of_doubts = list(findings.caveats)
    if findings.checked:
        of_doubts.insert(0, f"{len(doubts)} of the {findings.checked} labels that were checked.")
    if doubts:
        of_doubts.append(
            f"For each, a network that had not seen it finds another class at least {MIN_ODDS} "
            "times as likely. The clearest come first. An unusual recording may be listed even if "
            "its label is right."
        )

    of_suggestions = "The training split has no unlabelled recording."
    if suggestions:
        of_suggestions = (
            f"{len(suggestions)} of the {len(findings.guesses)} unlabelled training recordings, "
            "the most useful first. The labels so far leave their class in doubt. They differ "
            "from each other, and from the labelled ones."
        )

    return [
        Section("What to do", _instructions(findings, table_name)),
        _gallery(findings, "Labels that look wrong", " ".join(of_doubts), doubts, FIRST_ROW),
        _gallery(
            findings, "What to label next", of_suggestions, suggestions, FIRST_ROW + len(doubts)
        ),
    ]


def _instructions(findings: Findings, table_name: str) -> str:
    catalogue = findings.selection.catalogue
    base = Path(catalogue.cache.index.base)
    place = f"labels.csv at the top of {base}" if base.is_file() else str(base / "labels.csv")

    text = (
        f"Open {table_name}, whose first rows are the recordings below. Type the right class into "
        "the column label. Nothing is ever trained on the column model_guess, so copy a guess that "
        f"you agree with. Save the table as {place}, and train again with a new --run_dir. Keep a "
        "copy of your old table if it has further columns, because the new one lacks them."
    )
    if not catalogue.dataset.is_custom:
        text += (
            f" The config of {catalogue.dataset.name} takes the labels from the files' names, so "
            "use a folder config, such as depth-folder.yaml or skeleton-folder.yaml."
        )
    return text


def _gallery(
    findings: Findings, title: str, text: str, opinions: Sequence[Opinion], first_row: int
) -> Section:
    """Return a section with a picture of each recording, whose rows begin at `first_row`."""
    selection, animations = findings.selection, []
    classes, rows = selection.settings.dataset.classes, selection.catalogue.rows
    unlabelled = set(selection.unlabelled())

    for number, (recording, probabilities) in enumerate(opinions[:MAX_PICTURES], first_row):
        guess, runner_up = (-probabilities).argsort(kind="stable")[:2]
        shown = [("label", recording.label), ("model's guess", guess)]
        if recording in unlabelled:
            shown = [("model's guess", guess), ("or", runner_up)]

        lines = [f"row {number}: {rows[recording.position].name}"]
        lines += [f"{role}: {classes[label]} ({probabilities[label]:.0%})" for role, label in shown]
        gif = thumbnail(selection.preprocessor, selection.open(recording))
        animations.append(Animation(gif, "\n".join(lines)))

    if len(opinions) > MAX_PICTURES:
        text += f" The first {MAX_PICTURES} are shown, and the table has all."
    return Section(title, text, animations=animations)
