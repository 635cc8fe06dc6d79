"""Using a trained model: on whole recordings, and on a live stream."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from datamodules.errors import InputError
from datamodules.formats import depth, skeleton
from datamodules.plugins import allow
from datamodules.points.conversion import as_frame, is_cloud, of_clouds, of_depth, require_depth
from datamodules.points.live import LiveWindow
from datamodules.points.settings import PointCloudSettings
from datamodules.points.video import PointVideo
from datamodules.skeletons.description import MAX_JOINTS
from datamodules.sources import Source, file_source
from lightning_app.configuration import Layer, resolve
from lightning_app.storage.checkpoints import Checkpoint, read_checkpoint
from lightning_app.tasks.classify import Finetune
from lightning_app.tasks.encoding import encode, read_out
from lightning_app.training.parts import trained_task
from motion_pde.encoder import MotionPointNet
from motion_pde.sliding import SlidingEncoder

Recording = str | PathLike[str] | np.ndarray | Sequence[np.ndarray]

OF_THE_CAMERA = ("camera", "unit", "up", "depth_range", "box")
OF_THE_SENSOR = (*OF_THE_CAMERA, "surely_3d")
KINDS = {
    "point_cloud": ("depth maps and point clouds", depth.is_recording),
    "skeleton": ("skeletons", skeleton.is_recording),
}


@dataclass(frozen=True, eq=False)
class Prediction:
    """The likeliest class, and the `probabilities` (classes,) in the order of `Model.classes`.

    `warnings` say in which ways the input is far from what the model was trained on. A stream
    gives none.
    """

    label: str
    probability: float
    probabilities: np.ndarray
    warnings: tuple[str, ...] = ()


class Model:
    """A trained model, on the CPU. Get one from `Model.load`. Bad input raises `InputError`.

    A recording is the path of a file or of a folder of frames, or else arrays: depth maps
    (frames, height, width), clouds (frames, points, 3) or a list of (points, 3), or a skeleton
    (frames, joints, 3) or (people, frames, joints, 3).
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
            sensor: How the input differs from the training data, by the keys of `data.dataset`:
                `camera`, `unit`, `up`, `depth_range`, `box` and `surely_3d`.
            imports: The files or modules of a backbone or a reader of your own, as for `--import`.
        """
        if unknown := {*(sensor or {})} - {*OF_THE_SENSOR}:
            raise InputError(f"a sensor has {', '.join(OF_THE_SENSOR)}, and no {min(unknown)}")
        allow([imports] if isinstance(imports, str) else imports)
        plain = json.loads(json.dumps(dict(sensor or {}), default=lambda array: array.tolist()))
        return cls(read_checkpoint(Path(checkpoint)), [("sensor", plain)], [])

    def __init__(
        self, checkpoint: Checkpoint, sensors: Sequence[Layer], flags: Sequence[str]
    ) -> None:
        source, settings = checkpoint.layer()
        given = {key for _, sensor in sensors for key in sensor}
        given |= {m[1] for flag in flags if (m := re.match(r"--data\.dataset\.(\w+)", flag))}
        if "camera" in given:  # nothing about the old camera may pass for the new one's
            kept = {k: v for k, v in checkpoint.dataset.items() if k not in OF_THE_CAMERA}
            settings["data"]["dataset"] = kept
        elif (
            {"depth_range", "box"} & given and "unit" not in given and checkpoint.dataset["pattern"]
        ):
            raise InputError("a depth range or a box is in metres, so give --data.dataset.unit too")
        overlays = [(name, {"data": {"dataset": sensor}}) for name, sensor in sensors]
        self._config = config = resolve([(source, settings), *overlays], flags, discover=False)
        self._checkpoint, self._data = checkpoint, config.data
        self._task = trained_task(checkpoint, config)

    @property
    def classes(self) -> list[str]:
        return [*self._data.dataset.classes]

    @torch.inference_mode()
    def predict(self, recording: Recording) -> Prediction:
        """By the mean over all the recording's clips, as `motion-pde test` has it."""
        task, content = self._classifier(), self._read(recording)
        readout = task.settings.readouts[0]
        logits = [
            task.logits(readout, encode(task.encoder, clips), clips)
            for clips in self._data.scoring_clips(content)
        ]
        oddities = self._data.outline(content).oddities(self._checkpoint.profile)
        return self._prediction(torch.cat(logits), oddities)

    @torch.inference_mode()
    def embed(self, recording: Recording) -> np.ndarray:
        """Its feature (d,): the mean over its clips of what a linear probe would be given."""
        encoder, readout = self._task.encoder, self._config.model.readouts[0]
        batches = self._data.scoring_clips(self._read(recording))
        vectors = [read_out(readout, encode(encoder, clips), clips) for clips in batches]
        return _finite(torch.cat(vectors).mean(0))

    def stream(self) -> "Stream":
        """A new live stream. A model can serve many."""
        if not isinstance(self._data, PointCloudSettings):
            raise InputError(
                "a stream needs a point cloud model: a skeleton model sees whole actions"
            )
        return Stream(self, self._classifier(), self._data)

    def _classifier(self) -> Finetune:
        if not isinstance(self._task, Finetune):
            path = self._checkpoint.path
            raise InputError(f"{path} is only pretrained. Finetune or probe it first")
        return self._task

    def _prediction(self, logits: Tensor, oddities: Sequence[str] = ()) -> Prediction:
        """From the `logits` (clips, classes)."""
        probabilities = _finite(logits.softmax(1).mean(0))
        best = int(probabilities.argmax())
        return Prediction(
            self.classes[best], float(probabilities[best]), probabilities, (*oddities,)
        )

    def _read(self, recording: Recording | Source) -> Any:
        if isinstance(recording, str | PathLike):
            recording = file_source(Path(), str(recording))
        kind, _ = KINDS[self._config.modality]
        if isinstance(recording, Source) and not self._data.is_recording(recording):
            for other, is_recording in KINDS.values():
                if is_recording(recording):
                    raise InputError(f"it is in a format of {other}, and the model takes {kind}")
        content = self._data.read(recording)
        fewest = self._checkpoint.profile.get("points", [0])[0]
        if (
            isinstance(content, PointVideo)
            and (most := content.counts.max()) <= MAX_JOINTS < fewest
        ):
            raise InputError(
                f"it has {most} points a frame, like a skeleton, and the model takes {kind}"
            )
        return content


