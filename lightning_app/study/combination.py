"""The joint vote of several finished runs, such as one on depth and one on skeletons.

It needs only the runs' `probabilities.csv`, and neither their weights nor their recordings. The
vote is the geometric mean of the probabilities, so nothing is fitted to the scored recordings.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.special import softmax

from datamodules.cache import key_of
from datamodules.catalogue import Recording
from datamodules.errors import InputError, some
from datamodules.listing.rows import distinct, folded, subject_key
from lightning_app.errors import DamagedError
from lightning_app.migrate import FORMAT
from lightning_app.records import read_rows
from lightning_app.run.folder import PREDICTION_COLUMNS, Predictions, RunFolder
from lightning_app.run.result import COMBINED, Result
from lightning_app.scores import (
    MAY_SHARE_PEOPLE,
    accuracies,
    accuracy_interval,
    by_class,
    calibration_error,
    macro_means,
)
from lightning_app.study.summary import confusion, scored_folder

# A sensor's files of one take differ in their suffixes, and in words such as these.
SUFFIX = re.compile(r"\.[a-z][a-z\d]*(?=(:\d+-\d+)?$)")
MODALITY_WORD = re.compile(
    r"(^|[-_. ])(s?depth|skeletons?(3d)?|skel|joints|keypoints|poses?|points|clouds?)(?=$|[-_. :])"
)
MIN_PROBABILITY = float(np.finfo(np.float32).tiny)  # a softmax may have rounded to 0

Take = tuple[str, ...]
"""The parts of a recording's path, without what tells its format or its modality."""


def take_of(path: str) -> Take:
    """Return `("anna", "wave1")` for `anna/wave1/depth` and for `anna/wave1_skeleton.csv`."""
    parts = (SUFFIX.sub("", part) for part in PurePath(folded(path)).parts)
    names = (MODALITY_WORD.sub("", part).strip("-_. /") for part in parts)
    return tuple(filter(None, names))


