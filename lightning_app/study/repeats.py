"""The summary of one experiment over several seeds and folds, which `repeats.json` stores."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from datamodules.files import write_whole
from datamodules.listing.rows import distinct
from lightning_app.errors import DamagedError
from lightning_app.migrate import require_format
from lightning_app.run.folder import Predictions, RunFolder
from lightning_app.scores import accuracies
from lightning_app.study.summary import confusion, pool, summarise

REPEATS_FILE = "repeats.json"
FORMAT = 1


@dataclass(frozen=True)
class Repeats:
    """The finished runs of one experiment.

    Attributes:
        folder: The folder that holds the runs.
        runs: For each seed, the names of its runs' folders, one for each fold.
    """

    folder: Path
    runs: dict[str, list[str]]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Return the repeats in a folder of `motion-pde repeat`. Any other folder is one run."""
        path = folder / REPEATS_FILE
        if not path.exists():
            return cls(folder, {"": ["."]})
        try:
            content = json.loads(path.read_bytes())
            require_format(path, content["format"], FORMAT)
            return cls(folder, content["runs"])
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedError(f"{path} is damaged. Delete it, and repeat the command") from error

    def predictions(self) -> list[Predictions]:
        """Return each seed's predictions, pooled over its folds."""
        return [pool([self.folder / name for name in folds]) for folds in self.runs.values()]

    def summary(self) -> dict[str, Any]:
        """Return the content of `repeats.json`: the seeds' means, and their summed confusion."""
        pooled = self.predictions()
        confusions = [confusion(predictions) for predictions in pooled]
        seeds = [accuracies(matrix) for matrix in confusions]
        accuracy = summarise([seed["accuracy"] for seed in seeds])
        first_run = next(iter(self.runs.values()))[0]

        return {
            "format": FORMAT,
            "split": RunFolder(self.folder / first_run).read_result()["split"],
            "accuracy": accuracy.mean,
            "spread": accuracy.spread,
            "mean_class_accuracy": summarise([seed["mean_class_accuracy"] for seed in seeds]).mean,
            "recordings": seeds[0]["recordings"],
            "seeds": dict(zip(self.runs, seeds, strict=True)),
            "subjects": _scores_by_subject(pooled),
            "classes": pooled[0].classes,
            "confusion": torch.stack(confusions).sum(0).tolist(),
            "runs": self.runs,
        }

    def write_summary(self) -> dict[str, Any]:
        """Write `repeats.json`, and return its content."""
        summary = self.summary()
        write_whole(self.folder / REPEATS_FILE, (json.dumps(summary) + "\n").encode())
        return summary


def describe_repeats(summary: dict[str, Any]) -> str:
    """Return the headline of a summary, in one line."""
    spread = "" if summary["spread"] is None else f" ± {100 * summary['spread']:.2f}"
    folds = len(next(iter(summary["runs"].values())))
    pooled = f", pooled over {folds} folds" if folds > 1 else ""
    return (
        f"{summary['split']} accuracy: {summary['accuracy']:.2%}{spread} "
        f"on {summary['recordings']} recordings{pooled}. "
        f"Mean class accuracy: {summary['mean_class_accuracy']:.2%}"
    )


def score_rows(summary: dict[str, Any]) -> list[list[str]]:
    """Return the name, the accuracy and the recordings of each seed and each subject, as text."""
    return [
        [f"{kind} {name}", f"{score['accuracy']:.2%}", str(score["recordings"])]
        for kind, scores in (("seed", summary["seeds"]), ("subject", summary["subjects"]))
        for name, score in scores.items()
    ]


def _scores_by_subject(seeds: list[Predictions]) -> dict[str, dict[str, float]]:
    """Return each subject's accuracy over all the seeds, and its number of recordings."""
    subjects = np.concatenate([seed.subjects for seed in seeds])
    is_correct = np.concatenate([seed.right for seed in seeds])
    return {
        subject: {
            "accuracy": float(is_correct[subjects == subject].mean()),
            "recordings": int((seeds[0].subjects == subject).sum()),
        }
        for subject in distinct(subjects.tolist())
    }
