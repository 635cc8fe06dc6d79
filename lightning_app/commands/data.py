"""`motion-pde prepare`: build a data set's cache, and tell the user what is in it."""

from __future__ import annotations

import json
import logging
import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from datamodules.errors import InputError
from lightning_app.commands.parsing import SETTINGS_HELP, Command, add_config_flag
from lightning_app.terminal import aligned, say

if TYPE_CHECKING:
    from datamodules.catalogue import Recording
    from datamodules.listing.rows import Split
    from datamodules.selection import Selection

MAX_LISTED_SUBJECTS = 20

log = logging.getLogger(__name__)


def _add_prepare_flags(parser: ArgumentParser) -> None:
    add_config_flag(parser)
    text = "where to draw sample clips of the recordings (default: in the cache's folder)"
    parser.add_argument("--sheet", metavar="OUT.png", help=text)


def prepare(options: Namespace) -> int:
    """Build the cache, draw the contact sheet, and print the recordings of each split."""
    if options.sheet and Path(options.sheet).suffix != ".png":
        raise InputError(f"--sheet {options.sheet} must end in .png")
    from lightning_app.config.resolution import require_all_read, resolve
    from lightning_app.run.assembly import make_data

    config = resolve(options.sources)
    require_all_read([config])
    selection = make_data(config).select()

    warnings = selection.warnings()
    sheet = _write_contact_sheet(selection, options.sheet)
    if options.json:
        say(json.dumps(_facts(selection, warnings, sheet)))
    else:
        say("\n".join(_summary_lines(selection, sheet)))
    for warning in warnings:
        log.warning("Warning: %s.", warning)

    # The refusals come last, as the summary helps to mend what they name.
    selection.require_recordings()
    selection.catalogue.cache.confirm()
    return 0


def _write_contact_sheet(selection: Selection, name: str | None) -> Path | None:
    """Write the contact sheet and return its path, unless it would be empty or has no place."""
    from lightning_app.report.pictures import save_contact_sheet

    catalogue = selection.catalogue
    has_place = name or os.access(catalogue.cache.folder, os.W_OK)
    if not catalogue.recordings or not has_place:
        return None

    path = Path(name or catalogue.cache.folder / f"sheet-{catalogue.fingerprint}.png")
    save_contact_sheet(selection, path)
    return path


def _facts(selection: Selection, warnings: list[str], sheet: Path | None) -> dict[str, object]:
    """Return what `prepare --json` prints."""
    catalogue = selection.catalogue
    counts = {name: len(recordings) for name, recordings in _parts(selection).items()}
    return {
        **counts,
        "left_out": [{"path": file.path, "reason": file.reason} for file in catalogue.left_out],
        "warnings": warnings,
        "classes": selection.settings.dataset.classes,
        "class_counts": {split: _class_counts(selection, split) for split in _splits(selection)},
        "cache": str(catalogue.cache.folder),
        "sheet": str(sheet) if sheet else None,
    }


def _summary_lines(selection: Selection, sheet: Path | None) -> list[str]:
    """Return what `prepare` prints for a reader."""
    from datamodules.listing.rows import distinct

    catalogue, dataset = selection.catalogue, selection.settings.dataset
    parts = _parts(selection)
    total = sum(len(recordings) for recordings in parts.values())
    of_whole = f" of {dataset.recordings}" if dataset.recordings else ""
    lines = [f"{dataset.name}: {total}{of_whole} recordings"]

    for name, recordings in parts.items():
        line = f"  {name}: {len(recordings)}"
        subjects = distinct(recording.subject for recording in recordings)
        if 0 < len(subjects) <= MAX_LISTED_SUBJECTS:
            line += f", of subjects {', '.join(subjects)}"
        lines.append(line)

    if dataset.classes:
        lines.append(indent(_class_table(selection), "  "))
    else:
        lines.append("  No labels were found. A labels.csv must lie inside --data.root")

    megabytes = sum(shard.stat().st_size for shard in catalogue.shards) / 1e6
    lines.append(f"  cache: {catalogue.cache.folder} ({megabytes:,.0f} MB)")
    lines.append(f"  contact sheet: {sheet or 'none (see --sheet)'}")

    for file in catalogue.left_out:
        # A bad file that is not to be skipped is listed by the refusal that follows.
        if selection.settings.skip_bad_files or not file.bad:
            lines.append(f"  left out {file.path}: {file.reason}")
    return lines


def _splits(selection: Selection) -> list[Split]:
    """Return the splits that the settings make."""
    return ["train", "val", "test"] if selection.settings.val_subjects else ["train", "test"]


def _parts(selection: Selection) -> dict[str, Sequence[Recording]]:
    """Return the recordings of each split, and the unlabelled ones where there can be any."""
    parts: dict[str, Sequence[Recording]] = {
        split: selection.recordings(split) for split in _splits(selection)
    }
    if selection.settings.dataset.is_custom or selection.settings.labels_per_class:
        parts["unlabelled"] = selection.unlabelled()
    return parts


def _class_table(selection: Selection) -> str:
    """Return a table with a row for each class, and its count in each split."""
    splits = _splits(selection)
    counts = [_class_counts(selection, split) for split in splits]
    rows = [["class", *splits]]
    for label, name in enumerate(selection.settings.dataset.classes):
        rows.append([name, *(str(column[label]) for column in counts)])
    return aligned(rows)


def _class_counts(selection: Selection, split: Split) -> list[int]:
    """Return each class's number of actions in a split. A trimmed recording holds one."""
    recordings = selection.recordings(split)
    counts = Counter(label for recording in recordings for label in selection.labels_in(recording))
    return [counts[label] for label in range(len(selection.settings.dataset.classes))]


COMMANDS = [
    Command(
        "prepare",
        "build the cache, list and check the recordings, and draw what the model will see",
        _add_prepare_flags,
        prepare,
        SETTINGS_HELP,
    )
]
