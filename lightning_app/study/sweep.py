"""A W&B sweep file: its trials and their runs.

Grid and random search need no server.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from datamodules.errors import InputError
from lightning_app.bundled import SWEEPS
from lightning_app.config.sources import Rank, file_sources, flag_source, read_yaml
from lightning_app.run.fit import require_validation
from lightning_app.study.runs import (
    SEED,
    VAL_SUBJECTS,
    Arguments,
    Experiment,
    Run,
    chosen_folds,
    fold_runs,
    named_flags,
    require_settings_read,
)

Trial = dict[str, Any]  # the value of each parameter, by its flag's name
Space = dict[str, Any]  # what a sweep file says of one parameter

MAX_TRIALS = 10_000
SUPPORTED_KEYS = ("command", "method", "metric", "parameters", "run_cap")
DESCRIPTIVE_KEYS = ("program", "name", "description", "project", "entity")  # they change no trial
SPACE_KEYS = ("value", "values", "probabilities", "distribution", "min", "max")
DISTRIBUTIONS = ("constant", "categorical", "uniform", "int_uniform", "log_uniform_values")


@dataclass(frozen=True)
class Sweep:
    """A search over some settings.

    Attributes:
        name: The sweep file, as the user named it.
        command: The arguments that every trial has.
        metric: What the trials are ranked by, such as `val/accuracy`.
        maximise: Whether a higher metric is better.
    """

    name: str
    command: Arguments
    metric: str
    maximise: bool
    trials: list[Trial]

    @property
    def parameters(self) -> list[str]:
        """The names of the flags that the trials vary."""
        return list(self.trials[0])

    def over_seeds(self, seeds: Sequence[int]) -> Self:
        """Return the sweep with its trials for each seed in turn, so seeds can be added later."""
        if SEED in self.parameters:
            raise InputError(f"--seeds: the sweep varies {SEED} itself")
        trials = [trial | {SEED: seed} for seed in dict.fromkeys(seeds) for trial in self.trials]
        return replace(self, trials=trials)

    def plan(self, user: Arguments, given_folds: Sequence[str], top: Path) -> list[list[Run]]:
        """Return the runs of each trial, one for each fold, in the folders `top/trialN`.

        Args:
            user: The arguments that the user gives to every trial.
            given_folds: The words after `--folds`. They replace the command's validation subjects.
            top: The sweep's folder.

        Raises:
            InputError: If a setting is wrong, or a trial would score the test split.
        """
        experiments = self._experiments(user, has_folds=bool(given_folds))
        folds = chosen_folds(experiments[0], given_folds)
        trials = [
            fold_runs(experiment, "trials", top / f"trial{number}", folds)
            for number, experiment in enumerate(experiments, 1)
        ]

        runs = [run for trial in trials for run in trial]
        require_settings_read(runs)
        for run in runs:
            for stage in run.stages:
                require_validation(stage.config)
        return trials

    def _experiments(self, user: Arguments, has_folds: bool) -> list[Experiment]:
        """Return each trial's experiment: the sweep's command, and then the user's arguments."""
        fixed = user.keys.intersection(self.parameters)
        if fixed:
            raise InputError(f"--{min(fixed)} is what {self.name} varies. Remove the flag")

        # The command may give a value to what is varied, which then serves only as a default.
        varied = [*self.parameters, VAL_SUBJECTS] if has_folds else self.parameters
        kept = [(key, text) for key, text in self.command.flags if key not in varied]
        flags = flag_source([*kept, *user.flags])
        command_files, user_files = file_sources(self.command.configs), file_sources(user.configs)

        experiments = []
        for trial in self.trials:
            own = trial_arguments(trial)
            files = [*command_files, *file_sources(own.configs), *user_files]
            sources = [*files, flags, named_flags(self.name, own.flags, Rank.RUN)]
            experiments.append(Experiment.of(sources, self.command, own, user))
        return experiments


def trial_arguments(trial: Trial) -> Arguments:
    """Return the arguments that `wandb agent` would write for a trial."""
    return Arguments.parse(["fit", *(f"--{name}={value}" for name, value in trial.items())])


