"""What `motion-pde view` shows: how one recording is read without a config, and who does what."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.description import CUSTOM_DATASETS, Modality, built_in_for
from datamodules.errors import InputError
from datamodules.formats.frames import is_one_frame
from datamodules.formats.source import MAX_JOINTS, Source, file_source, naming
from datamodules.listing.by_folder import find_recordings_at, leads_into_file
from datamodules.points.preprocessor import PointPreprocessor
from datamodules.points.raw import as_frame, is_cloud
from datamodules.preprocessor import Preprocessor
from datamodules.skeletons.preprocessor import SkeletonPreprocessor
from datamodules.skeletons.tracks import seen_joints
from lightning_app.config.keys import DATASET
from lightning_app.config.merge import merge
from lightning_app.config.sources import Rank, SettingSource, python_source
from lightning_app.config.stages import chosen_stage, stages_of
from lightning_app.followers import MAX_LENGTH_RATIO
from lightning_app.model import Model
from lightning_app.prediction import Action
from lightning_app.report.animation import Label, Labels, animate
from lightning_app.report.figures import shorten
from lightning_app.report.footage import FOOTAGE, MAX_FRAMES, Footage

MAX_JOINT_STEP = 0.25  # of a body's radius, by which a joint usually moves from frame to frame
NAME_THE_MODALITY = "Name it with --config skeleton-folder.yaml or --config points-folder.yaml"

log = logging.getLogger(__name__)


class View(NamedTuple):
    """The animation of a recording.

    Attributes:
        gif: The content of its file.
        reason: Why the recording would be refused, or None.
        excerpt: Which part of the recording it shows, in words, or None if it shows all.
    """

    gif: bytes
    reason: str | None
    excerpt: str | None


def view_recording(
    path: Path, sources: Sequence[SettingSource], model: Model | None = None, start: float = 0
) -> View:
    """Return the animation of the recording at `path`, from the second `start` on.

    Args:
        sources: The user's settings. A `model` has taken them already.
        model: If given, it reads the recording, and labels its people.
    """
    preprocessor = model.preprocessor if model else _preprocessor_for(path, sources)
    source = _locate(path, preprocessor)
    with naming(source):
        if model:
            model = model.for_recording(source)
            preprocessor = model.preprocessor
        longest = _longest_action(model) if model else math.inf
        footage = FOOTAGE[preprocessor.modality].read(preprocessor, source, start, longest)

    labels: Labels = {}
    reason = footage.reason
    if model and footage.raw is not None:
        try:
            labels, reason = _labels(model, footage), None
        except InputError as error:
            reason = reason or str(error)

    excerpt = None
    if len(footage) < footage.total:
        first, end = footage.times[[0, -1]]
        seconds = footage.total / preprocessor.dataset.frame_rate
        excerpt = f"Seconds {first:,.0f} to {end:,.0f} of {seconds:,.0f}. See --start."
        reason = reason and f"in seconds {first:,.0f} to {end:,.0f}, {reason}"
    notes = [f"Refused: {reason}."] if reason else []
    if excerpt:
        notes.append(excerpt)
    return View(animate(footage, path.resolve().name, labels, notes), reason, excerpt)


# Who does what


def _labels(model: Model, footage: Footage) -> Labels:
    """Return each person's labels, and mark in the footage what drove them.

    What is no longer than one action gets the labels of `predict`, and the rest those of `detect`.
    """
    labels: dict[int | None, list[Label]] = {}
    actions: list[Action] = []
    if footage.is_one_action:
        for answer in model.predict(footage.raw).people:
            if answer.label is None:
                reason = shorten(str(answer.reason), 64)
                labels[answer.person] = [Label(range(len(footage)), reason, is_action=False)]
            else:
                actions.append(replace(answer.as_action(0, len(footage)), person=answer.person))
    else:
        actions = model.detect(footage.raw)

    for action in actions:
        frames = range(action.start, min(action.end, len(footage)))
        text = f"{shorten(action.label, 36)} ({action.probability:.0%})"
        labels.setdefault(action.person, []).append(Label(frames, text))
        footage.mark(model.network, model.classes.index(action.label), frames, action.person)
    return labels or {None: []}


def _longest_action(model: Model) -> float:
    """Return the most frames that a recording may have to be labelled as a whole."""
    if model.checkpoint.is_detector:
        return 0
    longest = model.checkpoint.profile.get("frames", [math.inf])[-1]
    return MAX_LENGTH_RATIO * longest * model.preprocessor.step


# How a recording is read


def _preprocessor_for(path: Path, sources: Sequence[SettingSource]) -> Preprocessor:
    """Return the preprocessor of the one modality that fits the settings and reads the recording.

    Raises:
        InputError: If neither modality does, or both do.
    """
    modalities = list(CUSTOM_DATASETS)
    if any(source.modality for source in sources):
        modalities = [chosen_stage(sources).modality]

    candidates, faults = [], []
    for modality in modalities:
        try:
            candidates.append(_described(modality, CUSTOM_DATASETS[modality], sources))
        except InputError as error:  # such as for a flag that only the other modality has
            faults.append(error)
    if not candidates:
        raise faults[0]

    modality, name, source, _ = _one_reading(candidates, path)
    if all(each.kind == "flags" for each in sources):
        name = built_in_for(source.stem, modality) or name

    preprocessor = _described(modality, name, sources)
    if not preprocessor.dataset.is_custom:
        log.info("Reading it as a recording of %s.", preprocessor.dataset.name)
    return preprocessor


def _described(modality: Modality, name: str, sources: Sequence[SettingSource]) -> Preprocessor:
    """Return the preprocessor of the built-in description `name`, under the user's settings."""
    stage = next(iter(stages_of(modality).values()))
    merged = merge([python_source({DATASET: name}, Rank.DEFAULTS), *sources], stage)
    for setting in merged.offered:
        if setting.source.kind == "flags" and not setting.key.startswith(DATASET):
            raise InputError(f"{setting} is not a flag of this command, unless with --ckpt_path")
    return merged.data().make_preprocessor()


