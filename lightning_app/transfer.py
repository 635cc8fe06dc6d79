"""Putting a checkpoint's weights into a network, which may be for other joints or classes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.errors import InputError
from datamodules.listing.rows import folded
from datamodules.settings import DataSettings
from datamodules.skeletons.layouts import Layout, mapping
from datamodules.validation import setting_types, to_plain, value_at
from lightning_app.checkpoint import Checkpoint, Provenance
from lightning_app.config.settings import KERNELS, TaskSettings
from lightning_app.network.building import backbone_module, encoder_name
from lightning_app.network.classifier import Network

PER_JOINT = (".mean_pose", ".embedding.joint")  # the endings of tensors with a row for each joint
PER_FEATURE = (".centre", ".spread")  # those of a head's tensors that have no row for each class
BACKBONE_PREFIX = "network.encoder.backbone.network."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """What a network that receives weights is for. `data` is None as long as it is unknown."""

    settings: TaskSettings
    data: DataSettings | None
    num_classes: int | None = None

    @property
    def layout(self) -> Layout | None:
        return getattr(self.data.dataset, "layout", None) if self.data else None


class StoredWeights:
    """The weights of a `checkpoint`, with whatever they keep for each joint fitted to a `network`.

    Joints with names are matched by name. If that fails, or if their number differs, the network
    keeps its own new values for the joints.

    Attributes:
        has_same_joints: Whether the weights were trained on the target's joint layout.
        has_new_joints: Whether the network keeps its own values for the joints.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        network: Network,
        target: Target,
        others: Mapping[str, nn.Module] = {},
    ) -> None:
        """`others` are the task's further modules, such as `learner`, by their names."""
        require_same_encoder(checkpoint, target.settings)
        self.path, self.state = checkpoint.path, dict(checkpoint.state)
        network.relate_people(f"{BACKBONE_PREFIX}partner" in self.state)

        before, now = checkpoint.provenance.dataset.get("layout"), target.layout
        self.has_same_joints = before is None or now is None or before == now
        self.has_new_joints = False
        own = network.state_dict(prefix="network.")
        for part, module in others.items():
            own |= module.state_dict(prefix=f"{part}.")
        per_joint = [name for name in own if name.endswith(PER_JOINT) and name in self.state]

        if not (self.has_same_joints or isinstance(before, int) or isinstance(now, int)):
            assert before is not None and now is not None
            self._match_by_name(network, per_joint, before, now)
        elif any(len(self.state[name]) != len(own[name]) for name in per_joint):
            self.has_new_joints = True

        if self.has_new_joints:
            self.state |= {name: own[name] for name in per_joint}
            self._fit_backbone(network, None)

    def has(self, part: str) -> bool:
        """Whether the checkpoint holds a part of a task, such as `solver` or `network.neck`."""
        return any(name.startswith(f"{part}.") for name in self.state)

    def load(self, module: nn.Module, part: str) -> None:
        """Load the weights of a `part` into `module`, or name the first that does not fit."""
        wanted, stored = module.state_dict(), self._within(f"{part}.")
        for name in (*wanted, *stored):
            there = tuple(stored[name].shape) if name in stored else "absent"
            here = tuple(wanted[name].shape) if name in wanted else "absent"
            if there != here:
                raise InputError(
                    f"the weights in {self.path} do not fit the model: "
                    f"{part}.{name} is {there} there and {here} here"
                )
        module.load_state_dict(stored)

    def choose_rows(self, head: nn.Module, part: str, rows: Sequence[int | None]) -> None:
        """Rearrange a stored head for other classes.

        Args:
            head: The network's own head, whose values stand in for a row of None.
            rows: The stored row for each of that head's classes.
        """
        for name, own in head.state_dict(prefix=f"{part}.").items():
            stored = self.state.get(name)
            is_per_class = own.ndim and not name.endswith(PER_FEATURE)
            if is_per_class and stored is not None and stored.shape[1:] == own.shape[1:]:
                pairs = zip(own.cpu(), rows, strict=True)
                chosen = [new if row is None else stored[row].to(new) for new, row in pairs]
                self.state[name] = torch.stack(chosen)

    def _match_by_name(
        self, network: Network, per_joint: list[str], before: Layout, now: Layout
    ) -> None:
        backbone = backbone_module(network)
        if backbone is not None and not hasattr(backbone, "for_joints"):
            raise InputError(f"the backbone in {self.path} needs the layout {before}")
        try:
            rows = mapping(before, now)
            if backbone is not None:
                self._fit_backbone(network, mapping(now, before))
        except InputError:
            self.has_new_joints = True
        else:
            self.state |= {name: self.state[name][rows] for name in per_joint}

    def _fit_backbone(self, network: Network, sources: list[int] | None) -> None:
        """Let a backbone that depends on the joints fit its own weights to them."""
        if for_joints := getattr(backbone_module(network), "for_joints", None):
            fitted = for_joints(self._within(BACKBONE_PREFIX), sources)
            self.state |= {BACKBONE_PREFIX + name: tensor for name, tensor in fitted.items()}

    def _within(self, prefix: str) -> dict[str, Tensor]:
        state = self.state.items()
        return {name[len(prefix) :]: tensor for name, tensor in state if name.startswith(prefix)}


