"""How long a study will still take, judged by its finished runs and by those that are training."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from datamodules.errors import InputError
from lightning_app.records import read_metrics
from lightning_app.run.folder import RunFolder
from lightning_app.study.runs import Run, RunStage
from lightning_app.terminal import duration_in_words

REPORT_EVERY_SECONDS = 60

log = logging.getLogger(__name__)


class Timing(NamedTuple):
    """The `seconds` that a stage has trained for, and the `share` of its schedule that it did."""

    seconds: float = 0.0
    share: float = 0.0


class Progress:
    """Estimates and logs the time that remains for some `runs`, of which `at_once` train."""

    def __init__(self, runs: Sequence[Run], at_once: int) -> None:
        self.runs, self.at_once = runs, at_once
        self._finished: dict[Path, Timing] = {}  # by the stage's folder, so that it is read once
        self._last_report = time.monotonic()

    @property
    def is_due(self) -> bool:
        """Whether it is time for another report."""
        return time.monotonic() - self._last_report > REPORT_EVERY_SECONDS

    def report(self, unfinished: Sequence[Run]) -> None:
        """Log the time that the `unfinished` runs will take, if there is anything to go by."""
        self._last_report = time.monotonic()
        seconds = self.remaining_seconds(unfinished) if unfinished else None
        if seconds is not None:
            left, total = len(unfinished), len(self.runs)
            log.info("%d of %d runs remain: about %s.", left, total, duration_in_words(seconds))

    def remaining_seconds(self, unfinished: Sequence[Run]) -> float | None:
        """Return the time until the `unfinished` runs end, or None before any epoch has ended.

        A stage that has begun keeps its own pace. One that has not takes as long as that stage in
        the other runs of its name or, if none of those has begun, as the average stage.
        """
        timings = {run: [self._timing(stage) for stage in run.stages] for run in self.runs}
        durations = defaultdict(list)
        for run, stages in timings.items():
            for index, (seconds, share) in enumerate(stages):
                if share:
                    durations[run.name, index].append(seconds / share)
        if not durations:
            return None
        usual = {stage: fmean(values) for stage, values in durations.items()}
        average = fmean(usual.values())

        work: dict[Run | None, float] = {}
        until_end: dict[Run | None, float] = {}  # with the wait for the run that it starts from
        for run in sorted(unfinished, key=_depth):
            work[run] = sum(
                seconds / share - seconds if share else usual.get((run.name, index), average)
                for index, (seconds, share) in enumerate(timings[run])
            )
            until_end[run] = work[run] + until_end.get(run.after, 0)
        return max(sum(work.values()) / self.at_once, *until_end.values())

    def _timing(self, stage: RunStage) -> Timing:
        if stage.folder in self._finished:
            return self._finished[stage.folder]

        folder = RunFolder(stage.folder)
        try:
            if not folder.result.exists():
                return _timing_of_epoch(read_metrics(folder.metrics)[-1], stage)
            self._finished[stage.folder] = Timing(folder.read_result()["seconds"], 1.0)
            return self._finished[stage.folder]
        except (InputError, OSError, LookupError, ValueError):
            return Timing()  # it has not begun, or it is damaged, which is reported elsewhere


def _timing_of_epoch(row: dict[str, float], stage: RunStage) -> Timing:
    """Return the timing of a stage whose `metrics.csv` ends in this row."""
    max_epochs, max_steps = (
        stage.config.trainer[name] or 0 for name in ("max_epochs", "max_steps")
    )
    of_epochs = (row["epoch"] + 1) / max_epochs if max_epochs > 0 else 0.0
    of_steps = row["step"] / max_steps if max_steps > 0 else 0.0
    return Timing(row["seconds"], min(max(of_epochs, of_steps), 1.0))


def _depth(run: Run) -> int:
    """Return the number of runs that have to finish, one after another, before this one starts."""
    return 1 + _depth(run.after) if run.after else 0
