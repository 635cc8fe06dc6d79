"""One recording as its file holds it, before any cleaning, and the people in its depth maps."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from datamodules.description import DepthDescription, Description, SkeletonDescription, built_in
from datamodules.errors import InputError, some
from datamodules.formats.frames import is_one_frame, read_frame
from datamodules.formats.source import file_source, naming
from datamodules.points.cleaning import nobody_found, persons_of
from datamodules.points.raw import MIN_PIXELS_ACROSS, as_frame, is_cloud, points_of
from datamodules.sensor import Camera
from datamodules.skeletons.tracks import is_centred, seen_joints
from datamodules.validation import SettingError, validated

D = TypeVar("D", bound=Description)

log = logging.getLogger(__name__)


def read_skeleton(path: str | PathLike[str], sensor: Mapping[str, Any] | None = None) -> np.ndarray:
    """Return a file's joints as (people, frames, joints, 3).

    An unseen joint is NaN, and 2D keypoints have z = 0.

    Args:
        path: The recording.
        sensor: Keys of `data.dataset`, such as `columns`.
    """
    dataset = _described(SkeletonDescription, built_in("skeleton-folder", "skeleton"), sensor)
    source = file_source(Path(), str(path))
    with naming(source):
        tracks = dataset.reader.read(source)

    if len(tracks.labels) > 1:
        log.warning("%s also has a label column, with the values %s.", path, some(tracks.labels))
    seen = seen_joints(tracks.xyz, is_centred(tracks.xyz))
    return np.where(seen[..., None], tracks.xyz, np.nan)


def read_points(
    path: str | PathLike[str], sensor: Mapping[str, Any] | None = None
) -> list[np.ndarray]:
    """Return a cloud (points, 3) for each frame of a recording, in the file's axes and unit.

    Args:
        path: The recording, or a single frame.
        sensor: Keys of `data.dataset`, such as the `camera` of depth maps.
    """
    dataset = _described(DepthDescription, built_in("points-folder", "point_cloud"), sensor)
    source = file_source(Path(), str(path))
    with naming(source):
        if is_one_frame(source):
            return [_as_cloud(read_frame(source), dataset.camera)]
        with replace(dataset.reader, unit=None).open(source) as frames:
            return [_as_cloud(frame, dataset.camera) for frame in frames]


def find_people(depth: ArrayLike, sensor: Mapping[str, Any] | None = None) -> np.ndarray:
    """Return who is where in the depth maps (frames, height, width) of a fixed camera.

    Args:
        depth: The recording, in which 0 is no point.
        sensor: Keys of `data.dataset`, such as `camera`, `box` or `empty_room`.

    Returns:
        Integers of the same shape: 0 for the room, and for each person a number that stays theirs.

    Raises:
        InputError: If the camera moves, or the maps are no depth.
    """
    dataset = _described(DepthDescription, built_in("depth-folder", "point_cloud"), sensor)
    maps = np.asarray(depth)
    if maps.ndim != 3 or min(maps.shape[1:]) < MIN_PIXELS_ACROSS:
        raise InputError(f"depth is {maps.shape}, not (frames, height, width)")

    # Which way is up does not change who is where.
    persons = np.array(persons_of(maps, replace(dataset, surely_upright=True)), np.int32)
    if not persons.any():
        log.warning("Nobody is found: %s.", nobody_found(dataset))
    return persons


def _as_cloud(frame: np.ndarray, camera: Camera) -> np.ndarray:
    frame = as_frame(frame)
    return frame if is_cloud(frame) else points_of(frame, camera)


def _described(kind: type[D], defaults: dict[str, Any], sensor: Mapping[str, Any] | None) -> D:
    try:
        return validated(kind, defaults | dict(sensor or {}))
    except SettingError as error:
        raise InputError(f"sensor: {error}") from error
