"""Training a stage in its run folder and scoring it once, alone or as part of a chain."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback

from datamodules import plugins
from datamodules.errors import InputError, some
from datamodules.module import ActionDataModule
from datamodules.selection import Selection
from lightning_app.callbacks import LastCheckpoint, MetricsFile
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.resolution import RunConfig
from lightning_app.config.settings import SelfTrainingSettings, TaskSettings
from lightning_app.memory import remember_shapes
from lightning_app.network.building import encoder_name
from lightning_app.run import scoring
from lightning_app.run.assembly import make_data, make_task
from lightning_app.run.devices import describe_devices
from lightning_app.run.folder import RunFolder
from lightning_app.run.processes import Processes, once_ready
from lightning_app.run.result import Result, describe_result
from lightning_app.run.sameness import RecordingSet, require_unchanged, resumable_checkpoint
from lightning_app.run.trainer import explaining_failures
from lightning_app.scores import Scores
from lightning_app.tasks import preflight
from lightning_app.tasks.task import AS_PUBLISHED, Task

log = logging.getLogger(__name__)


@dataclass
class Training:
    """The training of one stage.

    Attributes:
        config: It must be `completed`.
        checkpoint_seconds: The longest time between two checkpoints, if not the default.
        wait: Whether to wait for another run that holds the folder, and not to refuse.
        make_logger: Makes a further logger. The first rank calls it once the run is sure to begin.
    """

    config: RunConfig
    folder: RunFolder
    checkpoint_seconds: float | None = None
    wait: bool = False
    make_logger: Callable[[], Any] | None = None

    def run(self, processes: Processes) -> Result:
        """Train, or continue training, and score once. A finished run is left alone."""
        config, folder, data = self.config, self.folder, make_data(self.config)
        if config.data.modality == "skeleton":
            remember_shapes()
        metrics, last = MetricsFile(folder.metrics), LastCheckpoint(folder.checkpoint)
        if self.checkpoint_seconds is not None:
            last.every_seconds = self.checkpoint_seconds
        settings = self._trainer_settings()
        trainer = processes.trainer(settings, config.data.modality, folder.path, [metrics, last])

        with ExitStack() as stack:
            if trainer.is_global_zero and not folder.result.exists():
                stack.enter_context(folder.held(self.wait))
                last.before_saving = folder.confirm_lock
            resumed = resumable_checkpoint(folder, config)
            if folder.result.exists():
                return self._earlier_result(data)

            task = self._new_task(trainer, data, resumed)
            once_ready(trainer, lambda: self._preflight(trainer, task, data, resumed))
            if trainer.is_global_zero:
                stack.enter_context(folder.begun(config.to_stored(), plugins.sources()))
                self._add_recorders(trainer, data)

            checkpoint = resumed.path if resumed else None
            with explaining_failures(trainer):
                trainer.fit(task, data, ckpt_path=checkpoint, weights_only=True)
            return self._score(trainer, task, data, metrics)

    def _trainer_settings(self) -> dict[str, Any]:
        settings = dict(self.config.trainer)
        if not self.config.data.monitored_split:
            # Otherwise some callbacks would wait for a validation that never comes.
            settings["check_val_every_n_epoch"] = 1

        # A run that began in float32 stays so. One in bfloat16 takes what this machine has.
        begun = None if settings["precision"] else self.folder.read_checkpoint()
        if begun and begun.precision == "32-true":
            settings["precision"] = begun.precision
        return settings

    def _earlier_result(self, data: ActionDataModule) -> Result:
        result = self.folder.read_result()
        require_unchanged(self.folder, data)
        log.info("%s is already finished.", self.folder.path)
        return result

    def _new_task(
        self, trainer: Trainer, data: ActionDataModule, resumed: Checkpoint | None
    ) -> Task:
        config = self.config
        kernels = getattr(getattr(config.model, "encoder", None), "kernels", None)
        log.info("On %s.", describe_devices(trainer, kernels, data.workers_under(trainer)))

        seed_everything(config.seed, verbose=False)
        task = make_task(config, data, start=resumed is None)
        if resumed:  # the Trainer restores the rest, but `_preflight` comes before that
            task.provenance = resumed.provenance
        preflight.require_imported_losses(config.model, task)
        return task

    def _preflight(
        self, trainer: Trainer, task: Task, data: ActionDataModule, resumed: Checkpoint | None
    ) -> None:
        """Build the cache, refuse what the run would refuse later, and say what will be trained."""
        config, selection = self.config, data.select(task.needs)
        selection.require_recordings("train")

        # A user's own recordings can be pretrained on with no labels at all, and so with no score.
        is_custom = config.data.dataset.is_custom
        if task.needs.labels or not is_custom or config.data.monitored_split:
            selection.require_recordings(config.data.scored_split)
        if resumed:
            fingerprint, files = resumed.provenance.fingerprint, self.folder.read_files()
            begun = RecordingSet(self.folder.path, fingerprint, files)
            begun.require_same(RecordingSet.of_selection(selection), same_split=True)
        task.preflight(selection, trainer.world_size)
        if (
            config.data.monitored_split == "test"
            and config.trainer["limit_val_batches"] is not None
        ):
            raise InputError(
                "--data.as_published needs whole scorings. Remove --trainer.limit_val_batches"
            )

        scoring.warn_of_left_out(selection)
        if is_custom and not resumed:
            for warning in selection.warnings():
                log.warning("Warning: %s.", warning)
        self._announce(selection, resumed)
        if new := [data.classes[label] for label in task.new_classes]:
            log.info("New classes: %s. The head keeps what it has learned of the rest.", some(new))

    def _announce(self, selection: Selection, resumed: Checkpoint | None) -> None:
        stage, model = self.config.stage, self.config.model
        doing = f"Continuing from step {resumed.steps}" if resumed else "Training"
        count = len(selection.trained_on())
        log.info("%s: %s on %d recordings, in %s", doing, stage.name, count, self.folder.path)
        for sentence in _about_unlabelled(selection, model):
            log.info("%s", sentence)
        if selection.needs.labels and selection.shows_groups:
            log.info("A class shows several people, so the model labels everyone in view together.")
        log.info("The encoder is %s.", encoder_name(stage.modality, model.backbone))
        if model.weights and not resumed and not Path(model.weights).exists():
            advice = "`--model.weights null` trains from scratch"
            log.info("Starting from the shipped model %s. %s.", model.weights, advice)

    def _add_recorders(self, trainer: Trainer, data: ActionDataModule) -> None:
        """Have the first rank write the checksums of the data's files, and log to W&B if asked."""

        def write_checksums(*_: Any) -> None:
            self.folder.write_files(data.catalogue.files)

        trainer.callbacks.insert(0, LambdaCallback(on_fit_start=write_checksums))  # type: ignore[attr-defined]
        if self.make_logger:
            trainer.loggers.append(self.make_logger())

    def _score(
        self, trainer: Trainer, task: Task, data: ActionDataModule, metrics: MetricsFile
    ) -> Result:
        """Score the trained task, and write the files that finish the run."""
        planned = trainer.estimated_stepping_batches
        if trainer.global_step < planned:
            log.warning("Stopped at step %d of a schedule of %d.", trainer.global_step, planned)

        selection, split = data.select(task.needs), self.config.data.scored_split
        result: Result = {"accuracy": None, "correct": 0, "recordings": 0}
        if scoring.can_score(selection, split):
            result = scoring.score(trainer, task, data, split)
        result |= scoring.metadata(trainer, self.config, selection, split)
        result |= {"steps": trainer.global_step, "seconds": metrics.seconds}
        result["precision"] = trainer.precision
        if guessed := selection.guessed():
            counts = dict(zip(data.classes, task.guesses.counts(data.num_classes), strict=True))
            result["self_training"] = {"unlabelled": len(guessed), "guessed": counts}
        if self.config.data.monitored_split == "test" and isinstance(task.scores, Scores):
            result |= _as_published(task.scores, metrics.rows)
        scoring.save_result(trainer, self.folder, task, selection, result)

        for logger in trainer.loggers:
            if task.scores and hasattr(logger, "log_figures"):
                logger.log_figures(self.folder)
        # Each rank names a new folder by its own clock, and the first rank's name holds.
        self.folder = RunFolder(trainer.strategy.broadcast(self.folder.path))
        return result


