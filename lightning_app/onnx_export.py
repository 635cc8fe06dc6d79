"""A classifier as an ONNX graph of standard operators, with its point sampling inside."""

import json
import logging
import warnings
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch
from onnxscript import FLOAT, INT32, INT64, script
from onnxscript import opset18 as op
from torch import Tensor, nn

from datamodules.errors import InputError
from datamodules.listing.rows import NO_ACTION
from lightning_app.errors import one_line
from lightning_app.model import Model
from motion_pde.baselines.layers import Search
from motion_pde.encoder import MotionPointNet

TOLERANCE = 1e-4  # between ONNX Runtime's logits and PyTorch's
BODY_EXTENTS = (0.7, 1.8, 0.3)  # of the random clips on which the two are compared


class OnnxFile(NamedTuple):
    """An ONNX file's `content`, and the greatest `difference` of its logits from PyTorch's."""

    content: bytes
    difference: float


def to_onnx(model: Model) -> OnnxFile:
    """Convert a classifier or a detector to ONNX, and check the result in ONNX Runtime.

    Raises:
        InputError: If the network cannot be converted, or the graph gives other logits.
    """
    generator = torch.Generator().manual_seed(0)
    noise = torch.rand(3, *model.preprocessor.input_shape, 3, generator=generator)
    clips = (noise - 0.5) * torch.tensor(BODY_EXTENTS)

    proto = _trace(model, clips[:2])
    for key, value in _metadata(model).items():
        proto.metadata_props.add(key=key, value=value)
    content = proto.SerializeToString()

    # Batches of two clips and of one also show that the graph takes any batch size.
    session = onnxruntime.InferenceSession(content)
    logits = [session.run(None, {"clips": batch.numpy()})[0] for batch in clips.split(2)]
    difference = float(abs(np.concatenate(logits) - model.network(clips).numpy()).max())
    if np.isnan(difference) or difference > TOLERANCE:
        raise InputError(
            f"the graph's logits differ by {difference:.1e} from PyTorch's. It is not written"
        )
    return OnnxFile(content, difference)


def _trace(model: Model, clips: Tensor) -> Any:
    """Return the network's `ModelProto`, traced on `clips` (batch, time, points or joints, 3)."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _with_plain_kernels(model.network),
                (clips,),
                input_names=["clips"],
                output_names=["logits"],
                dynamic_shapes=[{0: torch.export.Dim("batch")}],
                custom_translation_table={
                    torch.ops.motion_pde.farthest_points.default: _farthest_points
                },
                opset_version=18,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = one_line(error.__cause__ or error)
        raise InputError(f"{model.checkpoint.path} cannot be written as ONNX: {cause}") from error
    assert program

    proto = program.model_proto
    batch_dimension = proto.graph.input[0].type.tensor_type.shape.dim[0]
    if batch_dimension.dim_value:
        raise InputError("its backbone fixes the size of the batch. Write len(x) as x.shape[0]")
    for node in proto.graph.node:
        del node.metadata_props[:]  # they hold the paths of the user's source files
    return proto


def _with_plain_kernels(network: nn.Module) -> nn.Module:
    """Return a copy of the network that samples and groups points in plain, traceable PyTorch."""
    network = deepcopy(network)
    for module in network.modules():
        if isinstance(module, MotionPointNet):
            module.settings = replace(module.settings, kernels="plain")
        elif isinstance(module, Search):
            module.kernels = "plain"
    return network


def _metadata(model: Model) -> dict[str, str]:
    """Return the file's metadata: the `classes`, a `clip`'s settings, and its `preparation`.

    The `temperature` calibrates the probabilities that a recording's clips have voted for.
    """
    classes = model.classes
    if model.checkpoint.is_detector:
        classes = [*classes, NO_ACTION]
    clip = model.preprocessor.describe_clip(model.network.voting)
    return {
        "classes": json.dumps(classes),
        "clip": json.dumps(clip.settings),
        "preparation": clip.preparation,
        "temperature": json.dumps(model.calibration.temperature),
    }


def _farthest_points(xyz: FLOAT, count: int) -> INT32:
    """Translate `motion_pde.ops.plain.farthest_points` into ONNX operators."""
    return _farthest_points_loop(xyz, op.Constant(value_int=count - 1))


@script()
def _farthest_points_loop(xyz: FLOAT, steps: INT64) -> INT32:
    """Return the indices (clouds, 1 + steps) of the farthest points of `xyz` (clouds, n, 3)."""
    axes = op.Transpose(xyz, perm=[0, 2, 1])
    # Each point's squared distance from the chosen ones. All tie at first, so point 0 is chosen.
    gap = op.Abs(op.Slice(axes, [0], [1], [1])) + 1e30
    newest = op.ArgMax(gap, axis=2)
    chosen = op.Identity(newest)
    for _step in range(steps):
        offsets = axes - op.GatherElements(axes, op.Concat(newest, newest, newest, axis=1), axis=2)
        x, y, z = op.Split(offsets * offsets, axis=1, num_outputs=3)
        gap = op.Min(gap, x + y + z)
        newest = op.ArgMax(gap, axis=2)
        chosen = op.Concat(chosen, newest, axis=2)
    return op.Cast(op.Squeeze(chosen, [1]), to=INT32.dtype)
