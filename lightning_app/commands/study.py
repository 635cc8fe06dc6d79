"""The commands for several runs: `repeat`, `sweep`, `reproduce` and `combine`.

Each of the first three makes its list of runs, hands it to the one driver, and summarises what has
finished.
"""

import json
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.errors import InputError, some
from lightning_app.commands.parsing import (
    SETTINGS_HELP,
    Command,
    add_config_flag,
    add_run_flags,
    positive_int,
)
from lightning_app.commands.train import default_run_dir
from lightning_app.signals import stopping_on_signals
from lightning_app.terminal import say

if TYPE_CHECKING:
    from lightning_app.study.results_table import ResultsTable
    from lightning_app.study.runs import Run, Status
    from lightning_app.study.table_file import Table

log = logging.getLogger(__name__)


# repeat


def add_repeat_flags(parser: ArgumentParser) -> None:
    text = "the stages' configs, if the experiment is a chain"
    parser.add_argument("stages", nargs="*", metavar="STAGE.yaml", help=text)
    parser.add_argument(
        "--run_dir", metavar="DIR", help="the folder of all runs (default: a new one under runs/)"
    )
    _add_seed_and_fold_flags(parser)
    _add_driver_flags(parser)


def repeat(options: Namespace) -> int:
    """Run one experiment for each seed and fold, and write `repeats.json`."""
    if not (options.seeds or options.folds):
        raise InputError("give --seeds, --folds or both. See motion-pde repeat --help")
    _require_not_varied(options)

    from lightning_app.run.folder import RunFolder
    from lightning_app.study.driver import require_success, run_all, slots_for
    from lightning_app.study.rehearsal import require_trainable
    from lightning_app.study.runs import Arguments, Experiment, repeat_runs, survey
    from lightning_app.study.summary import Repeats, describe_repeats, score_rows

    top = RunFolder(Path(options.run_dir or default_run_dir([*options.config, *options.stages])))
    if top.stages or top.checkpoint.exists():
        raise InputError(f"--run_dir {top.path} holds a single run or a chain. Choose another")
    Repeats.read(top.path)  # a file called repeats.json must be ours to overwrite

    experiment = Experiment.of(options.sources, Arguments.from_options(options))
    by_seed = repeat_runs(experiment, options.seeds, options.folds, top.path)
    runs = [run for folds in by_seed.values() for run in folds]
    statuses = survey(runs)
    require_trainable(statuses)

    with stopping_on_signals(resumable=True), top.held():
        require_success(run_all(statuses, slots_for(runs, options.jobs)), statuses)
        survey(runs)  # the recordings may have changed between two runs
        names = {str(seed): [run.folder.name for run in folds] for seed, folds in by_seed.items()}
        summary = Repeats(top.path, names).write_summary()

    lines = [f"  {name}: {accuracy} of {count}" for name, accuracy, count in score_rows(summary)]
    say(json.dumps(summary) if options.json else "\n".join([describe_repeats(summary), *lines]))
    return 0


# sweep


def add_sweep_flags(parser: ArgumentParser) -> None:
    text = "a path or a shipped name, such as sweep-msr.yaml"
    parser.add_argument("file", metavar="FILE", help=text)
    parser.add_argument(
        "--run_dir",
        metavar="DIR",
        help="the folder of all trials (default: runs/ and the file's name)",
    )
    _add_seed_and_fold_flags(parser)
    _add_driver_flags(parser)


def sweep(options: Namespace) -> int:
    """Run the trials of a sweep file, and write `ranking.csv` and `ranking.tex`."""
    _require_not_varied(options)

    from datamodules.files import write_whole
    from lightning_app.records import write_records
    from lightning_app.run.folder import RunFolder
    from lightning_app.study.driver import require_success, run_all, slots_for
    from lightning_app.study.ranking import (
        RANKING_FILE,
        describe_ranking,
        pooled_score,
        rank,
        ranking_latex,
    )
    from lightning_app.study.rehearsal import require_trainable
    from lightning_app.study.runs import Arguments, survey
    from lightning_app.study.sweep import read_sweep

    search = read_sweep(options.file)
    if options.seeds:
        search = search.over_seeds(options.seeds)
    folder = Path(options.run_dir or Path("runs", Path(options.file).stem))
    trials = search.plan(Arguments.from_options(options), options.folds, folder)
    runs = [run for folds in trials for run in folds]
    statuses, slots = survey(runs), slots_for(runs, options.jobs)
    require_trainable(statuses)

    with stopping_on_signals(resumable=True), RunFolder(folder).held():
        try:
            if search.metric != "val/accuracy":  # one trial shows whether the metric is logged
                run_all({run: statuses[run] for run in trials[0]}, slots)
                statuses |= survey(trials[0])
                pooled_score(search.metric, trials[0], statuses)
            failed = run_all(statuses, slots)
        finally:
            statuses = survey(runs)
            scores = [pooled_score(search.metric, folds, statuses) for folds in trials]
            ranking = rank(search, scores)
            write_records(folder / RANKING_FILE, ranking)
            write_whole(folder / "ranking.tex", ranking_latex(search, ranking).encode())

    say(json.dumps(ranking) if options.json else describe_ranking(ranking))
    require_success(failed, statuses)
    return 0