@dataclass(frozen=True)
class Voter:
    """A finished run, at the `path` by which the user has named it.

    Attributes:
        folder: The folder of its score, which for a chain is that of the last stage.
    """

    path: Path
    folder: RunFolder
    result: Result
    predictions: Predictions

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the run or the chain in a folder, and refuse one that gives no probabilities."""
        folder = scored_folder(path)
        result = folder.read_result()
        if result["stage"] == "pretrain":
            raise InputError(f"{path} is only pretrained. Combine runs of finetune.yaml instead")

        try:
            predictions = folder.read_predictions()
        except ValueError as error:
            raise DamagedError(f"{folder.probabilities} is damaged: {error}") from error
        if not np.isfinite(predictions.probabilities).all():
            raise DamagedError(f"{folder.probabilities} has a probability that is no number")
        return cls(path, folder, result, predictions)

    @cached_property
    def takes(self) -> list[Take]:
        """The take of each scored recording."""
        return [take_of(path) for path in self.predictions.paths]

    def label(self, row: int) -> str:
        """Return the true class of a scored recording."""
        return self.predictions.classes[self.predictions.labels[row]]

    def probabilities_of(self, rows: Sequence[int], classes: Sequence[str]) -> np.ndarray:
        """Return the probabilities (rows, classes), with the columns in the order of `classes`."""
        own = [folded(name) for name in self.predictions.classes]
        columns = [own.index(folded(name)) for name in classes]
        return self.predictions.probabilities[np.ix_(rows, columns)]


class Combination(NamedTuple):
    """The shared `recordings`, their joint `predictions`, and the `result` of those."""

    recordings: list[Recording]
    predictions: Predictions
    result: Result

    def write(self, folder: RunFolder) -> None:
        """Write the files that `report` reads. Only an earlier combination is written over."""
        with folder.held():
            if not (folder.result.exists() and folder.read_result().get("stage") == COMBINED):
                folder.require_absent(*folder.own_files)
                if folder.stages:
                    raise InputError(f"--run_dir {folder.path} holds a chain. Choose another")

            folder.result.unlink(missing_ok=True)  # it must never stand beside other probabilities
            probabilities, classes = self.predictions.probabilities, self.predictions.classes
            folder.write_probabilities(self.recordings, probabilities, classes)
            folder.write_result(self.result)


def combine(paths: Sequence[Path]) -> Combination:
    """Return the joint vote of some runs on the recordings that all of them have scored.

    The recordings and the classes have the names and the order of the first run's.

    Raises:
        InputError: If the runs' classes, splits or labels disagree.
    """
    voters = [Voter.read(path) for path in paths]
    first = voters[0]
    for number, voter in enumerate(voters[1:], 1):
        if any(voter.folder.path.samefile(earlier.folder.path) for earlier in voters[:number]):
            raise InputError(f"{voter.path} is given twice")
        _require_same_classes(first, voter)
        _require_same_split(first, voter)

    rows, unpaired = _pair(voters)
    _require_same_labels(voters, rows)

    classes = first.predictions.classes
    votes = [voter.probabilities_of(own, classes) for voter, own in zip(voters, rows, strict=True)]
    joint = Predictions(
        classes,
        paths=[first.predictions.paths[row] for row in rows[0]],
        subjects=first.predictions.subjects[rows[0]],
        labels=first.predictions.labels[rows[0]],
        probabilities=softmax(np.log(np.clip(votes, MIN_PROBABILITY, 1)).mean(0), axis=1),
    )
    alone = [joint._replace(probabilities=vote) for vote in votes]
    result = _result(voters, joint, alone) | {"unpaired": unpaired}
    return Combination(_recordings(first, rows[0]), joint, result)


def _pair(voters: Sequence[Voter]) -> tuple[list[list[int]], list[str]]:
    """Return each run's rows of the shared recordings, in one order, and the others' paths.

    The runs' roots differ, so only the ends of the paths are compared: the fewest parts that tell
    apart all the recordings within each run.
    """
    length = max(map(_telling_length, voters))
    rows_by_take = [
        {take[-length:]: row for row, take in enumerate(voter.takes)} for voter in voters
    ]
    shared = [take for take in rows_by_take[0] if all(take in own for own in rows_by_take)]

    unpaired: dict[Take, str] = {}
    for voter, own in zip(voters, rows_by_take, strict=True):
        for other, others in zip(voters, rows_by_take, strict=True):
            lacking = {take: voter.predictions.paths[own[take]] for take in own.keys() - others}
            _require_only_absent(sorted(lacking.values()), voter, other)
            unpaired = lacking | unpaired
    if not shared:
        raise InputError("no recording has been scored by all of these runs")
    return [[own[take] for take in shared] for own in rows_by_take], sorted(unpaired.values())


def _telling_length(voter: Voter) -> int:
    """Return how many parts from the end of a path tell a run's recordings apart."""
    paths: dict[Take, str] = {}
    for take, path in zip(voter.takes, voter.predictions.paths, strict=True):
        if paths.setdefault(take, path) != path:
            raise InputError(
                f"{voter.path} has scored {paths[take]} and {path}, which pair with the same "
                "recordings. Give them names that differ in more than their format"
            )

    length = 1
    while len({take[-length:] for take in paths}) < len(paths):
        length += 1
    return length


def _require_same_classes(first: Voter, other: Voter) -> None:
    for one, another in ((first, other), (other, first)):
        known = {folded(name) for name in another.predictions.classes}
        if extra := [name for name in one.predictions.classes if folded(name) not in known]:
            raise InputError(
                f"the classes disagree: {one.path} has {some(extra)}, and {another.path} does not"
            )


def _require_same_split(first: Voter, other: Voter) -> None:
    for key in ("split", "protocol"):
        one, another = first.result[key], other.result[key]
        if one != another:
            raise InputError(
                f"the splits disagree: the {key} of {first.path} is {one}, and that of "
                f"{other.path} is {another}"
            )

    scored, others = (distinct(each.predictions.subjects.tolist()) for each in (first, other))
    if scored and others and set(map(subject_key, scored)) != set(map(subject_key, others)):
        raise InputError(
            f"the splits disagree: {first.path} has scored subjects {some(scored, 20)}, and "
            f"{other.path} subjects {some(others, 20)}. Train both with the same "
            "--data.dataset.train_subjects and .test_subjects"
        )


