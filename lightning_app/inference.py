"""Using a trained model: on whole recordings, and on a live stream."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from datamodules.errors import InputError, some
from datamodules.formats import depth, skeleton
from datamodules.plugins import allow
from datamodules.points.video import PointVideo
from datamodules.skeletons.layouts import MAX_JOINTS
from datamodules.skeletons.preprocessor import SkeletonPreprocessor
from datamodules.sources import Source, file_source
from lightning_app.arguments import Override
from lightning_app.config.layers import Layer
from lightning_app.config.using import OF_THE_SENSOR, restore
from lightning_app.prediction import Action, Event, Prediction, require_finite
from lightning_app.storage.checkpoints import Checkpoint, read_checkpoint
from lightning_app.streams.classifier import ClassifierStream
from lightning_app.streams.detector import DetectorStream
from lightning_app.streams.stream import Stream
from skeleton_idem.encoder import PatchEncoder

Recording = str | PathLike[str] | np.ndarray | Sequence[np.ndarray]

KINDS: dict[str, tuple[str, Callable[[Source], bool]]] = {
    "point_cloud": ("depth maps and point clouds", depth.is_recording),
    "skeleton": ("skeletons", skeleton.is_recording),
}

log = logging.getLogger(__name__)


class Model:
    """A trained model, on the CPU. Get one from `Model.load`. Bad input raises `InputError`.

    A recording is the path of a file or of a folder of frames, or else arrays: depth maps
    (frames, height, width), clouds (frames, points, 3) or a list of (points, 3), or a skeleton
    (frames, joints, 3) or (people, frames, joints, 3).

    Attributes:
        network: The plain `nn.Module`, from clips (batch, time, points or joints, 3) to logits.
    """

    @classmethod
    def load(
        cls,
        checkpoint: str | PathLike[str],
        sensor: Mapping[str, Any] | None = None,
        imports: str | Sequence[str] = (),
    ) -> Self:
        """Read a checkpoint.

        Args:
            checkpoint: Its path, or "msr" for the shipped model.
            sensor: How the input differs from the training data, by the keys of `data.dataset`,
                such as `camera`, `unit`, `frame_rate`, `axes` and `depth_range`.
            imports: The files or modules of a backbone or a reader of your own, as for `--import`.
        """
        if unknown := {*(sensor or {})} - {*OF_THE_SENSOR}:
            raise InputError(f"a sensor has {', '.join(OF_THE_SENSOR)}, and no {min(unknown)}")
        allow([imports] if isinstance(imports, str) else imports)
        plain = json.loads(json.dumps(dict(sensor or {}), default=lambda array: array.tolist()))
        return cls(read_checkpoint(checkpoint), [Layer("sensor", plain)])

    def __init__(
        self, checkpoint: Checkpoint, sensors: Sequence[Layer] = (), flags: Sequence[Override] = ()
    ) -> None:
        self.checkpoint = checkpoint
        self.preprocessor, self.network = restore(checkpoint, sensors, flags)

    @property
    def classes(self) -> list[str]:
        return [*self.preprocessor.dataset.classes]

    @torch.inference_mode()
    def predict(self, recording: Recording | Source) -> Prediction:
        """By the vote of all the recording's clips, as `motion-pde test` has it."""
        self.require_classifier()
        self.refuse_detector()
        return self._label(self._read(recording))

    @torch.inference_mode()
    def embed(self, recording: Recording | Source) -> np.ndarray:
        """Its feature (d,): the mean over its clips of what a linear probe would be given."""
        self.refuse_detector()
        batches = self.preprocessor.scoring_inputs(self._read(recording))
        feature = torch.cat([*map(self.network.embed, batches)]).mean(0).numpy()
        require_finite(feature)
        return feature

    def detect(self, recording: Recording | Source) -> list[Action]:
        """The actions in an untrimmed recording, in order. Depth is read a frame at a time."""
        return self.search(recording)[0]

    def search(self, recording: Recording | Source) -> tuple[list[Action], int]:
        """`detect`, and the number of frames."""
        stream, events, frames = self._stream(quiet=True), list[Event](), 0
        values = 0
        for frame in self.preprocessor.each_frame(self._checked(recording)):
            events += stream.push(frame).events
            frames, values = frames + 1, max(values, np.size(frame))
        self._refuse_skeleton(values // 3)
        actions = [event.action for event in (*events, *stream.finish()) if event.kind == "end"]
        if isinstance(stream, ClassifierStream) and stream.refusals:
            if not actions:
                raise InputError(stream.refusals[0])
            log.warning("Warning: some movements got no label: %s.", some(stream.refusals, 3))
        return actions, frames

    def stream(self) -> Stream:
        """A new live stream. A model can serve many."""
        return self._stream(quiet=False)

    def require_classifier(self) -> None:
        if not self.network.heads:
            path = self.checkpoint.path
            raise InputError(f"{path} is only pretrained. Finetune or probe it first")

    def refuse_detector(self) -> None:
        if self.checkpoint.stage == "detect":
            raise InputError(f"{self.checkpoint.path} is a detector. Use `motion-pde detect`")

    def _stream(self, quiet: bool) -> Stream:
        self.require_classifier()
        profile = self.checkpoint.provenance.profile
        if self.checkpoint.stage == "detect":
            return DetectorStream(self.network, self.preprocessor, profile)
        return ClassifierStream(self.network, self.preprocessor, profile, self._label, quiet)

    def _label(self, content: Any) -> Prediction:
        preprocessor, encoder = self.preprocessor, self.network.encoder
        preprocessor.outline(content).require_like(self.checkpoint.provenance.profile)
        if isinstance(preprocessor, SkeletonPreprocessor) and isinstance(encoder, PatchEncoder):
            preprocessor.require_upright(content, encoder.mean_pose.numpy())
        votes = self.network.probabilities(preprocessor.scoring_inputs(content))
        return Prediction.from_probabilities(self.classes, votes.numpy())

    def _checked(self, recording: Recording | Source) -> Any:
        """Its arrays or its `Source`, unless that is in a format of the other modality."""
        if isinstance(recording, str | PathLike):
            recording = file_source(Path(), str(recording))
        kind, _ = KINDS[self.checkpoint.modality]
        if isinstance(recording, Source) and not self.preprocessor.is_recording(recording):
            for other, is_recording in KINDS.values():
                if is_recording(recording):
                    raise InputError(f"it is in a format of {other}, and the model takes {kind}")
        return recording

    def _read(self, recording: Recording | Source) -> Any:
        content = self.preprocessor.read(self._checked(recording))
        if isinstance(content, PointVideo):
            self._refuse_skeleton(content.counts.max())
        return content

    def _refuse_skeleton(self, points: int) -> None:
        """By the most `points` that a frame has."""
        kind, _ = KINDS[self.checkpoint.modality]
        if 0 < points <= MAX_JOINTS < self.checkpoint.provenance.profile.get("points", [0])[0]:
            raise InputError(
                f"it has {points} points a frame, like a skeleton, and the model takes {kind}"
            )