# reproduce


def add_reproduce_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="a shipped name, such as table2, or a file's path")
    add("--recipe", default="default", help="one of the table's recipes, such as default or paper")
    add(
        "--seeds",
        type=int,
        nargs="+",
        metavar="SEED",
        help="the seeds to run (default: the recipe's)",
    )
    add(
        "--columns",
        nargs="+",
        metavar="NAME",
        help="run only these columns, such as the frames of table2",
    )
    add("--out", metavar="DIR", help="the folder to write into (default: runs/tables-RECIPE)")
    add("--parts", type=positive_int, default=1, help="divide the runs among so many array tasks")
    add("--part", type=int, default=0, help="the part to run here, from 0")

    instead = parser.add_mutually_exclusive_group().add_argument
    text = "say what would run, and for how long; with --json, print each run's config instead"
    instead("--dry_run", action="store_true", help=text)
    instead("--collect", action="store_true", help="run nothing, and write what has finished")
    _add_driver_flags(parser)


def reproduce(options: Namespace) -> int:
    """Run or count what a table needs, and write the table in every format."""
    if not 0 <= options.part < options.parts:
        raise InputError(f"--part counts from 0, and must be under --parts ({options.parts})")

    from lightning_app.study.table_file import read_table

    table = read_table(options.table)
    if options.recipe not in table.recipes:
        raise InputError(f"--recipe must be {' or '.join(table.recipes)}, not {options.recipe}")
    chosen = options.columns or table.columns
    if not set(chosen) <= set(table.columns):
        raise InputError(f"--columns of this table are {', '.join(table.columns)}")

    columns = [column for column in table.columns if column in chosen]
    folder = Path(options.out or f"runs/tables-{options.recipe}")
    if table.models:
        _reproduce_costs(table, columns, folder, options)
    else:
        _reproduce_runs(table, columns, folder, options)
    return 0


def _reproduce_runs(table: "Table", columns: list[str], folder: Path, options: Namespace) -> None:
    from lightning_app.study.driver import require_success, run_all, slots_for
    from lightning_app.study.rehearsal import (
        log_forecast,
        require_starting_weights,
        require_trainable,
    )
    from lightning_app.study.runs import Arguments, survey
    from lightning_app.study.table_cells import collect_table
    from lightning_app.study.table_runs import User, plan_table, runs_of_part

    seeds = list(dict.fromkeys(options.seeds or table.recipes[options.recipe].seeds or [0]))
    user = User(Arguments.from_options(options), options.sources)
    plan = plan_table(table, options.recipe, columns, seeds, user, folder)

    runs = list(plan.runs.values())
    statuses = survey(runs)
    part = {run: statuses[run] for run in runs_of_part(runs, options.part, options.parts)}

    if options.dry_run and options.json:
        require_starting_weights(part)
        say(json.dumps(_plan_records(part)))
        return
    if options.dry_run:
        log_forecast(part, at_once=len(slots_for(part, options.jobs)))
        return

    if options.collect:
        failed = [run for run, status in part.items() if status.damage]
    else:
        require_trainable(part)
        with stopping_on_signals(resumable=True):
            failed = run_all(part, slots_for(part, options.jobs))
        statuses = survey(runs)

    _publish(collect_table(plan, statuses), folder, options)
    require_success(failed, statuses)


def _reproduce_costs(table: "Table", columns: list[str], folder: Path, options: Namespace) -> None:
    from lightning_app.study.costs import count_costs, plan_costs
    from lightning_app.study.runs import Arguments
    from lightning_app.study.table_runs import User

    user = User(Arguments.from_options(options), options.sources)
    models = plan_costs(table, user)
    log.info("This table only counts costs, which takes a minute or two.")
    if not options.dry_run:
        _publish(count_costs(table, columns, models, user), folder, options)
    elif options.json:
        say(json.dumps(_plan_records({})))