def read_sweep(name: str) -> Sweep:
    """Return the sweep in a user's file, or in the shipped file of this name.

    Raises:
        InputError: If the file is wrong, or asks for what only W&B's own agent can do.
    """
    content = read_yaml(str(SWEEPS.find(name)))
    try:
        _require_supported(content)
        metric = content["metric"]
        if not metric["name"].startswith("val/"):
            raise ValueError(
                "the metric must begin with val/, because no sweep sees the test split"
            )
        trials = _trials(content["method"], content["parameters"], content.get("run_cap"))
        if metric["goal"] not in ("maximize", "minimize"):
            raise ValueError("the metric's goal must be maximize or minimize")
        command = _parse_command(content["command"])
    except KeyError as error:
        raise InputError(f"{name}: {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{name}: {error}") from error
    return Sweep(name, command, metric["name"], metric["goal"] == "maximize", trials)


def _require_supported(content: dict[str, Any]) -> None:
    """Refuse, by its name, the first thing in a sweep file that only W&B's own agent can do."""
    found = [key for key in content if key not in SUPPORTED_KEYS + DESCRIPTIVE_KEYS]
    for name, space in content["parameters"].items():
        if "parameters" in space:
            found.append(f"the nested parameters of {name} (here they are written {name}.KEY)")
        elif space.get("distribution", "uniform") not in DISTRIBUTIONS:
            found.append(f"the distribution {space['distribution']} of {name}")
        else:
            found += [f"the {key} of {name}" for key in space if key not in SPACE_KEYS]
    found += [f"the metric's {key}" for key in content["metric"] if key not in ("name", "goal")]
    if content["method"] not in ("grid", "random"):
        found.append(f"the method {content['method']}")

    if found:
        raise ValueError(f"{found[0]} needs W&B: run the file with `wandb sweep` and `wandb agent`")


def _parse_command(command: list[Any]) -> Arguments:
    words = [str(word) for word in command if word != "${env}"]
    if words[:2] not in (["motion-pde", "fit"], ["motion-pde", "chain"]) or words[-1] != "${args}":
        raise ValueError("the command must be motion-pde, then fit or chain, and last ${args}")
    return Arguments.parse(words[1:-1])


def _trials(method: str, parameters: dict[str, Space], run_cap: Any) -> list[Trial]:
    """Return the trials of a grid or a random search, up to `run_cap` if that is not None."""
    if run_cap is not None and not (isinstance(run_cap, int) and run_cap > 0):
        raise ValueError("run_cap must be a positive whole number")
    if method == "random" and run_cap is None:
        raise ValueError("random search needs a run_cap")

    candidates = _grid(parameters) if method == "grid" else _random_trials(parameters)
    too_many = MAX_TRIALS + 1  # a grid may be far too large to list
    trials = list(itertools.islice(candidates, min(run_cap or too_many, too_many)))
    if not 0 < len(trials) <= MAX_TRIALS:
        raise ValueError(f"a sweep has from 1 to {MAX_TRIALS:,} trials")
    return trials


def _grid(parameters: dict[str, Space]) -> Iterator[Trial]:
    choices = [_choices(space) for space in parameters.values()]
    for values in itertools.product(*choices):
        yield dict(zip(parameters, values, strict=True))


def _random_trials(parameters: dict[str, Space]) -> Iterator[Trial]:
    generator = random.Random(0)  # the same trials every time, so that a sweep can continue
    while True:
        yield {name: _draw(space, generator) for name, space in parameters.items()}


def _distribution(space: Space) -> str:
    """Return the name of a parameter's distribution, or `listed` if its values are given."""
    if "value" in space or "values" in space:
        return "listed"
    is_whole = isinstance(space["min"], int) and isinstance(space["max"], int)
    return space.get("distribution", "int_uniform" if is_whole else "uniform")


def _choices(space: Space) -> Sequence[Any]:
    """Return every value that a parameter can take."""
    distribution = _distribution(space)
    if distribution == "listed":
        values = space["values"] if "values" in space else [space["value"]]
        if isinstance(values, list):
            return values
    if distribution == "int_uniform" and space["max"] - space["min"] < MAX_TRIALS:
        return range(space["min"], space["max"] + 1)
    raise ValueError(f"{space} is neither a list of values nor a short range of whole numbers")


def _draw(space: Space, generator: random.Random) -> Any:
    """Return a random value of a parameter."""
    distribution = _distribution(space)
    if distribution == "listed":
        return generator.choices(_choices(space), space.get("probabilities"))[0]
    if distribution == "int_uniform":
        return generator.randint(space["min"], space["max"])

    low, high = float(space["min"]), float(space["max"])
    if distribution == "uniform":
        return generator.uniform(low, high)
    return math.exp(generator.uniform(math.log(low), math.log(high)))
