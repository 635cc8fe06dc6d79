"""An experiment as one run for each fold of validation subjects, and for each seed."""

import json
from collections.abc import Sequence
from pathlib import Path

from datamodules.errors import InputError
from datamodules.listing.rows import distinct, subject_key
from lightning_app.config.resolution import RunConfig
from lightning_app.run.assembly import make_data
from lightning_app.study.arguments import SEED, VAL_SUBJECTS
from lightning_app.study.runs import Experiment, Run, require_settings_read

LEAVE_ONE_OUT = "each"


def repeat_runs(
    experiment: Experiment, seeds: Sequence[int], given_folds: Sequence[str], top: Path
) -> dict[int, list[Run]]:
    """Return the runs of `motion-pde repeat` under `top`: for each seed, one for each fold.

    With no `seeds`, the experiment's own seed is the only one.
    """
    folds = chosen_folds(experiment, given_folds)
    if seeds:
        seeded = {seed: experiment.varied(SEED, seed) for seed in seeds}
    else:
        seeded = {_config_for(experiment, folds[0]).seed: experiment}

    by_seed = {
        seed: fold_runs(each, "repeats", top / f"seed{seed}", folds)
        for seed, each in seeded.items()
    }
    runs = [run for same_seed in by_seed.values() for run in same_seed]
    require_settings_read(runs)
    if runs[0].config.model.is_detector:
        raise InputError("repeat pools the labels of recordings, and does not take detect.yaml")
    return by_seed


def chosen_folds(experiment: Experiment, given: Sequence[str]) -> list[str]:
    """Return the value of `data.val_subjects` for each fold, as a flag's text.

    Args:
        experiment: What the folds are for. It says which recordings there are.
        given: The words after `--folds`. `each` leaves out one training subject at a time.

    Raises:
        InputError: If a fold has no recording, or shares a subject with another fold.
    """
    folds = _one_fold_a_subject(experiment) if list(given) == [LEAVE_ONE_OUT] else list(given)

    taken: set[str] = set()
    for fold in folds:
        data = make_data(_config_for(experiment, fold))
        subjects = {subject_key(subject) for subject in data.settings.val_subjects}
        if not subjects:
            raise InputError(f"--folds: {fold} names no subject")
        data.select().require_recordings("train", "val")

        twice = taken & subjects
        if twice:
            raise InputError(f"--folds: subject {min(twice)} is in two, and would count twice")
        taken |= subjects
    return folds


def fold_runs(experiment: Experiment, name: str, folder: Path, folds: Sequence[str]) -> list[Run]:
    """Return a run in `FOLDER-foldN` for each fold or, with no folds, one run in `folder`."""
    if not folds:
        return [experiment.plan(name, folder)]
    return [
        experiment.varied(VAL_SUBJECTS, fold).plan(name, Path(f"{folder}-fold{number}"))
        for number, fold in enumerate(folds, 1)
    ]


def _one_fold_a_subject(experiment: Experiment) -> list[str]:
    data = make_data(_config_for(experiment, "[]"))
    subjects = distinct(recording.subject for recording in data.select().recordings("train"))
    if len(subjects) < 2:
        location = data.settings.location
        raise InputError(f"--folds each: {location} does not name two training subjects")
    return [json.dumps([subject]) for subject in subjects]


def _config_for(experiment: Experiment, fold: str) -> RunConfig:
    return experiment.varied(VAL_SUBJECTS, fold).plan("fold", Path(f"with {fold}")).config
