"""What a task minimises: the interface, and the objectives that serve both modalities."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from datamodules import plugins
from datamodules.batches import Batch
from datamodules.errors import InputError
from datamodules.examples import NO_LABEL
from datamodules.settings import DataSettings
from lightning_app.config.settings import HeadSettings, ObjectiveSettings, TaskSettings
from lightning_app.network.building import blaming, instantiate
from lightning_app.network.classifier import Network
from lightning_app.network.encoders import encode, mirrored_clouds
from lightning_app.tasks.plain_batches import require_labels


class Progress(NamedTuple):
    """How many steps have been taken, of the `total` that is planned. That is inf before `fit`."""

    step: int
    total: float


class Losses(NamedTuple):
    """What an objective makes of a batch.

    Attributes:
        values: `loss` and whatever else is logged. Every rank has those of the whole batch.
        features: This rank's features (batch, time, place, channel), if they were computed.
    """

    values: dict[str, Tensor]
    features: Tensor | None = None


class Objective:
    """Turns a batch into named losses. Only `losses` has to be written."""

    def parts(self) -> dict[str, nn.Module]:
        """Return the objective's own modules, by their names in the task and its checkpoints."""
        return {}

    def losses(self, network: Network, batch: Batch, progress: Progress) -> Losses:
        raise NotImplementedError

    def prepare_for(self, data: DataSettings) -> list[str]:
        """Get ready to train on this data, or refuse it. Return what to warn the user of."""
        return []

    def idle_parameters(self, progress: Progress) -> list[Tensor]:
        """Return the parameters that the loss does not use at this step."""
        return []

    def start_epoch(self) -> None:
        """Forget what has been collected for `epoch_summary`."""

    def epoch_summary(self, progress: Progress) -> dict[str, float]:
        """Return what is logged once an epoch, and is no mean over its batches."""
        return {}

    def epoch_state(self) -> dict[str, Any]:
        """Return what a checkpoint in the middle of an epoch must keep for `epoch_summary`."""
        return {}

    def load_epoch_state(self, state: Mapping[str, Any]) -> None:
        """Take back what `epoch_state` returned."""


class Classification(Objective):
    """The cross-entropy of a linear head on each read-out. Only the first trains the encoder.

    A batch may have `targets` (batch,) to train on: its labels, with guesses for some that it
    lacks. The accuracy is always that of the given labels.
    """

    def __init__(self, settings: HeadSettings) -> None:
        self.label_smoothing = settings.label_smoothing

    def losses(self, network: Network, batch: Batch, progress: Progress) -> Losses:
        if network.keeps_side is None:
            features, logits = _logits_of_each_head(network, batch)
            mirrored = None
        else:
            features, logits, mirrored = _logits_of_both_images(network, batch)
        labels: Tensor = batch["labels"]
        targets: Tensor = batch.get("targets", labels)
        if "recordings" not in batch:  # it is from a user's own loader
            require_labels(labels, logits[0].shape[1])

        # One clip may not show the action, so the clips of a recording are judged together.
        clips = batch.get("clips_per_recording", 1)
        if clips > 1:
            logits = [each.unflatten(0, (-1, clips)).mean(1) for each in logits]
            labels, targets = labels[::clips], targets[::clips]

        losses = torch.stack([self._cross_entropy(each, targets) for each in logits]).sum(0)
        if mirrored is not None:
            mirror_losses = _mirror_loss(network, logits[0], mirrored, targets)
            losses = losses + mirror_losses * (targets != NO_LABEL)
        is_right = logits[0].argmax(1) == labels
        rows = torch.stack([losses, is_right, targets != NO_LABEL, labels != NO_LABEL])
        means = batch["local_labels"].mean(rows.mean(1))
        loss, right = means[:2] / means[2:].detach().clamp(min=1 / batch["local_labels"].total)
        return Losses({"loss": loss, "accuracy": right}, features)

    def _cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return each row's loss (batch,), which is 0 where it has no target."""
        smoothing = self.label_smoothing
        return cross_entropy(
            logits, targets, ignore_index=NO_LABEL, reduction="none", label_smoothing=smoothing
        )


