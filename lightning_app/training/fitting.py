"""Training one stage in its run folder: from a `Config` to a result."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback

from datamodules import plugins
from datamodules.errors import InputError
from datamodules.inspection import suspicions
from datamodules.module import ActionDataModule
from lightning_app.callbacks import LastCheckpoint, MetricsFile
from lightning_app.config.resolution import Config
from lightning_app.storage.checkpoints import Checkpoint, read_checkpoint
from lightning_app.storage.run_folder import RunFolder
from lightning_app.storage.weights import encoder_name
from lightning_app.tasks.task import AS_PUBLISHED, Task
from lightning_app.training import scoring
from lightning_app.training.devices import describe_devices
from lightning_app.training.processes import Processes, once_ready
from lightning_app.training.sameness import RecordingSet, require_unchanged
from lightning_app.training.trainer import running

log = logging.getLogger(__name__)


@dataclass
class Run:
    """One stage's training.

    Attributes:
        wait: Whether to wait for another run that has the folder, and not to refuse.
        make_logger: Makes a further logger, on the first rank, once the run is sure to begin.
    """

    config: Config
    folder: RunFolder
    checkpoint_seconds: float | None = None
    wait: bool = False
    make_logger: Callable[[], Any] | None = None

    def check_folder(self) -> Checkpoint | None:
        """Refuse a folder of another experiment. Return the checkpoint to continue from, if any."""
        self.folder.refuse_other_experiment(self.config.stored(), plugins.sources())
        if resumed := self.folder.read_checkpoint():
            self.folder.refuse_other_start(resumed, self.config.weights)
        return resumed

    def train(self, processes: Processes) -> dict[str, Any]:
        """Train, or continue training, and score once. A finished run is left alone."""
        config, folder, data = self.config, self.folder, self.config.make_data()
        self.metrics, last = MetricsFile(folder.metrics), LastCheckpoint(folder.checkpoint)
        if self.checkpoint_seconds is not None:
            last.every_seconds = self.checkpoint_seconds
        settings = config.trainer
        if not data.monitored_split:  # or callbacks would wait for a validation that never comes
            settings = settings | {"check_val_every_n_epoch": 1}
        trainer = processes.trainer(settings, folder.path, [self.metrics, last])
        with ExitStack() as stack:
            if trainer.is_global_zero and not folder.result.exists():
                stack.enter_context(folder.held(self.wait))
                last.before_saving = folder.confirm_lock
            resumed = self.check_folder()
            if folder.result.exists():
                return self._earlier_result(data)
            kernels = config.model["encoder"].get("kernels")
            log.info("On %s.", describe_devices(trainer, kernels, data.workers_under(trainer)))
            seed_everything(config.seed_everything, verbose=False)
            task = config.make_task(data, None if resumed else config.weights)
            task.require_imports()
            once_ready(trainer, lambda: self._check_data(trainer, task, data, resumed))
            if trainer.is_global_zero:
                stack.enter_context(folder.begun(config.stored(), plugins.sources()))
                note = LambdaCallback(
                    on_fit_start=lambda *_: folder.write_files(data.catalogue.files)
                )
                trainer.callbacks.insert(0, note)  # type: ignore[attr-defined]
                if self.make_logger:
                    trainer.loggers.append(self.make_logger())
            return self._fit_and_score(trainer, task, data, resumed)

    def _earlier_result(self, data: ActionDataModule) -> dict[str, Any]:
        result = self.folder.read_result()
        require_unchanged(self.folder, data)
        log.info("%s is already finished.", self.folder.path)
        return result

    def _check_data(
        self, trainer: Trainer, task: Task, data: ActionDataModule, resumed: Checkpoint | None
    ) -> None:
        # Recordings of one's own can be pretrained on with no labels at all, and so with no score.
        optional = task.self_supervised and data.description.is_own and not data.monitored_split
        start = resumed or (self.config.weights and read_checkpoint(self.config.weights))
        seen = start.provenance.seen if start else []
        data.keep_split(seen)
        scoring.prepare(data, "train", *([] if optional else [data.scored_split]))
        data.check_batch(trainer.world_size)
        if resumed:
            folder = self.folder
            begun = RecordingSet(folder.path, resumed.provenance.fingerprint, folder.read_files())
            begun.require_same(RecordingSet.of_data(data), same_split=True)
        data.check_unseen(seen, data.scored_split)
        if data.monitored_split == "test" and self.config.trainer["limit_val_batches"] is not None:
            raise InputError("--data.as_published needs whole scorings, so no limit_val_batches")
        scoring.warn_of_left_out(data)
        for suspicion in suspicions(data) if data.description.is_own and not resumed else ():
            log.warning("Warning: %s.", suspicion)
        doing = f"Continuing from step {resumed.steps}" if resumed else "Training"
        count, stage = len(data.trained_on()), self.config.stage
        log.info("%s: %s on %d recordings, in %s", doing, stage, count, self.folder.path)
        log.info("The encoder is %s.", encoder_name(task.modality, self.config.model["backbone"]))
        if not resumed and (name := self.config.model["weights"]) and not Path(name).exists():
            advice = "`--config finetune.yaml` without weights trains from scratch"
            log.info("Starting from the shipped model %s. %s.", name, advice)

    def _fit_and_score(
        self, trainer: Trainer, task: Task, data: ActionDataModule, resumed: Checkpoint | None
    ) -> dict[str, Any]:
        with running(trainer):
            trainer.fit(task, data, ckpt_path=resumed.path if resumed else None, weights_only=True)
        if trainer.global_step < (planned := trainer.estimated_stepping_batches):
            log.warning("Stopped at step %d of a schedule of %d.", trainer.global_step, planned)
        result: dict[str, Any] = {"accuracy": None, "correct": 0, "recordings": 0}
        if scoring.can_score(data, split := data.scored_split):
            result = scoring.score(trainer, task, data, split)
        result |= scoring.circumstances(trainer, self.config, data, split)
        result |= {"steps": trainer.global_step, "seconds": self.metrics.seconds}
        result |= {"precision": trainer.precision}
        if data.monitored_split == "test":
            result |= as_published(task, self.metrics.rows)
        scoring.save_result(trainer, self.folder, task, data, result)
        for logger in trainer.loggers if task.scores else ():
            if hasattr(logger, "log_figures"):
                logger.log_figures(self.folder)
        # A folder that is named by the time has the first rank's name.
        self.folder = RunFolder(trainer.strategy.broadcast(self.folder.path))
        return result


def as_published(task: Task, rows: list[dict[str, float]]) -> dict[str, Any]:
    """The best of the test scorings, of which the final one is the last."""
    final, count = task.scores.as_published() if task.scores else (0, 0)
    if not count:
        return {}
    correct = [
        final,
        *(round(row[AS_PUBLISHED] * count) for row in rows[:-1] if AS_PUBLISHED in row),
    ]
    best = {"accuracy": max(correct) / count, "recordings": count, "scorings": len(correct)}
    return {"as_published": best}


def require_validation(config: Config) -> None:
    if not config.data["val_subjects"]:
        raise InputError("a sweep never scores the test split. Give it --data.val_subjects")
