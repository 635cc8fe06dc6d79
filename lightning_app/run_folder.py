"""The files of one run. `result.json` is written last, and marks the run as finished."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from datamodules.atomic import remove_abandoned, write_whole
from datamodules.errors import InputError
from datamodules.locks import locked
from lightning_app import team
from lightning_app.configuration import defaults_of
from lightning_app.tasks.votes import Scores

FORMAT = 1
# Settings that say where and how a run is carried out, and not what it learns.
INCIDENTAL = (
    "data.root",
    "data.cache_dir",
    "data.dataset.name",
    "data.workers",
    "data.skip_bad_files",
    "model.weights",
    "model.encoder.kernels",
)
RECIPE_IN_TRAINER = (
    "max_epochs",
    "max_steps",
    "max_time",
    "fast_dev_run",
    "limit_train_batches",
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
)


class Predictions(NamedTuple):
    """`probabilities.csv`: `subjects` and `labels` (n,), and `probabilities` (n, classes)."""

    classes: list[str]
    paths: list[str]
    subjects: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)


class RunFolder:
    def __init__(self, path: Path, patient: bool = False) -> None:
        """If it is `patient`, it waits for another run to leave, and does not refuse."""
        self.path, self.patient = path, patient
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.csv"
        self.checkpoint = path / "last.ckpt"
        self.probabilities = path / "probabilities.csv"
        self.result = path / "result.json"
        self.confirm_lock: Callable[[], None] = lambda: None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out. A folder that was made for nothing is removed again."""
        with ExitStack() as stack:
            with team.together():
                if team.is_first():
                    if not self.path.exists():
                        stack.callback(self._remove_if_empty)
                    self.confirm_lock = stack.enter_context(locked(self.path, wait=self.patient))
            yield

    def _remove_if_empty(self) -> None:
        if self.path.is_dir() and not any(self.path.iterdir()):
            self.path.rmdir()

    def refuse_other_experiment(self, plain: dict[str, Any]) -> None:
        """Raise if the folder holds work done under other settings."""
        if not (self.checkpoint.exists() or self.result.exists()):
            return
        if not self.config.exists():
            raise InputError(f"--run_dir {self.path} already holds other results. Choose another")
        before, now = _recipe(yaml.safe_load(self.config.read_bytes())), _recipe(plain)
        if all(before.get(key) == now[key] for key in ("modality", "stage")):
            before = (
                _recipe(defaults_of(now["modality"], now["stage"])) | before
            )  # for newer settings
        keys = [key for key in ("modality", "stage") if before.get(key) != now[key]] or [*now]
        changes = [
            f"{k} was {before.get(k)}, now {now[k]}" for k in keys if before.get(k) != now[k]
        ]
        if changes:
            listed = "; ".join(changes[:8]) + (
                f"; and {len(changes) - 8} more" if changes[8:] else ""
            )
            raise InputError(f"--run_dir {self.path} holds a different experiment: {listed}")

    def write_config(self, plain: dict[str, Any]) -> None:
        remove_abandoned(self.path)
        _write_text(self.config, yaml.safe_dump(plain, sort_keys=False, allow_unicode=True))

    def write_metrics(self, rows: Sequence[dict[str, float]]) -> None:
        write_records(self.metrics, rows)

    def write_probabilities(self, scores: Scores, classes: Sequence[str]) -> None:
        table: list[list[Any]] = [["path", "subject", "frames", "label", "predicted", *classes]]
        for recording, row in zip(scores.recordings, scores.probabilities, strict=True):
            labels = classes[recording.label], classes[int(row.argmax())]
            table.append(
                [recording.path, recording.subject, recording.frames, *labels, *row.tolist()]
            )
        _write_csv(self.probabilities, table)

    def read_metrics(self) -> list[dict[str, float]]:
        rows = read_records(self.metrics)
        return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]

    def read_predictions(self) -> Predictions:
        (_, _, _, _, _, *classes), *rows = _read_csv(self.probabilities)
        paths, subjects, _, labels, _, *columns = zip(*rows, strict=True)
        numbers = np.array(subjects, int), np.array([*map(classes.index, labels)])
        return Predictions(classes, [*paths], *numbers, np.array(columns, float).T)

    def write_result(self, result: dict[str, Any]) -> None:
        self.confirm_lock()
        _write_text(self.result, json.dumps({"format": FORMAT, **result}, indent=2) + "\n")

    def read_result(self) -> dict[str, Any]:
        try:
            return json.loads(self.result.read_bytes())
        except ValueError as error:
            raise InputError(f"{self.result} is damaged. Delete it to score again") from error


def write_records(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    """A CSV file with a column for each key that any record has."""
    columns = [*dict.fromkeys(name for record in records for name in record)]
    _write_csv(path, [columns, *([record.get(name) for name in columns] for record in records)])


def read_records(path: Path) -> list[dict[str, str]]:
    header, *rows = _read_csv(path)
    return [dict(zip(header, row, strict=True)) for row in rows]


def _flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict) and key != "backbone_args":  # whose keys may come and go
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _recipe(plain: dict[str, Any]) -> dict[str, Any]:
    trainer = {key: plain["trainer"].get(key) for key in RECIPE_IN_TRAINER}
    settings = dict(_flatten({**plain, "trainer": trainer}))
    return {key: value for key, value in settings.items() if key not in INCIDENTAL}


def _write_text(path: Path, text: str) -> None:
    write_whole(path, text.encode())


def _write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(text := StringIO()).writerows([_as_text(cell) for cell in row] for row in rows)
    _write_text(path, text.getvalue())


def _read_csv(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.reader(file) if row]
    return [
        [cell[1:] if _as_text(cell[1:]) == cell != "" else cell for cell in row] for row in rows
    ]


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
