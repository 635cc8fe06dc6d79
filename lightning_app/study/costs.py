"""What a model costs: parameters, multiply-adds and time. None of it needs any recordings."""

import logging
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from datamodules.demo import perform
from datamodules.errors import InputError
from datamodules.points.cleaning import clean_recording
from datamodules.sensor import Sensor
from datamodules.settings import PointDataSettings
from lightning_app.config.resolution import RunConfig
from lightning_app.config.settings import PointFinetuneSettings
from lightning_app.errors import one_line
from lightning_app.run.assembly import make_data, make_task
from lightning_app.run.devices import chosen_accelerator, default_precision, explaining_kernels
from lightning_app.run.result import describe_hardware, hardware
from lightning_app.study.results_table import Cell, ResultsTable
from lightning_app.study.runs import require_settings_read
from lightning_app.study.table_file import Recipe, Table
from lightning_app.study.table_runs import (
    User,
    describe_changes,
    rank_run,
    require_reached,
    row_name,
)
from lightning_app.tasks.task import Task

COUNTED_WITHOUT_A_RUN = ("parameters", "multiply_adds")  # a table of runs may show these too
MEASURES = (
    *COUNTED_WITHOUT_A_RUN,
    "parameters_with_solver",
    "multiply_adds_with_solver",
    "milliseconds",
)
TIMED_FRAMES = 24
TIMINGS = 5

log = logging.getLogger(__name__)


class Size(NamedTuple):
    """Millions of `parameters`, and billions of `multiply_adds` for one clip."""

    parameters: float
    multiply_adds: float


class Costs:
    """The costs of the point cloud classifier that a `config` describes."""

    def __init__(self, config: RunConfig) -> None:
        data, model = config.data, config.model
        if not (isinstance(data, PointDataSettings) and isinstance(model, PointFinetuneSettings)):
            raise InputError("costs are counted only for the classifiers of point clouds")
        self._config, self._data, self._model = config, data, model

    def measure(self, name: str) -> float:
        """Return one of the `MEASURES`, rounded as a table stores it."""
        if name == "milliseconds":
            return round(self._milliseconds(), 6)

        network, solver = self._sizes
        quantity = name.removesuffix("_with_solver")
        value = getattr(network, quantity)
        if quantity != name:
            if solver is None:
                raise InputError("the solver's costs are counted in the end_to_end stage")
            value += getattr(solver, quantity)
        return round(value, 6)

    @cached_property
    def device(self) -> torch.device:
        """The device on which the model is timed."""
        on_gpu = chosen_accelerator(self._config.trainer["accelerator"]) == "cuda"
        device = torch.device("cuda" if on_gpu else "cpu")
        # This says why, if CUDA cannot start.
        default_precision(device.type, self._config.data.modality)
        return device

    @cached_property
    def _sizes(self) -> tuple[Size, Size | None]:
        """The size of the classifier, and that of the PDE solver if the task has one.

        The work is counted on tensors that hold no data, with the plain kernels and with attention
        that the counter can see into.
        """
        encoder = replace(self._model.encoder, kernels="plain")
        task = _untrained_task(replace(self._config, model=replace(self._model, encoder=encoder)))
        network = task.to("meta").network
        clips = torch.empty(1, *self._data.clip_shape, 3, device="meta")

        try:
            with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
                features = network.encoder(clips).features
                network.logits("max", features, {})
        except (RuntimeError, TypeError) as error:
            raise InputError(f"the backbone's work cannot be counted: {one_line(error)}") from error
        classifier = _size_of(network, counter)

        solver = task.objective.parts().get("solver")
        if solver is None:
            return classifier, None
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            solver(features)
        return classifier, _size_of(solver, counter)

    @torch.inference_mode()
    def _milliseconds(self) -> float:
        """Return the median time from one clip's points to its logits, with the sampling."""
        data = replace(self._data, frames=TIMED_FRAMES)
        task = _untrained_task(replace(self._config, data=data)).to(self.device)

        # How full the balls are decides the time, so the clip is of a figure and not of noise.
        video = clean_recording(perform(1, 1, 1), Sensor())
        clip = data.make_preprocessor().clips.random_clip(video, 1, np.random.default_rng(0))
        clips = clip[None].to(self.device)

        seconds = []
        for _ in range(1 + TIMINGS):  # the first one compiles the kernels
            start = time.perf_counter()
            task(clips).cpu()
            seconds.append(time.perf_counter() - start)
        return 1000 * statistics.median(seconds[1:])


def plan_costs(table: Table, user: User) -> list[tuple[str, Costs]]:
    """Return the name of each row in a table of costs, with its model. Nothing is counted yet."""
    unknown = set(table.measures_of(table.columns).values()) - set(MEASURES)
    if unknown:
        raise InputError(f"no cost is called {min(unknown)}. Use {', '.join(MEASURES)}")

    lines = {name: rank_run(name, line, user, Recipe()) for name, line in table.models.items()}
    require_reached(list(lines.values()))
    runs = [line.experiment.plan(name, Path(name)) for name, line in lines.items()]
    require_settings_read(runs)
    return [(row_name(run.name, lines[run.name].users_backbone), Costs(run.config)) for run in runs]


@explaining_kernels()
def count_costs(
    table: Table, columns: Sequence[str], models: Sequence[tuple[str, Costs]], user: User
) -> ResultsTable:
    """Return these columns of a table of costs, for the `models` that `plan_costs` gave."""
    measures = table.measures_of(columns)
    cells = []
    for method, costs in models:
        log.info("Measuring %s", method)
        for column, measure in measures.items():
            cells.append(Cell(method, "measured", column, costs.measure(measure)))

    legend = ["Multiply-adds are those of one clip's matrix products, with every ball full."]
    if "milliseconds" in measures.values():
        machines = dict.fromkeys(describe_hardware(hardware(costs.device)) for _, costs in models)
        legend.append(
            f"Times are for one clip of {TIMED_FRAMES} frames, from points to logits with the "
            f"sampling included, in float32 on {' or '.join(machines)}."
        )
    return table.filled(columns, cells, legend + describe_changes(user.arguments))


def _untrained_task(config: RunConfig) -> Task:
    return make_task(config, make_data(config), start=False).eval()


def _size_of(module: nn.Module, counter: FlopCounterMode) -> Size:
    parameters = sum(parameter.numel() for parameter in module.parameters())
    return Size(parameters / 1e6, counter.get_total_flops() / 2e9)