def _require_only_absent(lacking: Sequence[str], voter: Voter, other: Voter) -> None:
    """Refuse recordings that one `voter` has scored, unless the `other` had no usable file of them.

    A sensor may fail on a take. But a take that a run has read and has not scored was on the other
    side of its split.
    """
    files = {take_of(name) for name in other.folder.read_files() or ()}
    were_read = []
    for path in lacking:
        take = take_of(re.sub(r":\d+-\d+$", "", path))
        if any(take[start:] in files for start in range(len(take))):
            were_read.append(path)

    if len(were_read) > other.result["data"]["left_out"]:
        raise InputError(
            f"the splits disagree: {voter.path} has scored {some(were_read, 3)}, which "
            f"{other.path} has read and has not scored. Train both with the same split"
        )
    if 2 * len(lacking) >= len(voter.takes):
        raise InputError(
            f"{other.path} has not scored {len(lacking)} of the {len(voter.takes)} recordings of "
            f"{voter.path}, such as {lacking[0]}. The runs need one split, and the files of a take "
            "one name, but for the suffix and a word such as _depth or _skeleton"
        )


def _require_same_labels(voters: Sequence[Voter], rows: Sequence[Sequence[int]]) -> None:
    first = voters[0]
    for other, own in zip(voters[1:], rows[1:], strict=True):
        for first_row, row in zip(rows[0], own, strict=True):
            if folded(first.label(first_row)) != folded(other.label(row)):
                raise InputError(
                    f"the labels disagree: {first.predictions.paths[first_row]} is "
                    f"{first.label(first_row)} in {first.path}, and {other.predictions.paths[row]} "
                    f"is {other.label(row)} in {other.path}"
                )


def _recordings(voter: Voter, rows: Sequence[int]) -> list[Recording]:
    """Return some of a run's scored recordings, as far as its `probabilities.csv` knows them."""
    _, *lines = read_rows(voter.folder.probabilities)
    frames = [int(line[PREDICTION_COLUMNS.index("frames")]) for line in lines]
    scored, split = voter.predictions, voter.result["split"]
    return [
        Recording(
            scored.paths[row],
            int(scored.labels[row]),
            scored.subjects[row],
            frames[row],
            row,
            split,
        )
        for row in rows
    ]


def _result(voters: Sequence[Voter], joint: Predictions, alone: Sequence[Predictions]) -> Result:
    """Return the scores of the `joint` vote, and of each run `alone` on the same recordings."""
    results, counts = [voter.result for voter in voters], confusion(joint)
    data = [result["data"] for result in results]
    smallest = min(data, key=lambda each: each["recordings"])

    result = accuracies(counts) | macro_means(counts)
    result |= {
        "classes": by_class(counts, joint.classes),
        "accuracy_interval": accuracy_interval(joint.right, joint.subjects.tolist()),
        "calibration_error": calibration_error(
            torch.from_numpy(joint.probabilities), torch.from_numpy(joint.labels)
        ),
        "format": FORMAT,
        "split": results[0]["split"],
        "protocol": results[0]["protocol"],
        "stage": COMBINED,
        "steps": sum(each["steps"] for each in results),
        "seconds": round(sum(each["seconds"] for each in results), 1),
        "data": {
            "name": " and ".join(dict.fromkeys(each["name"] for each in data)),
            "fingerprint": key_of([each["fingerprint"] for each in data]),
            "recordings": smallest["recordings"],
            "recordings_in_whole": smallest["recordings_in_whole"],
            "left_out": sum(each["left_out"] for each in data),
        },
        "runs": [
            {"path": str(voter.path), "name": voter.result["data"]["name"]}
            | accuracies(confusion(own))
            for voter, own in zip(voters, alone, strict=True)
        ],
    }
    if any(each.get(MAY_SHARE_PEOPLE) for each in results):
        result[MAY_SHARE_PEOPLE] = True
    return result
