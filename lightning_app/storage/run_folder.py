"""The files of one run. `result.json` is written last, and marks the run as finished."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from datamodules.atomic import remove_abandoned, write_whole
from datamodules.errors import InputError
from datamodules.locks import locked
from lightning_app import configuration
from lightning_app.processes import team
from lightning_app.storage.recipes import as_stored, changes
from lightning_app.storage.records import read_records, read_rows, write_records, write_rows
from lightning_app.storage.versions import require_format
from lightning_app.tasks.votes import Scores

FORMAT = 1
LISTED = 8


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
        if found := changes(self._read_config(), plain):
            more = f"; and {len(found) - LISTED} more" if found[LISTED:] else ""
            listed = "; ".join(found[:LISTED]) + more
            raise InputError(f"--run_dir {self.path} holds a different experiment: {listed}")

    def _read_config(self) -> dict[str, Any]:
        name, content = configuration.read_layer(str(self.config))
        require_format(name, content.get("format", 1), configuration.FORMAT)
        if not isinstance(content.get("trainer"), dict):
            raise InputError(f"{name} is damaged: it has no trainer section")
        return content

    def write_config(self, plain: dict[str, Any]) -> None:
        remove_abandoned(self.path)
        text = yaml.safe_dump(as_stored(plain), sort_keys=False, allow_unicode=True)
        _write_text(self.config, text)

    def write_metrics(self, rows: Sequence[dict[str, float]]) -> None:
        write_records(self.metrics, rows)

    def write_probabilities(self, scores: Scores, classes: Sequence[str]) -> None:
        table: list[list[Any]] = [["path", "subject", "frames", "label", "predicted", *classes]]
        for recording, row in zip(scores.recordings, scores.probabilities, strict=True):
            labels = classes[recording.label], classes[int(row.argmax())]
            table.append(
                [recording.path, recording.subject, recording.frames, *labels, *row.tolist()]
            )
        write_rows(self.probabilities, table)

    def read_metrics(self) -> list[dict[str, float]]:
        rows = read_records(self.metrics)
        return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]

    def read_predictions(self) -> Predictions:
        (_, _, _, _, _, *classes), *rows = read_rows(self.probabilities)
        paths, subjects, _, labels, _, *columns = zip(*rows, strict=True)
        numbers = np.array(subjects, int), np.array([*map(classes.index, labels)])
        return Predictions(classes, [*paths], *numbers, np.array(columns, float).T)

    def write_result(self, result: dict[str, Any]) -> None:
        self.confirm_lock()
        _write_text(self.result, json.dumps(result, indent=2) + "\n")

    def read_result(self) -> dict[str, Any]:
        try:
            result = json.loads(self.result.read_bytes())
            require_format(self.result, result["format"], FORMAT)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.result} is damaged. Delete it to score again") from error
        return result


def _write_text(path: Path, text: str) -> None:
    write_whole(path, text.encode())
