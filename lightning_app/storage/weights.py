"""Putting a checkpoint's weights into a network that may differ from the one it was saved from."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from datamodules.errors import InputError
from datamodules.skeletons.layouts import Layout, mapping
from lightning_app.storage.checkpoints import Checkpoint
from skeleton_idem.baselines import for_other_joints

BY_JOINT = (".mean_pose", ".embedding.joint")
CONVOLUTION = "skeleton_idem.baselines.TemporalConvNet"
FIRST_LAYER = "network.encoder.backbone.network.layers.0.weight"  # its, which sees all joints
# Settings that change what the weights mean, and not their shapes.
UNSEEN_IN_SHAPES = (
    *(f"model.encoder.{key}" for key in ("centres", "radii", "neighbours", "heads")),
    *(f"model.diffusion.{key}" for key in ("schedule", "steps", "prediction")),
    "model.backbone_args",
    "data.normalisation",
)


def encoder_name(modality: str, backbone: str | None) -> str:
    papers = "Motion PointNet" if modality == "point_cloud" else "the skeleton transformer"
    return backbone or papers


class Transfer:
    """The weights of a `checkpoint`, for a model with these arguments on this data.

    Whatever is kept for each joint is mapped to the data's joints. `warnings` collects what the
    user should hear of.

    Args:
        model: The task's arguments, as plain values.
        data: Those of the DataModule, if there is one.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        modality: str,
        model: Mapping[str, Any],
        data: Mapping[str, Any] | None,
    ) -> None:
        self.path, self.state = checkpoint.path, checkpoint.state
        if checkpoint.modality != modality:
            raise InputError(f"{self.path} is a {checkpoint.modality} model, not a {modality} one")
        self._before = {"model": checkpoint.arguments, "data": checkpoint.provenance.data}
        self._now = {"model": model, "data": data}
        backbones = [encoder_name(modality, name) for name in self._both("model.backbone")]
        if backbones[0] != backbones[1]:
            raise InputError(f"{self.path} holds the weights of {', not of '.join(backbones)}")
        self.warnings = [
            f"{self.path} was trained with {key} {before}, not {now}"
            for key in UNSEEN_IN_SHAPES
            for before, now in [self._both(key)]
            if before and now and before != now
        ]
        classes, layouts = self._both("data.dataset.classes"), self._both("data.dataset.layout")
        counts = self._both("model.num_classes")
        self.same_classes = classes[0] == classes[1] if data else counts[0] == counts[1]
        self.same_joints = None in layouts or layouts[0] == layouts[1]
        self._is_convolution = model["backbone"] == CONVOLUTION
        self._other_names = False
        # Joints without names stay in order.
        if not self.same_joints and not any(isinstance(layout, int) for layout in layouts):
            if model["backbone"] and not self._is_convolution:
                raise InputError(f"the backbone in {self.path} needs the layout {layouts[0]}")
            try:
                self.state = self._moved(*layouts)
            except InputError:
                self._other_names = True

    def has(self, part: str) -> bool:
        return any(name.startswith(f"{part}.") for name in self.state)

    def renew_joints(self, fresh: Mapping[str, Tensor]) -> bool:
        """Take `fresh` values for the joints, if those here are others, or more or fewer."""
        by_joint = {k: v for k, v in fresh.items() if k.endswith(BY_JOINT) and k in self.state}
        resized = any(len(self.state[name]) != len(own) for name, own in by_joint.items())
        if other := resized or self._other_names:
            renewed = "their embeddings start afresh"
            if self._is_convolution:
                by_joint[FIRST_LAYER] = fresh[FIRST_LAYER]
                renewed = "its first layer starts afresh, and only finetuning can train it"
            self.warnings.append(f"{self.path} has other joints, so {renewed}")
            self.state = self.state | by_joint
        return other

    def load_network(self, network: nn.Module) -> None:
        """Load all of it, to be used as it is."""
        if self.has("network.heads") and not self.same_joints:
            raise InputError(f"the head in {self.path} needs the joint layout that it learned on")
        if self._other_names:
            raise InputError(f"the joints in {self.path} do not match the data's by name")
        self.load(network, "network")

    def load(self, module: nn.Module, part: str) -> None:
        """Load the weights called `part` into `module`, or name the first that does not fit."""
        prefix, wanted = f"{part}.", module.state_dict()
        given = {k.removeprefix(prefix): v for k, v in self.state.items() if k.startswith(prefix)}
        for name in (*wanted, *given):
            there, here = (tuple(s[name].shape) if name in s else "absent" for s in (given, wanted))
            if there != here:
                raise InputError(
                    f"the weights in {self.path} do not fit the model: "
                    f"{prefix}{name} is {there} there and {here} here"
                )
        module.load_state_dict(given)

    def _moved(self, before: Layout, now: Layout) -> dict[str, Tensor]:
        """The weights, for joints of another layout."""
        joints = mapping(before, now)
        state = {k: v[joints] if k.endswith(BY_JOINT) else v for k, v in self.state.items()}
        if self._is_convolution:
            sources = mapping(now, before)
            state[FIRST_LAYER] = for_other_joints(state[FIRST_LAYER], sources, len(joints))
        return state

    def _both(self, key: str) -> list[Any]:
        """A setting's value then and now."""
        values: list[Any] = [self._before, self._now]
        for name in key.split("."):
            values = [(value or {}).get(name) for value in values]
        return values
