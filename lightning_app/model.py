"""Using a trained model, on whole recordings and on live streams. It needs no Lightning."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from datamodules import plugins
from datamodules.description import Modality
from datamodules.errors import InputError, some
from datamodules.formats.depth import DepthReader
from datamodules.formats.skeleton import SkeletonReader
from datamodules.formats.source import Source, file_source
from datamodules.live import Person
from datamodules.points.cleaning import nobody_found
from datamodules.preprocessor import Inputs
from datamodules.sensor import Sensor
from datamodules.settings import SETTINGS_BY_MODALITY
from datamodules.validation import Role, keys_with
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.sources import SettingSource, python_source
from lightning_app.detection import Segment, Timeline
from lightning_app.followers import ClassifierFollower, DetectorFollower, Follower
from lightning_app.loading import load
from lightning_app.network.calibration import Calibration
from lightning_app.network.classifier import Assessment
from lightning_app.prediction import STILL, Action, Event, Prediction, require_finite
from lightning_app.streams import Stream

RawRecording = str | PathLike[str] | Source | np.ndarray | Sequence[np.ndarray]

READERS: dict[Modality, DepthReader | SkeletonReader] = {
    "point_cloud": DepthReader(),
    "skeleton": SkeletonReader(),
}
CONTENTS = {"point_cloud": "depth maps and point clouds", "skeleton": "skeletons"}

log = logging.getLogger(__name__)


class Detections(NamedTuple):
    """The `actions` that were found in a recording of so many `frames`.

    Attributes:
        unlabelled: A `cancel` event for each movement that was no known action, with its reason.
    """

    actions: list[Action]
    frames: int
    unlabelled: Sequence[Event] = ()

    def timelines(self, path: str, classes: Sequence[str]) -> list[Timeline]:
        """Return a timeline of each person's actions, or else one of everyone's."""
        found: dict[int | None, list[Segment]] = {}
        for action in sorted(self.actions, key=lambda action: action.person or 0):
            label = classes.index(action.label)
            segment = Segment(label, action.start, action.end, action.probability)
            found.setdefault(action.person, []).append(segment)

        return [
            Timeline(path if person is None else f"{path} #{person}", self.frames, [], segments)
            for person, segments in (found or {None: []}).items()
        ]


class Model:
    """A trained model, on the CPU. Get one from `Model.load`. Bad input raises `InputError`.

    A recording is the path of a file or of a folder of frames, or else arrays: depth maps
    (frames, height, width), clouds (frames, points, 3) or a list of (points, 3), or a skeleton
    (frames, joints, 3) or (people, frames, joints, 3).

    Args:
        checkpoint: The weights, and the settings that they were trained with.
        sources: Settings to lay over those, such as the description of another sensor.

    Attributes:
        network: The plain `nn.Module`, from clips (batch, time, points or joints, 3) to logits.
        preprocessor: What reads a recording and cuts it into those clips.
        calibration: What turns the network's vote into a label, or into none.
    """

    def __init__(self, checkpoint: Checkpoint, sources: Sequence[SettingSource] = ()) -> None:
        loaded = load(checkpoint, sources)
        self.checkpoint = checkpoint
        self.preprocessor = loaded.preprocessor
        self.network = loaded.network
        self.calibration = Calibration.from_stored(checkpoint.provenance.calibration, self.network)
        self._has_announced_rate = False

    @classmethod
    def load(
        cls,
        checkpoint: str | PathLike[str],
        sensor: Mapping[str, Any] | None = None,
        imports: str | Sequence[str] = (),
    ) -> Self:
        """Return the model in a checkpoint.

        Args:
            checkpoint: The checkpoint's path, or "msr" for the shipped model.
            sensor: How the input differs from the training data, by the keys of `data.dataset`,
                such as `camera`, `unit`, `frame_rate`, `axes` and `depth_range`.
            imports: The files or modules of a backbone or a reader of your own, as for `--import`.
        """
        plugins.allow([imports] if isinstance(imports, str) else imports)
        stored = Checkpoint.read(checkpoint)
        return cls(stored, [_sensor_source(sensor or {}, stored.modality)])

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of a prediction's `probabilities`."""
        return list(self.preprocessor.dataset.classes)

    @property
    def labels_groups(self) -> bool:
        """Whether it was trained on groups, and so labels everyone in view together."""
        return self.checkpoint.provenance.groups

    @torch.inference_mode()
    def predict(self, recording: RawRecording) -> Prediction:
        """Return a recording's label, by the same vote of its clips as in `motion-pde test`.

        If nobody moves or the action is unknown, the label is None, and there is a `reason`.
        Unless the model labels groups, each of several people is labelled as if they were alone.
        The surest of them is returned, and its `people` has everyone's answers.
        """
        self.require_head()
        self.require_not_detector()
        return self.for_recording(recording)._predict(recording)

    def _predict(self, recording: RawRecording) -> Prediction:
        if self.labels_groups:
            return self._classify(self._read(recording))

        with self._open(recording) as opened:
            people = self.preprocessor.read_people(opened)
        if None in people:
            self.preprocessor.require_modality(people[None].content, self.checkpoint.profile)
            return self._classify(people[None].content)

        answers = [replace(self._label(each), person=number) for number, each in people.items()]
        surest = Prediction.of_people(answers)
        faults = [answer.reason for answer in answers if answer.guess is None]
        faults = [fault for fault in faults if fault != STILL]
        if faults and all(answer.state == "no action" for answer in answers):
            raise InputError(faults[0])
        return surest

    @torch.inference_mode()
    def embed(self, recording: RawRecording) -> np.ndarray:
        """Return a recording's feature (d,): the mean over its clips of a linear probe's input."""
        self.require_not_detector()
        batches = self._scoring_inputs(recording)
        feature = torch.cat([self.network.embed(inputs) for inputs in batches]).mean(0).numpy()
        require_finite(feature)
        return feature

    def clips(self, recording: RawRecording) -> np.ndarray:
        """Return a recording's clips (clips, time, points or joints, 3), as `network` takes them.

        Depth maps and clouds give a clip for each window, and a skeleton gives one for each body.
        """
        self.require_not_detector()
        batches = [
            inputs["frames"][inputs["windows"]] if "windows" in inputs else inputs["clips"]
            for inputs in self._scoring_inputs(recording)
        ]
        return torch.cat(batches).numpy()

    def detect(self, recording: RawRecording) -> list[Action]:
        """Return the actions in an untrimmed recording, in the order of their starts."""
        return self.scan(recording).actions

    def scan(self, recording: RawRecording) -> Detections:
        """Return the actions in an untrimmed recording, and its length.

        The recording goes through a stream, so that depth maps are read a piece at a time.
        """
        return self.for_recording(recording)._scan(recording)

    def _scan(self, recording: RawRecording) -> Detections:
        stream = self._make_stream(ends_only=True)
        events: list[Event] = []
        frames, largest_frame, has_seen_anyone = 0, np.empty(0), False
        with self._open(recording) as opened:
            times = self.preprocessor.clock(opened).times
            for frame, cleaned in stream.observer.clean_all(self.preprocessor.each_frame(opened)):
                time = None if times is None else times[frames]
                latest = stream.push_cleaned(cleaned, time)
                events += _numbered(latest.events, stream.lone_person)
                has_seen_anyone |= latest.state != "nobody"
                frames += 1
                largest_frame = max(largest_frame, frame, key=np.size)
        self.preprocessor.require_modality_of_frame(largest_frame, self.checkpoint.profile)

        events += _numbered(stream.finish(), stream.lone_person)
        if stream.has_seen_several:
            events.sort(key=lambda event: (event.action.start, event.action.person))
        else:
            events = [replace(event, action=replace(event.action, person=None)) for event in events]
        actions = [event.action for event in events if event.kind == "end"]
        unlabelled = [event for event in events if event.kind == "cancel"]

        if stream.refusals and not (actions or unlabelled):
            raise InputError(stream.refusals[0])
        if stream.refusals:
            log.warning("Warning: some movements got no label: %s.", some(stream.refusals, 3))
        dataset = self.preprocessor.dataset
        if isinstance(dataset, Sensor) and not (has_seen_anyone or events):
            log.warning("Warning: %s.", nobody_found(dataset))
        return Detections(actions, frames, unlabelled)

    def stream(self) -> Stream:
        """Return a new live stream. One model can serve many."""
        self._announce_rate()
        return self._make_stream(ends_only=False)

    def for_recording(self, recording: RawRecording) -> Self:
        """Return this model with the unit and the frame rate by which it reads one recording.

        Only the shipped model's depend on the recording. They are MSR Action3D's for a file in one
        of that data set's formats, and otherwise those that training would take.
        """
        preprocessor = self.preprocessor.for_recording(self.locate(recording))
        if preprocessor is self.preprocessor:
            return self
        if preprocessor.dataset.frame_rate == self.preprocessor.dataset.frame_rate:
            self._announce_rate()

        model = copy(self)
        model.preprocessor = preprocessor
        return model

    def require_head(self) -> None:
        """Refuse a model that is only pretrained, and so gives no labels."""
        if not self.checkpoint.has_head:
            path = self.checkpoint.path
            raise InputError(
                f"{path} is only pretrained, and so gives no labels. Train again with "
                f"--config finetune.yaml --model.weights {path}"
            )

    def require_not_detector(self) -> None:
        """Refuse a detector, which labels the frames of a recording and not the whole."""
        if self.checkpoint.is_detector:
            raise InputError(f"{self.checkpoint.path} is a detector. Use `motion-pde detect`")

    def locate(self, recording: RawRecording) -> Any:
        """Return a path as a `Source`, and arrays as they are."""
        if isinstance(recording, str | PathLike):
            recording = file_source(Path(), str(recording))
        if isinstance(recording, Source) and not self.preprocessor.is_recording(recording):
            _require_no_other_modality(recording, self.checkpoint.modality)
        return recording

    def _announce_rate(self) -> None:
        """Say once which frame rate is presumed, if one is."""
        if self.preprocessor.presumes_rate and not self._has_announced_rate:
            self._has_announced_rate = True
            log.warning(
                "Frames without times are taken to come at %g a second. For another rate, pass "
                "--data.dataset.frame_rate.",
                self.preprocessor.dataset.frame_rate,
            )

    def _scoring_inputs(self, recording: RawRecording) -> Iterator[Inputs]:
        """Yield the encoder's inputs for all the clips of a raw recording."""
        model = self.for_recording(recording)
        return model.preprocessor.scoring_inputs(model._read(recording))

    def _make_stream(self, ends_only: bool) -> Stream:
        self.require_head()
        network, preprocessor, profile = self.network, self.preprocessor, self.checkpoint.profile
        calibration, assess = self.calibration, self._assess
        observer = preprocessor.observer(profile)

        def follow(start: int) -> Follower:
            if self.checkpoint.is_detector:
                return DetectorFollower(network, preprocessor, observer, start)
            return ClassifierFollower(
                network, calibration, preprocessor, observer, start, profile, assess, ends_only
            )

        return Stream(observer, follow, preprocessor.dataset, self.labels_groups)

    @property
    def _mean_pose(self) -> np.ndarray | None:
        """The training data's mean skeleton (joints, 3), which the skeleton transformer keeps."""
        mean_pose = getattr(self.network.encoder, "mean_pose", None)
        return None if mean_pose is None else mean_pose.numpy()

    @contextmanager
    def _open(self, recording: RawRecording) -> Iterator[Any]:
        """Open a raw recording, unless its joints are in another order than the model's."""
        with self.preprocessor.open(self.locate(recording)) as opened:
            self.preprocessor.require_joint_order(opened, self.checkpoint.profile, self._mean_pose)
            yield opened

    def _read(self, recording: RawRecording) -> Any:
        """Return a whole recording, cleaned as the cache would hold it."""
        with self._open(recording) as opened:
            content = self.preprocessor.read(opened)
        self.preprocessor.require_modality(content, self.checkpoint.profile)
        return content

    def _label(self, person: Person) -> Prediction:
        """Return the label of one of several people, or the reason why they get none."""
        if person.fault:
            return Prediction.without_label(self.classes, "no action", person.fault)
        try:
            return self._classify(person.content)
        except InputError as error:
            reason = str(error) if self.preprocessor.moves(person.content) else STILL
            return Prediction.without_label(self.classes, "no action", reason)

    def _classify(self, content: Any) -> Prediction:
        """Return the answer for a cleaned recording."""
        assessment = self._assess(content)
        return self.calibration.answer(self.classes, assessment, self.preprocessor.moves(content))

    def _assess(self, content: Any) -> Assessment:
        """Assess a cleaned recording, unless it is too unlike the training data."""
        self.preprocessor.require_plausible(content, self.checkpoint.profile, self._mean_pose)
        return self.network.assess(self.preprocessor.scoring_inputs(content))


