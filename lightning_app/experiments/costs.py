"""What a model costs: parameters, multiply-adds and time. None of it needs data."""

import logging
import statistics
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from datamodules.demo import perform
from datamodules.errors import InputError
from datamodules.points.conversion import to_video
from datamodules.points.preprocessor import PointPreprocessor
from datamodules.points.sensor import Sensor
from lightning_app.arguments import Experiment
from lightning_app.config.resolution import resolve_stages
from lightning_app.errors import one_line
from lightning_app.experiments.changes import Changes
from lightning_app.experiments.results_table import Cell, ResultsTable
from lightning_app.experiments.table import Table, parse_run
from lightning_app.storage.environment import describe_hardware, hardware
from lightning_app.tasks.points import PointClassifier
from lightning_app.training.devices import accelerator_of, default_precision, explaining_kernels

TIMED_FRAMES, REPEATS = 24, 5
MEASURES = (
    "parameters",
    "multiply_adds",
    "parameters_with_solver",
    "multiply_adds_with_solver",
    "milliseconds",
)

log = logging.getLogger(__name__)


class Costs:
    """Those of the model that `fit` would train for this experiment, in millions and billions."""

    def __init__(self, experiment: Experiment, device: torch.device) -> None:
        self.experiment, self.device = experiment, device

    @property
    def parameters(self) -> float:
        return _millions(self._counted[0].network)

    @property
    def parameters_with_solver(self) -> float:
        if not hasattr(self._counted[0], "solver"):
            raise InputError("the solver's costs are counted in the end_to_end stage")
        return _millions(self._counted[0])

    @property
    def multiply_adds(self) -> float:
        return self._counted[1]

    @property
    def multiply_adds_with_solver(self) -> float:
        return self._counted[1] + self._counted[2]

    @property
    @torch.inference_mode()
    def milliseconds(self) -> float:
        """From one clip's points to its logits, sampling and grouping included: the median."""
        task, data = self._make("data.frames", TIMED_FRAMES)
        # How full the balls are decides the time, so the clip is of a figure and not of noise.
        video = to_video(perform(1, 1, 1), Sensor())
        clips = data.clips.random_clip(video, 1, np.random.default_rng(0))[None].to(self.device)
        task, times = task.to(self.device), []
        for _ in range(1 + REPEATS):
            start = time.perf_counter()
            task(clips).cpu()
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times[1:])

    @cached_property
    def _counted(self) -> tuple[PointClassifier, float, float]:
        """The task, and the multiply-adds of its classifier and its solver, as plainly written."""
        task, data = self._make("model.encoder.kernels", "plain")
        clips = torch.empty(1, data.frames, data.points, 3, device="meta")
        task.to("meta")
        try:  # on tensors with no data, and with attention that the counter can see into
            with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as classifier:
                task.network.logits("max", features := task.network.encoder(clips).features, {})
        except (RuntimeError, TypeError) as error:
            raise InputError(f"the backbone's work cannot be counted: {one_line(error)}") from error
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as solver:
            if hasattr(task, "solver"):
                task.solver(features)
        return task, classifier.get_total_flops() / 2e9, solver.get_total_flops() / 2e9

    def _make(self, key: str, value: object) -> tuple[PointClassifier, PointPreprocessor]:
        [(config, _)] = resolve_stages(self.experiment.setting(key, value), Path())
        task = config.make_task(data := config.make_data()).eval()
        if not isinstance(task, PointClassifier):
            raise InputError("costs are counted for the classifiers of point clouds")
        return task, data.preprocessor


@explaining_kernels()
def cost_table(table: Table, columns: Sequence[str], given: Experiment) -> ResultsTable:
    if unknown := {*table.measures} - {*MEASURES}:
        raise InputError(f"no cost is called {min(unknown)}. Use {', '.join(MEASURES)}")
    on_gpu = accelerator_of(dict(given.overrides).get("trainer.accelerator", "auto")) == "cuda"
    device, cells = torch.device("cuda" if on_gpu else "cpu"), []
    default_precision(device.type)  # which says why, if CUDA cannot start
    changes = Changes(given)
    owns = [*map(parse_run, table.models.values())]
    models = [*map(changes.over, owns)]
    changes.require_used(models)
    for name, own, model in zip(table.models, owns, models, strict=True):
        log.info("Measuring %s", method := changes.method(name, table.models, own))
        costs = Costs(model, device)
        for column, measure, _ in table.entries(table.columns, columns):
            cells.append(Cell(method, "measured", column, round(getattr(costs, measure), 6)))
    legend = ["Multiply-adds are those of one clip's matrix products, with every ball full."]
    if any(measure == "milliseconds" for _, measure, _ in table.entries(table.columns, columns)):
        legend.append(
            f"Times are for one clip of {TIMED_FRAMES} frames, from points to logits with the "
            f"sampling included, in float32 on {describe_hardware(hardware(device))}."
        )
    return table.results(columns, cells, [*legend, *changes.sentences(harmless=())])


def _millions(module: torch.nn.Module) -> float:
    return sum(parameter.numel() for parameter in module.parameters()) / 1e6
