"""From tracks to what the cache keeps: clean people in a standard place, size and joint order."""

from typing import NoReturn

import numpy as np

from datamodules.cache.plan import Content
from datamodules.errors import InputError
from datamodules.formats.skeleton import Tracks
from datamodules.skeletons.clips import Placement
from datamodules.skeletons.layouts import LayoutName, mapping
from datamodules.skeletons.tracks import choose_people


def standard_people(
    tracks: Tracks, layout: LayoutName, centred: bool = False
) -> tuple[np.ndarray, Placement]:
    """(people, frames, joints, 3), and the placement that was removed from them."""
    people = choose_people(tracks.xyz, centred)[:, :, mapping(tracks.layout, layout)]
    placement = Placement.of(people, layout)
    return np.ascontiguousarray(placement.remove(people), "<f4"), placement


def to_content(tracks: Tracks, layout: LayoutName, centred: bool = False) -> Content:
    people, _ = standard_people(tracks, layout, centred)
    return Content(people.shape[1], people, bodies=len(people))


def fail(error: InputError) -> NoReturn:
    """The conversion of a recording that is known beforehand to be unusable."""
    raise error
