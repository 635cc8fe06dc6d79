"""`motion-pde reproduce`."""

import json
import logging
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from datamodules.atomic import write_whole
from datamodules.errors import InputError
from lightning_app.experiments import typesetting
from lightning_app.experiments.costs import cost_sheet
from lightning_app.experiments.forecast import announce
from lightning_app.experiments.jobs import Job, passed_on, require_success, run_jobs, slots
from lightning_app.experiments.reproduction import Reproduction
from lightning_app.experiments.sheet import Sheet
from lightning_app.experiments.table import Table, read_table
from lightning_app.flags import flag_names
from lightning_app.processes.signals import stopping_on_signals
from lightning_app.storage.records import write_records

SET_BY_TABLE = (
    "--seed",
    "--seed_everything",
    "--run_dir",
    "--data.val_subjects",
    "--model.weights",
)

log = logging.getLogger(__name__)


def run(options: Namespace, flags: Sequence[str]) -> int:
    table = read_table(options.table)
    refuse_unfitting(table, options, flags)
    columns = [column for column in table.columns if column in (options.columns or table.columns)]
    folder = options.out or Path("runs", f"tables-{options.recipe}")
    path = folder / Path(options.table).stem
    if table.models:
        log.info("This counts %d models, with no training: a minute or two.", len(table.models))
        if not options.dry_run:
            publish(cost_sheet(table, columns, flags), path, options.json)
        return 0

    seeds = [*dict.fromkeys(options.seeds or table.recipes[options.recipe].seeds or [0])]
    work = Reproduction(table, options.recipe, seeds, columns, passed_on(options, flags), folder)
    jobs, failed = own_part(work.jobs(), options.part, options.parts), []
    work.check()
    if not options.collect:
        free = slots(options.jobs)
        alike = {run: [job for job in jobs if job.folder.name == run] for run in work.runs()}
        announce(alike, len(free))
        if options.dry_run:
            return 0
        with stopping_on_signals(resumable=True):
            failed = run_jobs(jobs, free)
    publish(work.sheet(), path, options.json)
    require_success(failed)
    return 0


def refuse_unfitting(table: Table, options: Namespace, flags: Sequence[str]) -> None:
    if options.recipe not in table.recipes:
        raise InputError(f"--recipe must be {' or '.join(table.recipes)}, not {options.recipe}")
    if not {*(options.columns or [])} <= {*table.columns}:
        raise InputError(f"--columns of this table are {', '.join(table.columns)}")
    for flag in SET_BY_TABLE:
        if flag in flag_names(flags):
            raise InputError(f"{flag} does not apply to a table. It has --seeds and --out")


def own_part(jobs: Sequence[Job], part: int, parts: int) -> list[Job]:
    """A job stays with the one that it starts from, so that no part waits for another."""
    if not 0 <= part < parts:
        raise InputError(f"--part counts from 0, and must be under --parts ({parts})")
    own = {*[job for job in jobs if not job.after][part::parts]}
    for job in jobs:
        if job.after in own:
            own.add(job)
    return [job for job in jobs if job in own]


def publish(sheet: Sheet, path: Path, as_json: bool) -> None:
    """Print the table, and write it to `path` with each format's suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    records, text = typesetting.records(sheet), typesetting.markdown(sheet)
    write_records(Path(f"{path}.csv"), records)
    write_whole(Path(f"{path}.md"), text.encode())
    write_whole(Path(f"{path}.tex"), typesetting.latex(sheet).encode())
    sheet.write(Path(f"{path}.table.json"))
    print(json.dumps(records) if as_json else text)
    log.info("Written to %s.csv, .md and .tex", path)
