"""The files of one run. `result.json` is written last, and marks the run as finished."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from datamodules.catalogue import Recording
from datamodules.errors import InputError
from datamodules.files import locked, remove_abandoned, write_whole
from datamodules.listing.rows import distinct
from lightning_app.checkpoint import Checkpoint
from lightning_app.detection import Segment, Timeline
from lightning_app.errors import DamagedError
from lightning_app.migrate import is_stored_config, migrate_config, require_format, subject_in_csv
from lightning_app.records import read_rows, write_rows

PREDICTION_COLUMNS = ["path", "subject", "frames", "label", "predicted"]  # and then each class


class Predictions(NamedTuple):
    """The content of `probabilities.csv`, for `n` recordings.

    Attributes:
        subjects: (n,), with "" for a recording that has none.
        labels: (n,), the true classes.
        probabilities: (n, classes).
    """

    classes: list[str]
    paths: list[str]
    subjects: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray

    @property
    def predicted(self) -> np.ndarray:
        """The likeliest class (n,) of each recording."""
        return self.probabilities.argmax(1)

    @property
    def right(self) -> np.ndarray:
        """Whether each recording (n,) was given its true class."""
        return self.labels == self.predicted


class RunFolder:
    """The folder of a run, or of a chain, with the path of each file in it.

    Attributes:
        confirm_lock: Raises an error if another run has taken the folder since `held` did.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.imports = path / "imports"
        self.files = path / "files.json"
        self.metrics = path / "metrics.csv"
        self.checkpoint = path / "last.ckpt"
        self.probabilities = path / "probabilities.csv"
        self.actions = path / "actions.csv"
        self.result = path / "result.json"
        self.confirm_lock: Callable[[], None] = lambda: None

    @property
    def own_files(self) -> list[Path]:
        """Everything that a run may write."""
        begun = [self.config, self.imports, self.files, self.metrics, self.checkpoint]
        return [*begun, self.probabilities, self.actions, self.result]

    @property
    def stages(self) -> list[Path]:
        """The folders of the stages, if this is the folder of a chain."""
        return sorted(path.parent for path in self.path.glob("[1-9]*-*/config.yaml"))

    @property
    def last_stage(self) -> "RunFolder":
        """The folder of a chain's last stage, or this one if it is no chain's."""
        stages = self.stages
        return RunFolder(stages[-1]) if stages else self

    # Beginning a run

    @contextmanager
    def held(self, wait: bool = False) -> Iterator[None]:
        """Keep other runs out, or `wait` for them. A new folder that stays empty is removed."""
        is_new = not self.path.exists()
        try:
            with locked(self.path, wait=wait) as self.confirm_lock:
                yield
        finally:
            if is_new and self.path.is_dir() and not any(self.path.iterdir()):
                self.path.rmdir()

    @contextmanager
    def begun(self, config: dict[str, Any], imports: Mapping[str, bytes]) -> Iterator[None]:
        """Write a new run's settings, and remove them again if it fails before it has saved.

        Args:
            imports: The source of each module that was given to `--import`, by its name.
        """
        remove_abandoned(self.path)
        is_new = not self.config.exists()
        try:
            if is_new:
                text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
                write_whole(self.config, text.encode())
            for module, source in imports.items():
                self.imports.mkdir(exist_ok=True)
                write_whole(self.imports / f"{module}.py", source)
            yield
        finally:
            if is_new and not self.checkpoint.exists():
                shutil.rmtree(self.imports, ignore_errors=True)
                for file in (self.files, self.metrics, self.config):
                    file.unlink(missing_ok=True)

    def require_absent(self, *files: Path) -> None:
        """Refuse to write over somebody's own files."""
        if there := [file.name for file in files if file.exists()]:
            raise InputError(
                f"--run_dir {self.path} has a {there[0]} that is not this run's. Choose another"
            )

    def changed_imports(self, imports: Mapping[str, bytes]) -> list[str]:
        """Name each imported module whose source is no longer the one that the run began with."""
        copies = {module: self.imports / f"{module}.py" for module in imports}
        return [
            f"the imported {module} has changed, and {copy} is what was run"
            for module, copy in copies.items()
            if copy.exists() and copy.read_bytes() != imports[module]
        ]

    # The files

    def read_config(self) -> dict[str, Any] | None:
        """Return the run's settings, or None if there is no such file or it is somebody's own."""
        content = self.read_config_as_written()
        return content and migrate_config(content, self.config)

    def read_config_as_written(self) -> dict[str, Any] | None:
        """Do as `read_config`, but leave the settings in the format of their own release."""
        try:
            content = yaml.safe_load(self.config.read_bytes())
        except (FileNotFoundError, yaml.YAMLError):
            content = None
        if isinstance(content, dict) and is_stored_config(content):
            return content
        if self.config.exists() and self.checkpoint.exists() and self.metrics.exists():
            raise DamagedError(
                f"{self.config} is damaged, or is not a run's. Restore it, or choose another folder"
            )
        return None

    def read_checkpoint(self) -> Checkpoint | None:
        try:
            return Checkpoint.read(self.checkpoint) if self.checkpoint.exists() else None
        except DamagedError as error:
            raise DamagedError(
                f"{self.checkpoint} is damaged. Restore it, or delete {self.path} to train again"
            ) from error

    def write_files(self, checksums: Mapping[str, str]) -> None:
        write_whole(self.files, json.dumps(checksums, indent=0).encode())

    def read_files(self) -> dict[str, str] | None:
        """Return the checksums of the data's files, or None if the folder has none."""
        try:
            return json.loads(self.files.read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def write_probabilities(
        self, recordings: Sequence[Recording], probabilities: np.ndarray, classes: Sequence[str]
    ) -> None:
        """Write the `probabilities` (recordings, classes) that the scored recordings were given."""
        table: list[list[Any]] = [[*PREDICTION_COLUMNS, *classes]]
        for recording, row in zip(recordings, probabilities, strict=True):
            facts = recording.path, recording.subject, recording.frames
            table.append([*facts, classes[recording.label], classes[row.argmax()], *row.tolist()])
        write_rows(self.probabilities, table)

    def read_predictions(self) -> Predictions:
        header, *rows = read_rows(self.probabilities)
        if self.result.exists() and len(rows) != self.read_result()["recordings"]:
            raise self._cut_short(self.probabilities)

        classes = header[len(PREDICTION_COLUMNS) :]
        paths, subjects, _, labels, _, *columns = zip(*rows, strict=True)
        return Predictions(
            classes,
            list(paths),
            subjects=np.array([subject_in_csv(subject) for subject in subjects], str),
            labels=np.array([classes.index(label) for label in labels]),
            probabilities=np.array(columns, float).T,
        )

    def write_timelines(self, timelines: Sequence[Timeline], classes: Sequence[str]) -> None:
        """Write a row for each recording as a whole, each true action and each found action."""
        table: list[list[Any]] = [["path", "kind", "label", "start", "end", "probability"]]
        for path, frames, true, found in timelines:
            table.append([path, "recording", "", 0, frames, ""])
            for label, start, end, _ in true:
                table.append([path, "true", classes[label], start, end, ""])
            for label, start, end, probability in found:
                table.append([path, "found", classes[label], start, end, probability])
        write_rows(self.actions, table)

    def read_timelines(self) -> tuple[list[Timeline], list[str]]:
        """Return a detector's timelines, and the names of the classes that occur in them."""
        _, *rows = read_rows(self.actions)
        classes = distinct(row[2] for row in rows)
        timelines: list[Timeline] = []
        for path, kind, label, start, end, probability in rows:
            if kind == "recording":
                segments: dict[str, list[Segment]] = {"true": [], "found": []}
                timelines.append(Timeline(path, int(end), segments["true"], segments["found"]))
                continue
            segments[kind].append(
                Segment(classes.index(label), int(start), int(end), float(probability or 1))
            )

        result, correct = self.read_result(), sum(each.correct_frames for each in timelines)
        if len(timelines) != result["recordings"] or correct != result["correct"]:
            raise self._cut_short(self.actions)
        return timelines, classes

    def write_result(self, result: dict[str, Any]) -> None:
        self.confirm_lock()
        write_whole(self.result, (json.dumps(result, indent=2) + "\n").encode())

    def read_result(self) -> dict[str, Any]:
        try:
            result = json.loads(self.result.read_bytes())
            require_format(self.result, result["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedError(f"{self.result} is damaged. Delete it to score again") from error
        return result

    def _cut_short(self, file: Path) -> DamagedError:
        return DamagedError(f"{file} is cut short. Delete {self.result} to score again")