class _Reading(NamedTuple):
    """One way in which a recording can be read.

    Attributes:
        dataset: The name of the built-in description that suits it.
        is_sure: Whether the content could not be of the other modality.
    """

    modality: Modality
    dataset: str
    source: Source
    is_sure: bool


def _one_reading(candidates: Sequence[Preprocessor], path: Path) -> _Reading:
    """Return the reading by the only one of the `candidates` that the recording suits."""
    readings, faults, likely_faults = [], [], []
    for candidate in candidates:
        source = _locate(path, candidate)
        try:
            with naming(source):
                readings.append(_try_reading(candidate, source))
        except InputError as error:
            faults.append(str(error))
            if candidate.is_recording(source):
                likely_faults.append(str(error))
        if readings and readings[-1].is_sure:
            return readings[-1]

    if not readings and is_one_frame(source):
        raise InputError(f"{path} is a single frame. Name the folder of all the frames")
    if not readings:
        raise InputError("\nor else ".join(dict.fromkeys(likely_faults or faults)))
    if len(readings) > 1:
        raise InputError(f"{path} may hold a skeleton or small point clouds. {NAME_THE_MODALITY}")
    return readings[0]


def _try_reading(preprocessor: Preprocessor, source: Source) -> _Reading:
    """Read enough of a recording to tell what it holds, or raise `InputError`."""
    if isinstance(preprocessor, SkeletonPreprocessor):
        xyz = preprocessor.read_tracks(source).xyz
        return _Reading("skeleton", "skeleton-folder", source, _keep_their_order(xyz))

    assert isinstance(preprocessor, PointPreprocessor)
    with preprocessor.dataset.reader.open(source) as frames:
        first = as_frame(frames[0])
    if is_cloud(first):
        return _Reading("point_cloud", "points-folder", source, len(first) > MAX_JOINTS)
    return _Reading("point_cloud", "depth-folder", source, is_sure=True)


def _keep_their_order(xyz: np.ndarray) -> bool:
    """Return whether each point of `xyz` (tracks, frames, n, 3) follows itself, as a joint does."""
    xyz = xyz[:, :MAX_FRAMES]
    xyz = np.ma.masked_invalid(np.where(seen_joints(xyz)[..., None], xyz, np.nan))
    steps = np.square(np.ma.diff(xyz, axis=1)).sum(3).compressed()
    radii = xyz.var(2).sum(2).compressed()
    return bool(len(steps) and np.median(steps) < MAX_JOINT_STEP**2 * np.median(radii))


def _locate(path: Path, preprocessor: Preprocessor) -> Source:
    """Return the recording at a path, which may lead into a zip.

    Raises:
        InputError: If it is a folder or a zip of several recordings.
    """
    source = file_source(Path(), str(path))
    holds_many = source.suffix == ".zip" or (
        source.is_folder and not preprocessor.is_recording(source)
    )
    if not (leads_into_file(path) or holds_many):
        return source

    found = find_recordings_at(path, preprocessor.suffixes, preprocessor.is_recording).recordings
    if len(found) > 1:
        raise InputError(f"{path} holds {len(found):,} recordings. Name one, as in {found[0].path}")
    return found[0] if found else source  # reading it says why it is no recording