def _plan_records(runs: Mapping["Run", "Status"]) -> list[dict[str, Any]]:
    """Return what `--dry_run --json` prints: a record for each run, in the order of training."""
    return [
        {
            "name": run.name,
            "folder": str(run.folder),
            "after": str(run.after.folder) if run.after else None,
            "finished": status.result is not None,
            "config": run.config.to_plain(),
        }
        for run, status in runs.items()
    ]


def _publish(table: "ResultsTable", folder: Path, options: Namespace) -> None:
    """Write a table into `folder` in every format, under the name of its file, and print it."""
    from datamodules.files import write_whole
    from lightning_app.records import write_records
    from lightning_app.report.figures import save_figure
    from lightning_app.report.studies import draw_table
    from lightning_app.study.results_table import (
        TABLE_SUFFIX,
        cell_records,
        class_records,
        latex,
        markdown,
    )

    folder.mkdir(parents=True, exist_ok=True)
    stem = folder / Path(options.table).stem
    cells, classes = cell_records(table), class_records(table)
    text = markdown(table)

    write_records(Path(f"{stem}.csv"), cells)
    if classes:
        write_records(Path(f"{stem}.classes.csv"), classes)
    write_whole(Path(f"{stem}.md"), text.encode())
    write_whole(Path(f"{stem}.tex"), latex(table).encode())
    save_figure(draw_table(table), Path(f"{stem}.pdf"))
    table.write(Path(f"{stem}{TABLE_SUFFIX}"))

    say(json.dumps(cells) if options.json else text)
    log.info("Written to %s.csv, .md, .tex and .pdf", stem)


# combine


def add_combine_flags(parser: ArgumentParser) -> None:
    text = "the folders of finished runs or chains, or of `test --run_dir`"
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help=text)
    text = "the folder to write the result into (default: a new one under runs/)"
    parser.add_argument("--run_dir", type=Path, metavar="DIR", help=text)


def combine(options: Namespace) -> int:
    """Score the joint vote of several runs, and write it as a run's result."""
    if len(options.runs) < 2:
        raise InputError("give two runs or more. See motion-pde combine --help")
    path = options.run_dir or default_run_dir(["combined"])
    if path.resolve() in [run.resolve() for run in options.runs]:
        raise InputError(f"--run_dir {path} is one of the runs. Choose another")

    from lightning_app.run.folder import RunFolder
    from lightning_app.run.result import describe_result
    from lightning_app.study import combination

    combined = combination.combine(options.runs)
    combined.write(RunFolder(path))

    result = combined.result
    if unpaired := result["unpaired"]:
        log.warning("Left out, because not every run has scored them: %s.", some(unpaired))
    alone = [f"  {run['path']} alone: {run['accuracy']:.2%}" for run in result["runs"]]
    say(json.dumps(result) if options.json else "\n".join([describe_result(result), *alone]))
    log.info("Written to %s", path)
    return 0


# What the commands share


def _add_driver_flags(parser: ArgumentParser) -> None:
    add_config_flag(parser)
    add_run_flags(parser)
    text = "the number of runs at a time (default: one for each GPU or core)"
    parser.add_argument("--jobs", type=positive_int, help=text)


def _add_seed_and_fold_flags(parser: ArgumentParser) -> None:
    text = "the seeds to average over"
    parser.add_argument("--seeds", type=int, nargs="+", default=[], metavar="SEED", help=text)
    text = 'groups of validation subjects, such as "[1,2]" "[4,5]", or `each` for one at a time'
    parser.add_argument("--folds", nargs="+", default=[], metavar="SUBJECTS", help=text)


def _require_not_varied(options: Namespace) -> None:
    """Refuse a flag that `--seeds` or `--folds` would overrule."""
    flags = dict(options.flags)
    if options.seeds and "seed_everything" in flags:
        raise InputError("--seed_everything is what --seeds varies. Give only one of them")
    if options.folds and "data.val_subjects" in flags:
        raise InputError("--data.val_subjects is what --folds varies. Give only one of them")


COMMANDS = [
    Command(
        "reproduce",
        "run a table of a paper, and write it beside the published figures",
        add_reproduce_flags,
        reproduce,
        SETTINGS_HELP,
    ),
    Command(
        "sweep",
        "run a W&B sweep file on this machine, with no account, and rank the trials",
        add_sweep_flags,
        sweep,
        SETTINGS_HELP,
    ),
    Command(
        "repeat",
        "run one experiment over several seeds or folds of subjects, and pool its scores",
        add_repeat_flags,
        repeat,
        SETTINGS_HELP,
    ),
    Command(
        "combine",
        "score several runs' joint vote on the recordings that they share",
        add_combine_flags,
        combine,
    ),
]