def load_exactly(
    checkpoint: Checkpoint, network: Network, target: Target, learner: nn.Module | None = None
) -> None:
    """Give a network, and perhaps its diffusion `learner`, all their weights, to be used as is."""
    weights = StoredWeights(checkpoint, network, target, {"learner": learner} if learner else {})
    if checkpoint.has_head and not weights.has_same_joints:
        raise InputError(f"the head in {weights.path} needs the joint layout that it learned on")
    if weights.has_new_joints:
        raise InputError(
            f"the joints in {weights.path} do not match the data's by name. Name the data's joints "
            "with --data.dataset.layout"
        )

    network.look_at_both_images("network.keeps_side" in weights.state)
    weights.load(network, "network")
    if learner is not None:
        weights.load(learner, "learner")
    for difference in differences_in_meaning(checkpoint, target):
        log.warning("Warning: %s.", difference)


class StartingWeights:
    """A checkpoint from which a new network takes its encoder, and each other part that fits.

    Attributes:
        has_new_joints: Whether the network has kept its own untrained values for the joints.
        new_classes: If the heads have kept the rows of some classes, the labels of the others.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.has_new_joints = self._has_met_data = False
        self.new_classes: list[int] = []

    def provenance(self) -> Provenance:
        """Return the provenance of a network that starts from these weights."""
        seen = list(self.checkpoint.provenance.seen)
        return Provenance(seen=seen, started_from=self.checkpoint.digest())

    def load(self, network: Network, others: Mapping[str, nn.Module], target: Target) -> list[str]:
        """Load the weights into a new network, and return what the user should be warned of.

        Args:
            others: The objective's modules, such as `solver`, by their names in a checkpoint.
        """
        weights = StoredWeights(self.checkpoint, network, target, others)
        weights.load(network.get_submodule("encoder"), "network.encoder")
        self.has_new_joints, self._has_met_data = weights.has_new_joints, target.data is not None

        warnings = differences_in_meaning(self.checkpoint, target)
        if weights.has_new_joints:
            renewed = "their embeddings start afresh"
            if backbone_module(network) is not None:
                renewed = "its first layer starts afresh, and only finetuning can train it"
            warnings.append(f"{weights.path} has other joints, so {renewed}")
        if target.settings.is_probe:  # which measures the encoder alone
            return warnings

        parts = dict(others)
        if network.neck is not None:
            parts["network.neck"] = network.neck
        return warnings + _load_parts(weights, parts) + self._load_heads(weights, network, target)

    def refit(self, network: Network, others: Mapping[str, nn.Module], target: Target) -> list[str]:
        """Correct a network that was loaded before its data was known, as `load` would have it."""
        if self._has_met_data:
            return []
        self._has_met_data = True

        weights = StoredWeights(self.checkpoint, network, target)
        warnings = differences_in_meaning(self.checkpoint, target)
        learned = self.checkpoint.provenance.dataset.get("classes")
        if target.data and learned == target.data.dataset.classes and weights.has_same_joints:
            return warnings

        for head in network.heads.values():
            head.forget()  # type: ignore[operator]
        if weights.has_same_joints:
            return warnings + self._load_heads(weights, network, target)
        return self.load(network, others, target)

    def _load_heads(self, weights: StoredWeights, network: Network, target: Target) -> list[str]:
        """Give each head the stored rows of the classes that stay. Return what to warn of."""
        rows = self._stored_rows(weights, target)
        if all(row is None for row in rows):
            return []

        heads = {f"network.heads.{readout}": head for readout, head in network.heads.items()}
        for name, head in heads.items():
            weights.choose_rows(head, name, rows)
        warnings = _load_parts(weights, heads)
        if not warnings and all(map(weights.has, heads)):
            self.new_classes = [label for label, row in enumerate(rows) if row is None]
        return warnings

    def _stored_rows(self, weights: StoredWeights, target: Target) -> list[int | None]:
        """Return the row of the stored heads for each of the target's outputs, or None.

        Classes are matched by name, or by number as long as the data is unknown. The list is empty
        if the stored heads cannot serve at all.
        """
        checkpoint, is_detector = self.checkpoint, target.settings.is_detector
        if not (checkpoint.has_head and weights.has_same_joints) or target.settings.is_probe:
            return []
        if checkpoint.is_detector != is_detector:
            return []

        rows: list[int | None]
        if target.data is None:
            if checkpoint.num_classes != target.num_classes:
                return []
            rows = list(range(target.num_classes or 0))
        else:
            learned = checkpoint.provenance.dataset.get("classes", [])
            row_of = {folded(name): row for row, name in enumerate(learned)}
            rows = [row_of.get(folded(name)) for name in target.data.dataset.classes]
        if is_detector and any(row is not None for row in rows):
            rows.append(checkpoint.num_classes)  # no action
        return rows


def _load_parts(weights: StoredWeights, parts: Mapping[str, nn.Module]) -> list[str]:
    """Load each of the `parts` that the weights have, and name those that do not fit."""
    warnings = []
    for name, module in parts.items():
        try:
            if weights.has(name):
                weights.load(module, name)
        except InputError as error:
            warnings.append(f"the {name} starts afresh, because {error}")
    return warnings


def require_same_encoder(checkpoint: Checkpoint, settings: TaskSettings) -> None:
    """Refuse weights of another modality or of another backbone."""
    checkpoint.require_modality(settings.modality)
    stored = encoder_name(checkpoint.modality, checkpoint.model.get("backbone"))
    wanted = encoder_name(settings.modality, settings.backbone)
    if stored != wanted:
        raise InputError(f"{checkpoint.path} holds the weights of {stored}, not of {wanted}")


def differences_in_meaning(checkpoint: Checkpoint, target: Target) -> list[str]:
    """Name the settings that give the weights another meaning, even where their shapes fit."""
    settings = target.settings
    groups = ["backbone_args", "diffusion."]
    if not settings.backbone:
        groups.append("encoder.")
    keys = [
        f"model.{key}"
        for key in setting_types(type(settings))
        if key.startswith(tuple(groups)) and key != KERNELS
    ]
    if not settings.is_detector:  # which always normalises each window by itself
        keys.append("data.normalisation")

    stored = {"model": checkpoint.model, "data": checkpoint.provenance.data}
    wanted: dict[str, Any] = to_plain({"model": settings, "data": target.data})
    differences = []
    for key in keys:
        before, now = value_at(stored, key), value_at(wanted, key)
        if before and now and before != now:
            differences.append(f"{checkpoint.path} was trained with {key} {before}, not {now}")
    return differences
