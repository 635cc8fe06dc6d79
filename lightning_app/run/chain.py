"""Training several stages in one folder, each from the weights of the one before."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from datamodules.errors import InputError
from lightning_app.run.fit import Training
from lightning_app.run.folder import RunFolder
from lightning_app.run.processes import Processes
from lightning_app.run.result import Result, describe_result
from lightning_app.run.sameness import resumable_checkpoint

log = logging.getLogger(__name__)


def run_chain(
    plan: Callable[[Path], list[Training]], top: RunFolder, processes: Processes, wait: bool
) -> Result:
    """Train the stages in order, and copy the last one's result to the chain's folder.

    Args:
        plan: Returns the stages for a chain in a given folder.
        wait: Whether to wait for another run that holds the folder, and not to refuse.
    """
    stages = plan(top.path)  # so that every stage's settings are checked before any stage trains
    processes.trainer(stages[0].config.trainer)  # only a Trainer knows this process's rank

    with ExitStack() as stack:
        if processes.is_first and not top.result.exists():
            stack.enter_context(top.held(wait))
        _require_same_chain(top, stages)

        for number in range(len(stages)):
            stage = stages[number]
            result = stage.run(processes)
            if stage.folder.path.parent != top.path:  # the first rank has named the folder
                stages = plan(stage.folder.path.parent)
            if number + 1 < len(stages):
                log.info("%s", describe_result(result))

        if processes.is_first and not _has_same_result(top, stage.folder):
            top.write_result(result)
    return result


def _require_same_chain(top: RunFolder, stages: Sequence[Training]) -> None:
    """Refuse a folder that holds anything but these stages."""
    if top.checkpoint.exists():
        raise InputError(f"--run_dir {top.path} holds a single run. Choose another")
    if others := set(top.stages) - {stage.folder.path for stage in stages}:
        raise InputError(f"--run_dir {top.path} holds another chain, with {min(others).name}")
    if not top.stages:
        top.require_absent(top.result)
    for stage in stages:
        resumable_checkpoint(stage.folder, stage.config)


def _has_same_result(top: RunFolder, last: RunFolder) -> bool:
    return top.result.exists() and top.result.read_bytes() == last.result.read_bytes()
