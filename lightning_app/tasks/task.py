"""The one LightningModule. It holds a network, an objective and a scorer, and runs the loops."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import move_data_to_device
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import MeanMetric, Metric

from datamodules.batches import Batch
from datamodules.errors import InputError
from datamodules.local_batch import all_reduce
from datamodules.migrate import read_seen
from datamodules.module import global_seed
from datamodules.selection import Needs, Selection
from datamodules.settings import DataSettings
from datamodules.validation import to_plain
from lightning_app.checkpoint import Checkpoint, Provenance, require_intact
from lightning_app.config.settings import HeadSettings, TaskSettings
from lightning_app.config.sources import python_source
from lightning_app.config.stages import Stage
from lightning_app.errors import AllRanksError
from lightning_app.migrate import CHECKPOINT_FORMAT, KEY, migrate_checkpoint
from lightning_app.network.building import ClipShape, build_network, missing_for_network
from lightning_app.network.calibration import Calibration
from lightning_app.network.classifier import Network
from lightning_app.scores import MAY_SHARE_PEOPLE, SAME_PEOPLE, DetectionScores, Scores
from lightning_app.tasks import loaders, plain_batches, preflight
from lightning_app.tasks.arguments import (
    argument_sources,
    folder_defaults,
    settings_from,
    stored_arguments,
)
from lightning_app.tasks.calibrating import calibrate_after_fit
from lightning_app.tasks.objectives import LossTerm, Objective, Progress
from lightning_app.tasks.scorers import (
    NOT_FINITE,
    Scorer,
    calibrated,
    predict_recordings,
    without_reduced_precision,
)
from lightning_app.tasks.self_training import Guesses
from lightning_app.tasks.training_setup import (
    fit_encoder_statistics,
    fit_head_statistics,
    make_scheduled_optimiser,
    start_new_classes,
)
from lightning_app.transfer import (
    StartingWeights,
    Target,
    differences_in_meaning,
    load_exactly,
    require_same_encoder,
)
from motion_pde.ops.norm import BatchNorm

AS_PUBLISHED = "as_published/accuracy"
# A compact checkpoint has no solver, and a user's loss is built only if it has been imported.
OPTIONAL_PARTS = ("solver.", "user_term.", "user_objective.")
NOTHING_TO_GUESS = (
    "this loader leaves out the unlabelled recordings that self_training learns from. Pass the "
    "DataModule itself, or ask it for the loader with needs=task.needs"
)

log = logging.getLogger(__name__)


class Task(LightningModule):
    """A network that is trained by an objective, and scored by a scorer.

    The three are built as soon as the number of classes and the clips' shape are known: in the
    constructor, or else when a Trainer brings the data to `bind`.

    Attributes:
        settings: The task's arguments, validated and frozen.
        provenance: What the weights have been trained on so far.
        guesses: With self-training, the labels that the network has given unlabelled recordings.
        scores: The outcome of the latest validation or test.
        planned_steps: The length of the schedule, which is inf until training begins.
    """

    stage: ClassVar[Stage]
    default_arguments: ClassVar[Mapping[str, Any]]

    network: Network
    objective: Objective
    scorer: Scorer

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        clip_shape: ClipShape | None = None,
        settings: TaskSettings | None = None,
        **arguments: Any,
    ) -> None:
        """Make a task. Its other arguments are the `--model.*` flags of its stage.

        Args:
            num_classes: How many classes there are. By default the DataModule's.
            clip_shape: The frames in a clip, and the points or joints in a frame. By default the
                DataModule's. Motion PointNet takes clips of any shape.
        """
        super().__init__()
        # A command passes `settings` that it has resolved already, in place of arguments.
        self._sources = [] if settings else argument_sources(arguments, self.default_arguments)
        self.settings: Any = settings or settings_from(self._sources, self.stage)
        self.num_classes = num_classes
        self.clip_shape = (clip_shape[0], clip_shape[1]) if clip_shape else None
        self.save_hyperparameters(self._arguments())

        self.provenance = Provenance()
        self.guesses = Guesses()
        self.scores: Scores | DetectionScores | None = None
        self.train_metrics: dict[str, Metric] = {}  # the means of this epoch
        self._is_untrained, self._was_saved_untrained = True, False
        self._start: StartingWeights | None = None
        self._trained_on: Selection | None = None  # during `fit`
        self.planned_steps = math.inf
        self._warnings: set[str] = set()

        if not missing_for_network(self.settings, self.num_classes, self.clip_shape):
            self._build(data=None)

    # What a public task chooses

    def make_objective(self) -> Objective:
        """Return the objective, for `self.settings` and the new `self.network`."""
        raise NotImplementedError

    def make_scorer(self) -> Scorer:
        raise NotImplementedError

    @property
    def stage_name(self) -> str:
        """The stage that a checkpoint of this task names."""
        return self.stage.name

    # Building

    def forward(self, clips: Tensor) -> Tensor:
        """Return the logits (batch, classes) of `clips` (batch, time, points or joints, 3).

        A task for pretraining returns their features (batch, d).
        """
        self._require_built()
        return self.network(clips) if self._has_head else self.network.embed({"clips": clips})

    @property
    def needs(self) -> Needs:
        """What the task asks of a DataModule. The loaders read this."""
        durations = (self.provenance.data or {}).get("durations")
        seen = tuple(map(read_seen, self.provenance.seen))
        return Needs(
            labels=self._has_head,
            seen=seen,
            durations=durations and tuple(durations),
            relates_people=self._is_built and self.network.relates_people,
            guesses=getattr(self.settings, "self_training", False),
        )

    @property
    def new_classes(self) -> list[int]:
        """If the starting weights know some of the classes, the labels of the others."""
        return self._start.new_classes if self._start else []

    def bind(self, data: DataSettings) -> None:
        """Refuse data that does not fit, and take from it what the arguments left open."""
        preflight.require_matching_data(self.settings, data, self.num_classes, self.clip_shape)
        self.num_classes = len(data.dataset.classes)
        self.clip_shape = self.clip_shape or data.clip_shape

        if not self._is_built:
            if data.dataset.is_custom and self._sources:
                sources = [*self._sources, *folder_defaults(data.modality)]
                if self.lr != self.settings.lr:
                    sources.append(python_source({"model.lr": self.lr}))
                self.settings = settings_from(sources, self.stage)
                self.hparams.update(self._arguments())
            self._build(data)
        elif self._start and self._is_untrained:
            self._warn(self._start.refit(self.network, self.objective.parts(), self._target(data)))
        self.hparams.update(num_classes=self.num_classes, clip_shape=list(self.clip_shape))

    def restore(self, checkpoint: Checkpoint, data: DataSettings) -> None:
        """Take a checkpoint's weights, to score them on `data` and not to train them."""
        learner = getattr(self, "learner", None)
        load_exactly(checkpoint, self.network, self._target(data), learner)
        stored = checkpoint.provenance
        self.provenance = Provenance(
            seen=stored.seen, fingerprint=stored.fingerprint, calibration=stored.calibration
        )
        # The profile counts the joints in the order in which they were learned.
        if stored.dataset.get("layout") == getattr(data.dataset, "layout", None):
            self.provenance.profile = stored.profile
        self._is_untrained = False
        self.eval().requires_grad_(False)

    def configure_callbacks(self) -> list[Callback]:
        """Bind the task to the DataModule, or to the one whose loader it is given.

        This is the first hook that has the data. `configure_model` would be too late, because
        callbacks such as `BaseFinetuning` need the network in their own `setup`.
        """
        if data := loaders.given_settings(self.trainer):
            if not self._is_built and preflight.spawns(self.trainer):
                raise InputError("a strategy that spawns needs num_classes and clip_shape given")
            self.bind(data)
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        if not any(isinstance(callback, _AdaptFirst) for callback in callbacks):
            callbacks.insert(0, _AdaptFirst())  # one that is returned would come after the user's
        return []

    def setup(self, stage: str) -> None:
        preflight.require_supported_trainer(self.trainer)
        has_data = loaders.given_settings(self.trainer) is not None
        if self.settings.is_detector and (stage == "predict" or not has_data):
            raise InputError("a detector is trained and scored with a DataModule. See Model.detect")
        self._require_built()
        if stage == "fit":
            preflight.require_imported_losses(self.settings, self)
            self._adapt_to_recordings()  # in case a subclass has replaced `configure_callbacks`
        self.trainer.precision_plugin.convert_module(self)  # or float64 would resume as float32

    def _adapt_to_recordings(self) -> None:
        """Fit the network to groups and to mirror pairs, once there is a cache to tell of them.

        A loader that was made beforehand has settled whether its clips are for relating people.
        """
        selection = loaders.given_selection(self.trainer, self.needs)
        if selection is None:
            return
        is_settled = not loaders.is_given_datamodule(self.trainer)
        can_relate = selection.needs.relates_people or not is_settled
        self.network.adapt_to(groups=can_relate and selection.shows_groups)

        data = selection.settings
        wanted = data.mirror and data.modality == "point_cloud" and self._has_head
        self.network.look_at_both_images(wanted, selection.examples.paired_labels if wanted else ())

    def _build(self, data: DataSettings | None) -> None:
        self.network = build_network(self.settings, self.num_classes, self.clip_shape)
        self.objective = self.make_objective()
        self.loss_term = LossTerm(self.settings)
        self.scorer = self.make_scorer()
        for name, module in (self.objective.parts() | self.loss_term.parts()).items():
            self.add_module(name, module)

        if self.settings.weights:
            start = self._start = StartingWeights(Checkpoint.read(Path(self.settings.weights)))
            self.provenance = start.provenance()
            self._warn(start.load(self.network, self.objective.parts(), self._target(data)))

    # Training

    @property
    def lr(self) -> float:
        """The peak learning rate. It alone may be set after construction, as the Tuner does."""
        return self.hparams["lr"]

    @lr.setter
    def lr(self, value: float) -> None:
        self.hparams["lr"] = value

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the `loss` of a training batch, and whatever else is logged."""
        losses = self.objective.losses(self.network, self.guesses.added_to(batch), self._progress)
        return self.loss_term.added_to(losses, self.network, batch)

    def preflight(self, selection: Selection, world_size: int) -> None:
        """Refuse recordings that the task cannot train on. A command asks before `fit` does."""
        preflight.require_trainable(self.settings, self.needs.seen, selection, world_size)
        self._warn(self.objective.prepare_for(selection.settings))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        self.settings = replace(self.settings, lr=self.lr)
        return make_scheduled_optimiser(self.settings, self.parameters(), self.trainer)

    def on_fit_start(self) -> None:
        if any(isinstance(module, nn.SyncBatchNorm) for module in self.modules()):
            raise InputError(
                "leave sync_batchnorm off: motion_pde.BatchNorm spans the ranks itself"
            )
        self._span_ranks(self.trainer.world_size > 1)
        if self.trainer.world_size > 1:
            # Lightning sets DDP up on a CUDA stream of its own, and PyTorch warns of that.
            torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)

        self._accept_training_loader()
        self._fit_statistics()  # a run of no steps never reaches `on_train_start`

    def on_train_start(self) -> None:
        self.planned_steps = self.trainer.estimated_stepping_batches
        self.provenance.calibration = None  # which was that of the weights so far
        self._fit_statistics()  # the Tuner's trials come here without `on_fit_start`

    def on_train_epoch_start(self) -> None:
        if self.trainer.reload_dataloaders_every_n_epochs:  # type: ignore[attr-defined]
            self._accept_training_loader()
        self.train_metrics = {}
        self.objective.start_epoch()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        loaders.require_traceable(batch, self.trainer.train_dataloader)
        self.guesses.renew(self.network, self.trainer, self._progress)

        # Dropout and masking then depend on the step, and not on the rank or the last resumption.
        entropy = [global_seed(), self.global_step, batch_idx]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        rank, world_size = self.trainer.global_rank, self.trainer.world_size
        values = self.losses(plain_batches.for_training(batch, rank, world_size))

        for name, value in values.items():
            self._train_metric(name).update(value.detach())
        for name, metric in self.train_metrics.items():
            key, in_bar = f"train/{name}", name == "loss"
            self.log(key, metric, in_bar, on_step=False, on_epoch=True, metric_attribute=key)
        self.log("train/loss_step", values["loss"].detach(), on_step=True, on_epoch=False)
        return values["loss"]

    def on_before_optimizer_step(self, optimizer: object) -> None:
        for parameter in self.objective.idle_parameters(self._progress):
            parameter.grad = None  # so that weight decay leaves it alone

    def on_train_batch_end(self, *_: Any) -> None:
        # This is logged with the last batch, so that callbacks find it at the end of the epoch.
        if self.trainer.is_last_batch or self.global_step >= self.planned_steps:
            summary = self.objective.epoch_summary(self._progress) | self.guesses.summary()
            self._log_agreed({f"train/{name}": value for name, value in summary.items()})

    def on_fit_end(self) -> None:
        self._span_ranks(False)
        selection, self._trained_on = self._trained_on, None
        if selection and self._has_head and not self.settings.is_detector:
            self.provenance.calibration = calibrate_after_fit(self.network, selection, self.trainer)

    def _accept_training_loader(self) -> None:
        """Check the recordings of a DataModule's training loader, and note that they are seen."""
        batches = loaders.trained_batches(self.trainer)
        self._trained_on = None if batches is None else batches.selection
        if batches is not None:
            self._require_matching(batches.selection)
            self.preflight(batches.selection, self.trainer.world_size)
            self._note_training_on(batches.selection)

        guessed_in = batches.selection if batches is not None and self.needs.guesses else None
        self.guesses.prepare_for(guessed_in, self.device)
        if guessed_in and guessed_in.unlabelled() and not guessed_in.guessed():
            self._warn([NOTHING_TO_GUESS])

    def _note_training_on(self, selection: Selection) -> None:
        """Record in the provenance which recordings the weights are about to see."""
        provenance, data = self.provenance, selection.settings
        provenance.data = to_plain(data) | {"root": data.root and str(data.location.absolute())}
        provenance.fingerprint = selection.catalogue.fingerprint
        provenance.profile = selection.profile()
        provenance.groups = selection.shows_groups
        provenance.seed = global_seed()
        seen = selection.seen().to_plain()
        if seen not in provenance.seen:
            provenance.seen.append(seen)

    def _fit_statistics(self) -> None:
        if not self._is_untrained:
            return
        if self._start is None or self._start.has_new_joints:
            fit_encoder_statistics(self.network, self.trainer)
        if self.settings.is_probe:
            self._require_steps_for_probe()
            fit_head_statistics(self.network, self.trainer)
        if self.new_classes and not self.settings.is_detector:  # whose recordings have many labels
            start_new_classes(self.network, self.new_classes, self.trainer)
        self._is_untrained = False

    def _require_steps_for_probe(self) -> None:
        """Refuse to replace a trained probe's head by one that is never trained."""
        has_no_steps = 0 in (self.trainer.max_epochs, self.trainer.max_steps)
        if has_no_steps and self._start and self._start.checkpoint.stage == "probe":
            raise InputError(
                f"a probe does not take the head of {self.settings.weights}, so with no steps it "
                "would know nothing. Leave out --trainer.max_epochs 0, to train its head again"
            )

    def _train_metric(self, name: str) -> Metric:
        if name not in self.train_metrics:
            # By default a NaN would be dropped, and looking for one waits for the device.
            self.train_metrics[name] = MeanMetric(nan_strategy="disable", sync_on_compute=False)
        metric = self.train_metrics[name]
        return metric if metric.device == self.device else metric.to(self.device)

    def _span_ranks(self, spanning: bool) -> None:
        """Make batch statistics those of all ranks' clips, or of this process's own again."""
        for module in self.modules():
            if isinstance(module, BatchNorm):
                module.sum_over_processes = all_reduce if spanning else None

    # Scoring and prediction

    def on_validation_start(self) -> None:
        self.scorer.start(distributed=self.trainer.world_size > 1)
        self._scored_clips = 0

        batches = loaders.scored_batches(self.trainer)
        if batches is not None:
            selection = batches.selection
            self._require_matching(selection)
            preflight.require_scorable(self.settings, self.provenance, selection)
            selection.require_unseen(batches.split, self.needs.seen)
            if self.provenance.fingerprint not in (None, selection.catalogue.fingerprint):
                selection.require_joint_order(batches.split, self.provenance.profile)
            self._warn(preflight.clip_warnings(self.provenance, selection.settings))

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        if dataloader_idx:
            raise InputError("a task scores one loader at a time")
        loader = loaders.scoring_loader(self.trainer)
        loaders.require_traceable(batch, loader)
        batch = plain_batches.for_scoring(batch, loader, self._scored_clips, self.trainer)
        if "split" not in batch and self._has_head:
            plain_batches.require_labels(batch["labels"], self.num_classes or 0)

        self._scored_clips += len(batch["labels"])
        with without_reduced_precision(self.device):
            self.scorer.update(self.network, batch)

    def on_validation_epoch_end(self) -> None:
        scores, batches = self._finish_scoring(), loaders.scored_batches(self.trainer)
        if isinstance(scores, Scores) and batches is not None and batches.split == "test":
            # During training, the test split is only ever scored as the literature does it.
            correct, recordings = scores.as_published()
            self._log_agreed({AS_PUBLISHED: correct / recordings} if recordings else {})
        elif scores:
            self._log_scores("val", scores)

    on_test_start, test_step = on_validation_start, validation_step

    def on_test_epoch_end(self) -> None:
        if scores := self._finish_scoring():
            self._log_scores("test", scores)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        """Return what `forward` does for plain clips, and a dict for a DataModule's recordings."""
        batch = plain_batches.as_dict(batch)
        if "batches" not in batch:
            return self(batch["clips"])

        batches = loaders.predicted_batches(self.trainer)
        if batches is not None:
            preflight.require_same_joints(self.provenance, batches.selection.settings)
            self._warn(preflight.clip_warnings(self.provenance, batches.selection.settings))
        with without_reduced_precision(self.device):
            return predict_recordings(self.network, self.calibration, batch)

    def _finish_scoring(self) -> Scores | DetectionScores | None:
        if not self._scored_clips or self.trainer.sanity_checking:
            return None

        batches = loaders.scored_batches(self.trainer)
        selection = None if batches is None else batches.selection
        is_fitting = self.trainer.state.fn == "fit"
        scores = self.scorer.finish(self.network, selection, self._progress)
        if scores is None and not self.trainer.fast_dev_run:  # type: ignore[attr-defined]
            raise AllRanksError(
                "the limit on the batches leaves only references, and none to score"
            )
        if isinstance(scores, Scores) and not (is_fitting or scores.probabilities.isfinite().all()):
            raise AllRanksError(NOT_FINITE)
        if isinstance(scores, Scores) and self._has_head and not is_fitting:
            scores = calibrated(scores, self.calibration, selection)
        self.scores = scores
        return scores

    def _log_scores(self, split: str, scores: Scores | DetectionScores) -> None:
        summary = scores.summary().items()
        self._log_agreed(
            {f"{split}/{key}": each for key, each in summary if isinstance(each, float)}
        )

        batches = loaders.scored_batches(self.trainer)
        if batches is None or self.trainer.state.fn == "fit":
            return
        if batches.selection.may_share_people(batches.split, self.needs.seen):
            self._log_agreed({f"{split}/{MAY_SHARE_PEOPLE}": 1.0})
            if self.trainer.is_global_zero:
                log.warning("%s, which flatters the %s score.", SAME_PEOPLE, split)

    def _log_agreed(self, values: Mapping[str, float]) -> None:
        """Log values that every rank has alike."""
        self.log_dict(values, on_step=False, on_epoch=True, sync_dist=True, reduce_fx="max")

    # Checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"].pop(KEY, None)
        checkpoint["hyper_parameters"] = dict(self.hparams) | self._arguments()
        trainer = self._attached_trainer  # a task that was trained in forked processes has none
        checkpoint[KEY] = {
            "format": CHECKPOINT_FORMAT,
            "modality": self.settings.modality,
            "stage": self.stage_name,
            "task": type(self).__name__,
            "precision": trainer.precision if trainer else None,
            "provenance": asdict(self.provenance),
            "is_new": self._is_untrained,  # Lightning's Tuner saves and restores before training
            "train_metrics": {name: each.metric_state for name, each in self.train_metrics.items()},
            "guesses": self.guesses.state(),
            **self.objective.epoch_state(),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trainer = self._attached_trainer
        path = Path((trainer and trainer.ckpt_path) or "the checkpoint")
        if path.is_file():
            require_intact(path, path)
        migrate_checkpoint(checkpoint, path)

        stored, ours = Checkpoint(path, checkpoint), checkpoint[KEY]
        if trainer:
            require_same_encoder(stored, self.settings)
            if differences := differences_in_meaning(stored, self._target(None)):
                raise InputError(differences[0])

        self.provenance, self._was_saved_untrained = stored.provenance, ours.get("is_new", False)
        self.objective.load_epoch_state(ours)
        self.guesses = Guesses(**ours.get("guesses", {}))
        self.train_metrics = {}
        for name, state in ours.get("train_metrics", {}).items():
            self._train_metric(name).merge_state(move_data_to_device(state, self.device))
        checkpoint["state_dict"] = _with_optional_parts_of(self.state_dict(), stored.state)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        state, trainer = super().state_dict(*args, **kwargs), self._attached_trainer
        if trainer and preflight.spawns(trainer) and trainer.state.finished:
            # A spawned process hands nothing but this back to its parent.
            state[KEY] = asdict(self.provenance)
        return state

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        self._is_untrained, self._was_saved_untrained = self._was_saved_untrained, False
        if KEY in state_dict:
            self.provenance = Provenance(**state_dict.pop(KEY))
        return super().load_state_dict(state_dict, *args, **kwargs)

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: Any,
        map_location: str | torch.device | None = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        **changes: Any,
    ) -> Self:
        """Open a checkpoint of any release, or the shipped model `msr`.

        The file's checksums are checked, and its code is never run, whatever `weights_only` says.

        Args:
            map_location: The device to put the task on. By default the CPU.
            changes: Arguments that replace the stored ones.
        """
        checkpoint = Checkpoint.read(checkpoint_path)
        task = cls(**stored_arguments(cls, checkpoint, changes))
        task.on_load_checkpoint(checkpoint.content)
        task.load_state_dict(checkpoint.content["state_dict"], strict=strict is not False)
        return task.to(map_location or "cpu")

    # What the methods above share

    @property
    def _has_head(self) -> bool:
        return isinstance(self.settings, HeadSettings)

    @property
    def calibration(self) -> Calibration:
        """What `fit` has measured on the training recordings, or else the defaults."""
        return Calibration.from_stored(self.provenance.calibration, self.network)

    @property
    def _is_built(self) -> bool:
        return hasattr(self, "network")

    @property
    def _progress(self) -> Progress:
        return Progress(self.global_step, self.planned_steps)

    @property
    def _attached_trainer(self) -> Trainer | None:
        try:
            return self.trainer
        except RuntimeError:
            return None

    def _require_matching(self, selection: Selection) -> None:
        """Refuse a loader whose data does not fit. `bind` has seen only the call's first one."""
        sizes = self.num_classes, self.clip_shape
        preflight.require_matching_data(self.settings, selection.settings, *sizes)
        if selection.needs.relates_people != self.network.relates_people:
            raise InputError(
                "this loader was made for a network that sees groups in another way. Pass the "
                "DataModule itself, or ask it for the loader with needs=task.needs"
            )

    def _target(self, data: DataSettings | None) -> Target:
        return Target(self.settings, data, self.num_classes)

    def _arguments(self) -> dict[str, Any]:
        """Return all the task's arguments as plain values."""
        sizes = {"num_classes": self.num_classes, "clip_shape": self.clip_shape}
        return to_plain(sizes) | to_plain(self.settings)

    def _require_built(self) -> None:
        if not self._is_built:
            missing = missing_for_network(self.settings, self.num_classes, self.clip_shape)
            needed = " and ".join(missing)
            raise InputError(f"{type(self).__name__} needs {needed}, or a DataModule to tell it")

    def _warn(self, warnings: Iterable[str]) -> None:
        """Log each of these warnings, unless it has been given before."""
        for warning in warnings:
            if warning not in self._warnings:
                self._warnings.add(warning)
                log.warning("Warning: %s.", warning)


class _AdaptFirst(Callback):
    """Gives a task's network all its weights before a callback such as `WeightAveraging` copies it.

    Lightning sets up the DataModule, then the callbacks in their order, and only then the task.
    """

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit" and isinstance(pl_module, Task):
            pl_module._adapt_to_recordings()


def _with_optional_parts_of(own: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored state dict that has exactly the optional parts which the task has."""
    for part in OPTIONAL_PARTS:
        here = {name: tensor for name, tensor in own.items() if name.startswith(part)}
        if bool(here) != any(name.startswith(part) for name in stored):
            stored = {name: tensor for name, tensor in stored.items() if not name.startswith(part)}
            stored |= here
    return stored
