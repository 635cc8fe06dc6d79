"""From a table's file and the user's arguments to the table's runs.

This module only gives each part its `Rank`, and `config.merge` decides which setting wins:

    RECIPE      the recipe's arguments, a run's config files and the recipe's entry for the run
    FILE, FLAG  the user's config files and flags
    RUN         a run's own flags, its own backbone and its seed
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from datamodules.errors import InputError
from lightning_app.config.keys import Setting, settings_in
from lightning_app.config.merge import BACKBONE, merge
from lightning_app.config.sources import Rank, SettingSource, file_sources, flag_source
from lightning_app.config.stages import Stage, chosen_stage
from lightning_app.config.trained import WEIGHTS
from lightning_app.study.runs import (
    SEED,
    VAL_SUBJECTS,
    Arguments,
    Experiment,
    Run,
    named_flags,
    require_settings_read,
)
from lightning_app.study.table_file import Recipe, Rows, Table, parse_line

SET_BY_TABLE = ("seed", SEED, "run_dir", VAL_SUBJECTS, WEIGHTS)
TRAINING_ACCURACY = "train/accuracy"
NEVER = 10**9  # epochs
OF_ONE_BACKBONE = ("data.normalisation",)  # the unit of its radii, which other rows need not share


@dataclass(frozen=True)
class User:
    """What the user lays over every run of a table: the `arguments`, and the same as `sources`."""

    arguments: Arguments
    sources: Sequence[SettingSource]


@dataclass(frozen=True)
class TablePlan:
    """The runs that fill some columns of a table, under one of its recipes.

    Attributes:
        runs: Each run by its seed and its name. They come seed by seed, so that a table that is
            cut short has whole seeds, and each comes after the run that it starts from.
        users_backbones: By each run's name, the backbone that the user has put in, if any.
    """

    table: Table
    recipe_name: str
    columns: Sequence[str]
    seeds: Sequence[int]
    user: User
    runs: dict[tuple[int, str], Run]
    users_backbones: dict[str, str | None]

    @property
    def recipe(self) -> Recipe:
        return self.table.recipes[self.recipe_name]

    @property
    def rows(self) -> Rows:
        return self.recipe.rows or self.table.rows


@dataclass(frozen=True)
class RankedRun:
    """One line of a table, with the user's settings laid over it.

    Attributes:
        ignored: The user's files and flags that pass this run by, as it has its own backbone.
        users_backbone: The backbone that the user has put in the place of the table's, if any.
    """

    experiment: Experiment
    ignored: list[str]
    users_backbone: str | None


def plan_table(
    table: Table,
    recipe_name: str,
    columns: Sequence[str],
    seeds: Sequence[int],
    user: User,
    folder: Path,
) -> TablePlan:
    """Return the runs that these columns of a table need, each in `folder/seedN/NAME`.

    Raises:
        InputError: If one of the user's settings reaches no run, or belies a column's name.
    """
    recipe = table.recipes[recipe_name]
    ranked = {
        name: rank_run(name, table.runs[name], user, recipe)
        for name in _needed_runs(table, recipe, columns)
    }
    require_reached(list(ranked.values()))

    runs: dict[tuple[int, str], Run] = {}
    for seed in seeds:
        for name, line in ranked.items():
            after = runs[seed, table.weights[name]] if name in table.weights else None
            experiment = line.experiment.varied(SEED, seed)
            runs[seed, name] = experiment.plan(name, folder / f"seed{seed}" / name, after)

    # A run also has the user's backbone if the weights that it starts from have brought it along.
    users_backbones = {name: line.users_backbone for name, line in ranked.items()}
    for (_, name), run in runs.items():
        if run.after and run.config.model.backbone == users_backbones[run.after.name]:
            users_backbones[name] = users_backbones[name] or users_backbones[run.after.name]

    plan = TablePlan(table, recipe_name, columns, seeds, user, runs, users_backbones)
    _require_true_columns(plan)
    require_settings_read(list(runs.values()))
    return plan


def rank_run(name: str, line: str, user: User, recipe: Recipe) -> RankedRun:
    """Return the ranked sources of the run or the model that one `line` of a table describes.

    Raises:
        InputError: If the user sets what a table decides, or what only some rows would get.
    """
    shared = parse_line(recipe.arguments)
    own = parse_line(line)
    further = parse_line(recipe.runs.get(name, ""))

    # The recipe's entry for a run may replace one of the run's own flags, and then has its rank.
    replacing = [(key, text) for key, text in further.flags if key in own.keys]
    adding = [(key, text) for key, text in further.flags if key not in own.keys]

    shared_files = file_sources(shared.configs, Rank.RECIPE)
    shared_flags = named_flags("the recipe", shared.flags, Rank.RECIPE)
    own_files = file_sources(own.configs + further.configs, Rank.RECIPE)
    own_flags = [
        named_flags(f"the recipe's entry for {name}", adding, Rank.RECIPE),
        named_flags(f"the run {name}", [*own.flags, *replacing], Rank.RUN),
    ]
    prescribed = [*shared_files, *own_files, shared_flags, *own_flags]
    if recipe.until_fitted:
        prescribed.append(_stop_when_fitted(recipe.until_fitted))

    stage = chosen_stage([*prescribed, *user.sources])
    _require_left_to_table(user, stage)

    given = list(user.sources)
    ignored: list[str] = []
    backbone = merge([*own_files, *own_flags], stage).winners.get(BACKBONE)
    # The flag `--model.backbone null` makes the paper's encoder the run's own.
    if backbone and (backbone.value or backbone.source.kind == "flags"):
        given, ignored = _without_backbones(user.sources, stage)
        # A backbone that is only a default must still yield to that of the starting weights.
        if backbone.source.rank > Rank.DEFAULTS:
            pinned = SettingSource(backbone.source.name, Rank.RUN, ((BACKBONE, backbone.value),))
            prescribed.append(pinned)

    sources = [*prescribed, *given]
    before, now = merge(prescribed, stage).value(BACKBONE), merge(sources, stage).value(BACKBONE)
    experiment = Experiment.of(sources, shared, own, further, user.arguments)
    return RankedRun(experiment, ignored, now if now != before else None)


def require_reached(lines: Sequence[RankedRun]) -> None:
    """Refuse a file or a flag of the user's that every run ignores."""
    if not lines:
        return
    for name in lines[0].ignored:
        if all(name in line.ignored for line in lines):
            raise InputError(f"{name} applies to none of this table's runs")