def require_validation(config: RunConfig) -> None:
    """Refuse a sweep's trial that would be scored on the test split."""
    if not config.data.val_subjects:
        raise InputError("a sweep never scores the test split. Give it --data.val_subjects")


def _about_unlabelled(selection: Selection, model: TaskSettings) -> Iterator[str]:
    """Yield the sentences that say what a run does with the recordings that have no label."""
    if count := len(selection.unlabelled()):
        if not selection.needs.labels:
            yield f"Unlabelled recordings: {count} of those. Pretraining needs no labels."
        elif selection.guessed():
            yield (
                f"Unlabelled recordings: {count} of those. Self-training guesses their labels, "
                "and `--model.self_training false` ignores them."
            )
        elif isinstance(model, SelfTrainingSettings):
            advice = "`--model.self_training true` learns from them"
            yield f"Unlabelled recordings: ignoring {count}. {advice}."
        else:
            yield f"Unlabelled recordings: ignoring {count}, as this stage learns only from labels."

    held_out = [r for r in selection.catalogue.recordings if r.split != "train" and r.label < 0]
    if held_out:
        yield f"Unlabelled recordings that are held out, and so not used: {len(held_out)}."


def _as_published(final: Scores, epochs: list[dict[str, float]]) -> Result:
    """Return the best of the test scorings during a run. The `final` one replaces the last."""
    final_correct, recordings = final.as_published()
    if not recordings:
        return {}

    earlier = [row[AS_PUBLISHED] for row in epochs[:-1] if AS_PUBLISHED in row]
    correct = [final_correct, *(round(accuracy * recordings) for accuracy in earlier)]
    best = {"accuracy": max(correct) / recordings, "recordings": recordings}
    return {"as_published": best | {"scorings": len(correct)}}


def run_chain(
    plan: Callable[[Path], list[Training]], top: RunFolder, processes: Processes, wait: bool
) -> Result:
    """Train the stages in order, and copy the last one's result to the chain's folder.

    Args:
        plan: Returns the stages for a chain in a given folder.
        wait: Whether to wait for another run that holds the folder, and not to refuse.
    """
    stages = plan(top.path)  # so that every stage's settings are checked before any stage trains
    first = stages[0].config
    processes.trainer(first.trainer, first.data.modality)  # only a Trainer knows the rank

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