class Stream:
    """Labels the latest window of a recording that comes frame by frame. See `Model.stream`."""

    def __init__(self, model: Model, task: Finetune, data: PointCloudSettings) -> None:
        self._model, self._task, self._sensor = model, task, data.dataset
        self._live = LiveWindow(data.clips)
        shares = isinstance(task.encoder, MotionPointNet) and data.normalisation != "clip"
        self._sliding = SlidingEncoder(task.encoder) if shares else None

    @torch.inference_mode()
    def push(self, frame: np.ndarray) -> Prediction:
        """Add a depth map (height, width) or a cloud (points, 3), and label the window so far.

        A frame that is refused changes nothing.
        """
        live, frame = self._live, as_frame(frame)
        if is_cloud(frame):
            moved = live.push(of_clouds([frame], self._sensor))
        else:
            if not live.most_points:  # later on, a hand near the camera is no sign of 8 bits
                require_depth([frame], self._sensor)
            moved = live.push(of_depth([frame], self._sensor))
        if self._sliding:
            self._sliding.forget(live.length if moved else live.oldest)
            features = self._sliding.encode(live.window(), live.clouds)
        else:
            features = encode(self._task.encoder, live.clouds(live.window())[None])
        return self._model._prediction(self._task.logits("max", features, features))


def _finite(values: Tensor) -> np.ndarray:
    if not values.isfinite().all():
        raise InputError("the model's outputs are not finite")
    return values.numpy()