def row_name(method: str, users_backbone: str | None) -> str:
    """Return a method's name in the table, with the class of the backbone that the user put in."""
    return f"{method} ({users_backbone.rpartition('.')[2]})" if users_backbone else method


def describe_changes(arguments: Arguments, leave_out: Collection[str] = ()) -> list[str]:
    """Return the legend's sentence on the user's files and flags, or nothing if there are none."""
    words = [f"--config={name}" for name in arguments.configs]
    words += [f"--{key}={text}" for key, text in arguments.flags if key not in leave_out]
    return [f"The recipe was changed by: {' '.join(words)}."] if words else []


def runs_of_part(runs: Sequence[Run], part: int, parts: int) -> list[Run]:
    """Return one of so many `parts` of the runs, counted from 0.

    A run stays with the run that it starts from, so that no part waits for another.
    """
    independent = [run for run in runs if run.after is None]
    chosen = set(independent[part::parts])
    for run in runs:
        if run.after in chosen:
            chosen.add(run)
    return [run for run in runs if run in chosen]


def _stop_when_fitted(accuracy: float) -> SettingSource:
    """Return the setting that ends a run once it exceeds this training `accuracy`."""
    arguments = {
        "monitor": TRAINING_ACCURACY,
        "mode": "max",
        "stopping_threshold": accuracy,
        "patience": NEVER,
        "check_on_train_epoch_end": True,
    }
    callback = {"class_path": "lightning.pytorch.callbacks.EarlyStopping", "init_args": arguments}
    return SettingSource("until_fitted", Rank.RUN, (("trainer.callbacks+", callback),))


def _needed_runs(table: Table, recipe: Recipe, columns: Sequence[str]) -> list[str]:
    """Return the names of the runs in these columns, and of the runs that they start from."""
    rows = (recipe.rows or table.rows).values()
    shown = {entry.value for row in rows for entry in table.entries(row, columns)}
    needed = {run for name in shown for run in table.runs_behind(name)}
    needed -= set(recipe.skipped)
    for name in reversed(table.runs):
        if name in needed and name in table.weights:
            needed.add(table.weights[name])
    return [name for name in table.runs if name in needed]


def _require_left_to_table(user: User, stage: Stage) -> None:
    """Refuse a flag for what a table decides itself, such as the seed or the split."""

    def require_absent(keys: set[str]) -> None:
        for key in SET_BY_TABLE:
            if key in keys:
                raise InputError(f"--{key} does not apply to a table. It has --seeds and --out")

    require_absent(user.arguments.keys)  # first as typed, since two of them are no settings
    require_absent({setting.key for setting in _users_flags(user.sources, stage)})


def _require_true_columns(plan: TablePlan) -> None:
    """Refuse settings that would put a figure under the wrong heading."""
    table = plan.table
    if f"data.{table.heading}" in plan.user.arguments.keys:
        raise InputError(
            f"--data.{table.heading} is what this table varies. Choose its values with --columns"
        )
    if table.heading != "frames":
        return

    for row in plan.rows.values():
        for column, _, name in table.entries(row, plan.columns):
            run = plan.runs.get((plan.seeds[0], name))
            if run and str(run.config.data.frames) != column:
                frames = run.config.data.frames
                raise InputError(f"--data.frames: the column {column} would have {frames}")


def _users_flags(sources: Sequence[SettingSource], stage: Stage) -> list[Setting]:
    flag_sources = [source for source in sources if source.kind == "flags"]
    return [setting for source in flag_sources for setting in settings_in(source, stage.modality)]


def _without_backbones(
    sources: Sequence[SettingSource], stage: Stage
) -> tuple[list[SettingSource], list[str]]:
    """Return the user's sources for a run that has its own backbone, and what is left out of them.

    A file that names a backbone is left out whole, as its other settings are tuned to that
    backbone. Of the flags, only the backbone and its arguments are.
    """
    files = [source for source in sources if source.kind != "flags"]
    backbone_files = []
    for name in dict.fromkeys(source.name for source in files):
        blocks = [source for source in files if source.name == name]
        if merge(blocks, stage).value(BACKBONE):
            _require_nothing_shared(blocks, stage)
            backbone_files.append(name)

    flags = _users_flags(sources, stage)
    backbone_flags = [flag for flag in flags if flag.key.startswith(BACKBONE)]
    other_flags = tuple((flag.key, flag.value) for flag in flags if flag not in backbone_flags)

    kept = [source for source in files if source.name not in backbone_files]
    kept.append(replace(flag_source([]), items=other_flags))
    ignored = [f"--config {name}" for name in backbone_files] + list(map(str, backbone_flags))
    return kept, ignored


def _require_nothing_shared(blocks: Sequence[SettingSource], stage: Stage) -> None:
    """Refuse a backbone's file that also sets what all the rows of a table have to share."""
    for setting in merge(blocks, stage).offered:
        if setting.key.startswith(("data.", "trainer.")) and setting.key not in OF_ONE_BACKBONE:
            raise InputError(
                f"{setting} would miss the rows that have another backbone. "
                "Put it into a file that names none"
            )