def _logits_of_each_head(network: Network, batch: Batch) -> tuple[Tensor, list[Tensor]]:
    """Return a batch's features, and each head's logits. Only the first trains the encoder."""
    features = encode(network.encoder, batch)
    first, *others = network.readouts
    logits = [network.logits(first, features, batch)]
    logits += [network.logits(readout, features.detach(), batch) for readout in others]
    return features, logits


def _logits_of_both_images(network: Network, batch: Batch) -> tuple[Tensor, list[Tensor], Tensor]:
    """Return the same for point clips, and then the logits of their mirror images.

    Both go through the network together, so that they share their batch statistics.
    """
    [readout], clips = network.readouts, batch["clips"]
    features = network.encoder(torch.cat([clips, mirrored_clouds(clips)])).features
    halves = network.vectors(readout, features, {}).chunk(2)
    own, mirrored = (network.heads[readout](half, batch["local_labels"]) for half in halves)
    return features[: len(clips)], [own], mirrored


def _mirror_loss(network: Network, logits: Tensor, mirrored: Tensor, labels: Tensor) -> Tensor:
    """Return what each cross-entropy (n,) gains if a mirror image's wrong classes compete too.

    The image may show its own class, and that of a mirror pair any class which keeps its side.

    Args:
        logits: (n, classes), of n recordings.
        mirrored: (n * clips, classes), of the mirror images of their clips.
    """
    assert network.keeps_side is not None
    mirrored = mirrored.unflatten(0, (len(logits), -1)).mean(1)
    keeps_side = network.keeps_side > 0
    classes = torch.arange(len(keeps_side), device=labels.device)
    is_allowed = (labels[:, None] == classes) | (keeps_side[labels, None] & keeps_side)
    rivals = mirrored.masked_fill(is_allowed, torch.finfo(mirrored.dtype).min)
    return softplus(rivals.logsumexp(1) - logits.logsumexp(1))


class CustomObjective(Objective):
    """The user's own objective, which is a module that takes a batch and the encoder."""

    def __init__(self, settings: ObjectiveSettings, network: Network) -> None:
        self.path = settings.objective
        self.module = _plug_in("objective", self.path, settings.objective_args, network.encoder)

    def parts(self) -> dict[str, nn.Module]:
        return {} if self.module is None else {"user_objective": self.module}

    def losses(self, network: Network, batch: Batch, progress: Progress) -> Losses:
        assert self.module is not None
        values = self.module(batch, network.encoder)
        if not isinstance(values, Mapping):
            values = {"loss": values}
        if "loss" not in values or not all(map(_is_scalar, values.values())):
            raise InputError(
                f"--model.objective {self.path} must give a dict of tensors, "
                "each of one number with no axes, and with `loss` among them"
            )

        as_floats = torch.stack([value + 0.0 for value in values.values()])
        return Losses(dict(zip(values, batch["local"].mean(as_floats), strict=True)))


class LossTerm:
    """The user's further term, which is added to the loss of any objective."""

    def __init__(self, settings: TaskSettings) -> None:
        self.path, self.weight = settings.loss_term, settings.loss_term_weight
        self.module = _plug_in("loss_term", self.path, settings.loss_term_args)

    def parts(self) -> dict[str, nn.Module]:
        return {} if self.module is None else {"user_term": self.module}

    def added_to(self, losses: Losses, network: Network, batch: Batch) -> dict[str, Tensor]:
        """Return an objective's values with the term in their `loss`, if there is a term."""
        values, features = losses
        if self.module is None:
            return values
        if features is None:
            features = encode(network.encoder, batch)

        gather, given = batch["local_labels"].gather, batch.get("given", slice(None))
        term = self.module(gather(features)[given], gather(batch["labels"])[given])
        if not _is_scalar(term):
            raise InputError(
                f"--model.loss_term {self.path} must give a tensor of one number, with no axes"
            )
        return values | {"loss": values["loss"] + self.weight * term, "loss_term": term}


def _plug_in(
    setting: str, path: str | None, arguments: Mapping[str, Any], *given: Any
) -> nn.Module | None:
    """Build the user's module for a `setting`, if it has been imported. Only training needs it."""
    if not (path and plugins.is_allowed(path)):
        return None
    with blaming(setting, path):
        return instantiate(path, arguments, *given)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Tensor) and value.ndim == 0