def _numbered(events: Sequence[Event], lone_person: int | None) -> list[Event]:
    """Return the `events`. One that has no `person` yet becomes the `lone_person`'s."""
    return [
        replace(event, action=replace(event.action, person=event.action.person or lone_person))
        for event in events
    ]


def _sensor_source(sensor: Mapping[str, Any], modality: Modality) -> SettingSource:
    """Return the settings that `Model.load`'s `sensor` gives, once its keys are checked."""
    dotted_keys = keys_with(SETTINGS_BY_MODALITY[modality], Role.SENSOR)
    known = dict.fromkeys(key.split(".")[1] for key in dotted_keys)  # from dataset.camera.fx
    if unknown := sensor.keys() - known:
        raise InputError(f"a sensor has {', '.join(known)}, and no {min(unknown)}")

    # Settings are plain values, so NumPy's arrays and numbers become lists and floats.
    plain = json.loads(json.dumps(dict(sensor), default=lambda array: array.tolist()))
    return python_source({"data.dataset": plain})


def _require_no_other_modality(source: Source, modality: Modality) -> None:
    """Refuse a file that the model cannot read by what it holds, if another modality reads it."""
    for other, reader in READERS.items():
        if other != modality and reader.is_recording(source):
            raise InputError(
                f"it is in a format of {CONTENTS[other]}, and the model takes {CONTENTS[modality]}"
            )
